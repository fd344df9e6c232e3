//! A channel for messages.

use std::{
    fmt,
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll},
};

use crate::{
    BrokerError, ConsumeOptions, Consumer, Delivery, Notice, Publication, QueueCounts, Settlement,
    control::ControlChannel,
    driver::{Driver, State},
    lease::Lease,
    machine::{Call, Reply},
};

/// A channel that publishes, consumes, fetches and settles. Its frames reach the broker in the order of the calls.
///
/// Dropping it closes it, behind all that it has queued. The broker then requeues what is unsettled and rolls back what
/// is uncommitted, and its consumers end.
///
/// A call that is cancelled or times out may still take effect. Except for [`consume`](Self::consume), it leaves the
/// channel usable.
pub struct Channel {
    lease: Arc<Lease>,
    /// It stays idle. Holding it keeps the number, and dropping it has the channel closed.
    control: Box<dyn ControlChannel>,
    status: ChannelStatus,
}

/// Tells whether a channel is open, without keeping it open. Cheap to clone and to ask.
#[derive(Clone, Debug)]
pub struct ChannelStatus(Arc<AtomicBool>);

impl ChannelStatus {
    /// Once this is false, the broker takes back what is unsettled, and nothing more is written.
    pub fn is_open(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

impl Channel {
    pub(crate) fn lease(driver: Arc<Driver>, control: Box<dyn ControlChannel>) -> Result<Self, BrokerError> {
        let (key, is_open) = driver.with(|state| {
            // Checked under the lock, since a channel that was closed at once may have passed its number on.
            if !control.is_open() {
                return Err(BrokerError::channel_closed());
            }
            let key = state.machine.lease(control.number())?;
            Ok((key, state.waiters.add_channel(key)))
        })?;
        Ok(Self { lease: Arc::new(Lease { driver, key }), control, status: ChannelStatus(is_open) })
    }

    /// Whether neither side has closed it, and its connection has not ended.
    pub fn is_open(&self) -> bool {
        self.status.is_open()
    }

    /// A way to ask [`is_open`](Self::is_open) from elsewhere.
    pub fn status(&self) -> ChannelStatus {
        self.status.clone()
    }

    /// Waits until it has ended, and gives the reason.
    pub async fn ended(&self) -> BrokerError {
        poll_fn(|cx| self.lease.poll(cx, |channel| channel.check_open().err().map_or(Poll::Pending, Poll::Ready))).await
    }

    /// Closes it now. The future only waits for the broker to agree, and fails if the channel had ended before.
    pub fn close(&self) -> impl Future<Output = Result<(), BrokerError>> + Send + use<> {
        let closing = self.end().map(|()| self.control.close());
        let driver = self.lease.driver.clone();
        async move { driver.answer(closing?).await }
    }

    /// Ends our side, so that no frame of ours can follow the close.
    fn end(&self) -> Result<(), BrokerError> {
        self.lease.driver.with(|state| {
            let was_open = self.lease.channel(state).check_open();
            state.machine.end_channel(self.lease.key, BrokerError::channel_closed());
            was_open
        })
    }

    /// Returns once the broker has accepted all that was written to this channel before. It lifts the prefetch limit.
    pub async fn round_trip(&self) -> Result<(), BrokerError> {
        self.set_prefetch(0).await
    }

    /// Counts a queue's messages and consumers, in order with this channel's settlements and deliveries.
    pub async fn count_queue(&self, queue: &str) -> Result<QueueCounts, BrokerError> {
        match self.call(Call::CountQueue { queue }).await? {
            Reply::Counts(counts) => Ok(counts),
            _ => Ok(QueueCounts::default()),
        }
    }

    /// Makes publishes and settlements wait for [`commit`](Self::commit) from now on.
    pub async fn begin_transactions(&self) -> Result<(), BrokerError> {
        self.call(Call::BeginTransactions).await.map(drop)
    }

    /// Commits. The returns of its publishes are in [`poll_notices`](Self::poll_notices) by then.
    pub async fn commit(&self) -> Result<(), BrokerError> {
        self.call(Call::Commit).await.map(drop)
    }

    /// Undoes the publishes and settlements since the last commit. The deliveries stay with this channel, unsettled.
    pub async fn roll_back(&self) -> Result<(), BrokerError> {
        self.call(Call::Rollback).await.map(drop)
    }

    async fn call(&self, call: Call<'_>) -> Result<Reply, BrokerError> {
        let call = self.lease.write(|channel| channel.call(call))?;
        self.lease.reply(call).await
    }
}

/// Publishing.
impl Channel {
    /// Has the broker [confirm](Notice::Confirmed) each publish from now on.
    pub fn select_confirms(&self) {
        self.lease.driver.with(|state| self.lease.channel(state).select_confirms());
    }

    /// Publishes one message, and waits while the socket is full or the broker blocks. `Ok` is no confirm.
    ///
    /// After an error or a cancellation, nothing was sent.
    pub async fn publish(&self, publication: &Publication) -> Result<(), BrokerError> {
        self.lease.driver.answer(poll_fn(|cx| self.poll_publish(cx, publication))).await?;
        self.flush();
        Ok(())
    }

    /// Queues a message until the next [`flush`](Self::flush) at the latest, so that many can share one write.
    ///
    /// It is pending while the socket is full or the broker blocks. Unless it is `Ready(Ok)`, nothing was queued.
    pub fn poll_publish(&self, cx: &Context<'_>, publication: &Publication) -> Poll<Result<(), BrokerError>> {
        self.lease.driver.with(|state| {
            if !state.machine.has_room() {
                state.write_now();
            }
            if state.machine.has_room() || !self.lease.channel(state).is_open() {
                return Poll::Ready(self.lease.channel(state).publish(publication));
            }
            state.waiters.wait_for_room(cx.waker());
            state.waiters.wait_for_channel(self.lease.key, cx.waker());
            Poll::Pending
        })
    }

    /// Starts to write what is queued on the connection, without waiting for the socket.
    pub fn flush(&self) {
        self.lease.driver.with(State::write_now);
    }

    /// The confirms and returns since the last call. Once all are taken and the channel has ended, the reason for that.
    pub fn poll_notices(&self, cx: &Context<'_>) -> Poll<Result<Vec<Notice>, BrokerError>> {
        self.lease.poll(cx, |channel| channel.poll_notices())
    }
}

/// Receiving.
impl Channel {
    /// Limits the unsettled deliveries of each consumer that is started from now on. Zero is no limit.
    pub async fn set_prefetch(&self, count: u16) -> Result<(), BrokerError> {
        self.call(Call::SetPrefetch(count)).await.map(drop)
    }

    /// Starts a consumer. If this is cancelled or times out, the channel is closed.
    pub async fn consume(&self, queue: &str, options: &ConsumeOptions) -> Result<Consumer, BrokerError> {
        let (id, call) = self.lease.write(|channel| channel.consume(queue, options))?;
        // A cancel would not do. If it overtakes the start, RabbitMQ 4 never answers and RabbitMQ 3 ends the connection.
        let mut close_unless_started = CloseOnDrop(Some(self));
        self.lease.reply(call).await?;
        close_unless_started.0 = None;
        Ok(Consumer::new(self.lease.clone(), id))
    }

    /// Fetches one message, which has to be settled. If this is cancelled or times out, the message is handed back.
    pub async fn get(&self, queue: &str) -> Result<Option<Delivery>, BrokerError> {
        match self.call(Call::Get { queue }).await? {
            Reply::Fetched(delivery) => Ok(Some(*delivery)),
            _ => Ok(None),
        }
    }

    /// Settles one delivery. On a channel that has ended this does nothing, since the broker has taken it back.
    pub fn settle(&self, tag: u64, settlement: Settlement) {
        self.settle_many([(tag, settlement)], None);
    }

    /// Settles `each` in turn, and then acks `ack_through` and all that is unsettled before it, in one write.
    pub fn settle_many(&self, each: impl AsRef<[(u64, Settlement)]>, ack_through: Option<u64>) {
        let each = each.as_ref();
        self.lease.write(|channel| {
            for &(tag, settlement) in each {
                channel.settle(tag, settlement);
            }
            if let Some(tag) = ack_through {
                channel.ack_through(tag);
            }
        });
    }
}

struct CloseOnDrop<'a>(Option<&'a Channel>);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        drop(self.0.map(Channel::close));
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel").field("number", &self.control.number()).field("open", &self.is_open()).finish()
    }
}
