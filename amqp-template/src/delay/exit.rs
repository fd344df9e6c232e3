//! One consumer of the user's exit queue. It hands each due message to the [`Relay`], and settles it afterwards.

use std::{collections::BTreeSet, time::Duration};

use amqp_core::{BrokerError, Table, wire};
use amqp_transport::{Channel, ConsumeOptions, Consumer, Delivery, Settlement};
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::sync::watch;

use super::relay::Relay;

/// Wide, because a message that is left in the exit for a few seconds takes the fallback.
const PREFETCH: u16 = 16_384;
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
    in_hand: FuturesUnordered<BoxFuture<'a, Passed>>,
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
            in_hand: FuturesUnordered::new(),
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
            tokio::select! {
                biased;
                () = closing.wait_for(|is_closing| *is_closing).map(drop) => break,
                Some(passed) = self.in_hand.next() => self.settle_all_passed(passed),
                delivery = next_delivery(&mut self.consumer, &self.channel) => match delivery? {
                    Some(delivery) => self.take_all_arrived(delivery),
                    None => break,
                },
            }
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
        self.open_tags.insert(tag);
        self.held_bytes += size;
        self.in_hand.push(self.relay.pass_on(delivery).map(move |settlement| Passed { tag, size, settlement }).boxed());
    }

    /// Settles `first` and all others that are ready, with one ack for those that nothing open precedes.
    fn settle_all_passed(&mut self, first: Passed) {
        let mut each = Vec::new();
        let mut next = Some(first);
        while let Some(Passed { tag, size, settlement }) = next {
            self.open_tags.remove(&tag);
            self.held_bytes -= size;
            each.push((tag, settlement));
            next = self.in_hand.next().now_or_never().flatten();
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
        while let Some(passed) = self.in_hand.next().await {
            self.settle_all_passed(passed);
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
