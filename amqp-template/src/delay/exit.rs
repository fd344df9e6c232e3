//! One consumer of the user's exit queue. It holds each message until it is due, hands it to the [`Relay`], and
//! settles it afterwards.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::Ordering,
    time::{Duration, SystemTime},
};

use amqp_core::{BrokerError, Table, wire};
use amqp_transport::{Channel, ConsumeOptions, Consumer, Delivery, Settlement};
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, OptionFuture},
    stream::FuturesUnordered,
};
use tokio::sync::watch;

use super::{
    relay::{Relay, Waiting},
    timing::LONGEST_HOLD,
};

/// Wide, because a message that is left in the exit for a few seconds takes the fallback.
const PREFETCH: u16 = 32_768;
/// While more than this is held, no more is asked for.
const MAX_HELD_BYTES: usize = 64 << 20;
/// How long a close waits for the messages in hand. The broker takes back the rest.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// Has the bundled broker's `advance` wait for this consumer. RabbitMQ ignores it.
const AWAITED_BY_ADVANCE: &str = "x-awaited-by-advance";

pub(super) struct Exit<'a> {
    relay: &'a Relay,
    queue: String,
    channel: Channel,
    /// `None` while too much is held.
    consumer: Option<Consumer>,
    /// By due time and tag, so that messages with one delay keep their order. Each has its size.
    until_due: BTreeMap<(SystemTime, u64), (Waiting, usize)>,
    with_relay: FuturesUnordered<BoxFuture<'a, Passed>>,
    open_tags: BTreeSet<u64>,
    held_bytes: usize,
    has_settled: bool,
}

/// A delivery that the relay is done with.
struct Passed {
    tag: u64,
    size: usize,
    settlement: Settlement,
}

impl<'a> Exit<'a> {
    pub(super) async fn open(relay: &'a Relay) -> Result<Self, BrokerError> {
        let ladder = &relay.ladder;
        let channel = ladder.connections.consuming().connected().await?.channel().await?;
        let mut exit = Self {
            relay,
            queue: ladder.layout.exit(ladder.user()),
            channel,
            consumer: None,
            until_due: BTreeMap::new(),
            with_relay: FuturesUnordered::new(),
            open_tags: BTreeSet::new(),
            held_bytes: 0,
            has_settled: false,
        };
        exit.consumer = Some(exit.consume(PREFETCH).await?);
        Ok(exit)
    }

    async fn consume(&mut self, prefetch: u16) -> Result<Consumer, BrokerError> {
        let arguments = wire::encode_table(&Table::from([(AWAITED_BY_ADVANCE, true)])).map_err(BrokerError::Invalid)?;
        let options = ConsumeOptions { arguments, ..ConsumeOptions::default() };
        self.channel.set_prefetch(prefetch).await?;
        self.channel.consume(&self.queue, &options).await
    }

    /// Returns `Ok` once the template closes, or the broker has cancelled the consumer.
    pub(super) async fn run(mut self, mut closing: watch::Receiver<bool>) -> Result<(), BrokerError> {
        loop {
            let next_due = self.release_due();
            tokio::select! {
                biased;
                () = closing.wait_for(|is_closing| *is_closing).map(drop) => break,
                Some(passed) = self.with_relay.next() => self.settle_all_passed(passed),
                delivery = next_delivery(&mut self.consumer, &self.channel) => match delivery? {
                    Some(delivery) => self.take_all_arrived(delivery),
                    None => break,
                },
                Some(()) = OptionFuture::from(next_due.map(|wait| self.relay.sleep(wait))) => {}
            }
            let is_crowded = self.open_tags.len() > usize::from(PREFETCH / 2) || self.held_bytes > MAX_HELD_BYTES / 2;
            self.relay.ladder.is_exit_crowded.store(is_crowded, Ordering::Relaxed);
            if self.held_bytes > MAX_HELD_BYTES {
                self.stop_consuming().await?;
            } else if self.consumer.is_none() && self.held_bytes < MAX_HELD_BYTES / 2 {
                self.consumer = Some(self.consume(PREFETCH).await?);
            }
        }
        tokio::time::timeout(DRAIN_TIMEOUT, self.drain()).await.unwrap_or(Ok(()))
    }

