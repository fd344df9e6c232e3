//! A consumer.

use std::{
    collections::VecDeque,
    fmt,
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll, Waker, ready},
};

use crate::{BrokerError, Delivery, lease::Lease, machine::ConsumerId};

/// The deliveries from one queue, in order. They are settled on the [`Channel`](crate::Channel) that started it.
///
/// Dropping it cancels it, and hands back the deliveries that it has not given out. A stream takes no hand-back,
/// so end a stream's consumer by closing its channel.
pub struct Consumer {
    lease: Arc<Lease>,
    id: ConsumerId,
    /// Deliveries are taken from the machine many at a time, so that each does not cost a lock.
    taken: VecDeque<Delivery>,
}

impl Consumer {
    pub(crate) fn new(lease: Arc<Lease>, id: ConsumerId) -> Self {
        Self { lease, id, taken: VecDeque::new() }
    }

    /// The next delivery. After the last that had arrived, it gives `None` if either side has cancelled the consumer,
    /// or an error if its channel has ended. Cancelling this loses no delivery.
    pub async fn next(&mut self) -> Result<Option<Delivery>, BrokerError> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// [`next`](Self::next), for a future written by hand.
    pub fn poll_next(&mut self, cx: &Context<'_>) -> Poll<Result<Option<Delivery>, BrokerError>> {
        if self.taken.is_empty() {
            ready!(self.lease.poll(cx, |channel| channel.poll_deliveries(self.id, &mut self.taken)))?;
        }
        Poll::Ready(Ok(self.taken.pop_front()))
    }

    /// The next delivery if one has arrived. It does not tell of the consumer's end.
    pub fn try_next(&mut self) -> Option<Delivery> {
        match self.poll_next(&Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(delivery)) => delivery,
            Poll::Ready(Err(_)) | Poll::Pending => None,
        }
    }

    /// Stops deliveries. Once this returns, all that will ever come has arrived, and can still be taken and settled.
    ///
    /// If this is cancelled or times out, the consumer still ends when the broker answers.
    pub async fn cancel(&self) -> Result<(), BrokerError> {
        self.lease.write(|channel| channel.cancel(self.id));
        let cancelled = poll_fn(|cx| self.lease.poll(cx, |channel| channel.poll_cancelled(self.id)));
        self.lease.driver.answer(cancelled).await
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        let unread = std::mem::take(&mut self.taken);
        self.lease.write(|channel| channel.drop_consumer(self.id, unread));
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").finish_non_exhaustive()
    }
}