    fn take_all_arrived(&mut self, first: Delivery) {
        self.take(first);
        while let Some(delivery) = self.consumer.as_mut().and_then(Consumer::try_next) {
            self.take(delivery);
        }
    }

    fn take(&mut self, delivery: Delivery) {
        let (tag, size) = (delivery.tag, delivery.properties.len() + delivery.body.len());
        let Some(waiting) = Waiting::read(delivery) else {
            // It takes the fallback, which keeps a copy.
            return self.channel.settle(tag, Settlement::Reject);
        };
        self.open_tags.insert(tag);
        self.held_bytes += size;
        if self.relay.time_left(&waiting) > LONGEST_HOLD {
            self.hand_to_relay(waiting, tag, size);
        } else {
            self.until_due.insert((waiting.due(), tag), (waiting, size));
        }
    }

    /// Hands on all that is due, and returns how long it is until the next.
    fn release_due(&mut self) -> Option<Duration> {
        loop {
            let first = self.until_due.first_entry()?;
            let time_left = self.relay.time_left(&first.get().0);
            // It is more than it was only if the clock has been set back.
            if !time_left.is_zero() && time_left <= LONGEST_HOLD {
                return Some(time_left);
            }
            let ((_, tag), (waiting, size)) = first.remove_entry();
            self.hand_to_relay(waiting, tag, size);
        }
    }

    fn hand_to_relay(&mut self, waiting: Waiting, tag: u64, size: usize) {
        let passed = self.relay.pass_on(waiting).map(move |settlement| Passed { tag, size, settlement });
        self.with_relay.push(passed.boxed());
    }

    /// Settles `first` and all others that are ready, with one ack for those that nothing open precedes.
    fn settle_all_passed(&mut self, first: Passed) {
        let mut each = Vec::new();
        let mut next = Some(first);
        while let Some(Passed { tag, size, settlement }) = next {
            self.open_tags.remove(&tag);
            self.held_bytes -= size;
            each.push((tag, settlement));
            next = self.with_relay.next().now_or_never().flatten();
        }
        let first_open = self.open_tags.first().copied().unwrap_or(u64::MAX);
        let covered = each.extract_if(.., |(tag, settlement)| *settlement == Settlement::Ack && *tag < first_open);
        let ack_through = covered.map(|(tag, _)| tag).max();
        self.channel.settle_many(each, ack_through);
        self.has_settled = true;
    }

    async fn stop_consuming(&mut self) -> Result<(), BrokerError> {
        let Some(mut consumer) = self.consumer.take() else { return Ok(()) };
        consumer.cancel().await?;
        while let Some(delivery) = consumer.try_next() {
            self.take(delivery);
        }
        Ok(())
    }

    async fn drain(&mut self) -> Result<(), BrokerError> {
        self.stop_consuming().await?;
        while !self.open_tags.is_empty() {
            let next_due = self.release_due();
            tokio::select! {
                Some(passed) = self.with_relay.next() => self.settle_all_passed(passed),
                Some(()) = OptionFuture::from(next_due.map(|wait| self.relay.sleep(wait))) => {}
                error = self.channel.ended() => return Err(error),
            }
        }
        if self.has_settled {
            // RabbitMQ forgets the acks that it holds back if their channel closes. A consume has it send them on.
            self.consume(1).await?.cancel().await?;
        }
        self.channel.close().await
    }
}

async fn next_delivery(consumer: &mut Option<Consumer>, channel: &Channel) -> Result<Option<Delivery>, BrokerError> {
    match consumer {
        Some(consumer) => consumer.next().await,
        None => Err(channel.ended().await),
    }
}
