//! Keeps the ladder whole while a sender runs.
//!
//! An `expires` policy deletes a quorum queue that nobody reads, with its messages. Declaring or publishing does not
//! count as use; a `basic.get` does, but hands over a message. So levels are read seldom, until a short policy shows
//! itself by deleting the ladder's unused queue. Two early reads make sure that this queue is the first to go.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use amqp_core::{BrokerError, Refusal, wire::Incoming};
use amqp_transport::{Channel, Delivery, Settlement};
use futures::future::try_join_all;

use super::{
    Ladder, MAX_DELAY,
    layout::top_level,
    relay::{Relay, Waiting},
};
use crate::{History, LOWEST_LIMIT};

const ROUND: Duration = Duration::from_secs(2);
/// The first rounds in which the levels are read. RabbitMQ looks for expired queues every 5 s, so it takes the
/// second to be sure of the order. The first is for a policy that is shorter than that.
const EARLY_READS: [u64; 2] = [1, 4];
/// How often bindings are renewed and levels read, for a policy that is set later.
const ROUNDS_BETWEEN_RENEWALS: u64 = 15;
/// How often to look for levels that other instances have added, after the first minute and with no policy seen.
/// RabbitMQ logs each look as an error.
const ROUNDS_BETWEEN_COUNTS: u64 = 300;

struct Upkeep<'a> {
    relay: &'a Arc<Relay>,
    ladder: &'a Ladder,
    /// A missing queue closes this one, so it must hold no message.
    counting: Option<Arc<Channel>>,
    reading: Option<Arc<Channel>>,
    has_expiry_policy: bool,
    /// How many levels exist. Other instances may have declared more than this one.
    levels: Option<u32>,
}

pub(super) async fn keep_up(relay: &Arc<Relay>) -> Infallible {
    let ladder = &*relay.ladder;
    let mut upkeep = Upkeep { relay, ladder, counting: None, reading: None, has_expiry_policy: false, levels: None };
    let mut round = 1;
    let mut last_connection = None;
    loop {
        // Two instances that read a level at once could put its first two messages back in the wrong order.
        tokio::time::sleep(ROUND.mul_f64(0.9 + 0.2 * fastrand::f64())).await;
        let Ok(connection) = ladder.connections.consuming().connected().await else { continue };
        if last_connection.as_ref() != Some(&connection) {
            // A restart of the broker may have taken away the unused queue's head start.
            last_connection = Some(connection);
            round = 1;
        }
        if let Err(error) = upkeep.keep_from_expiring(round).await {
            tracing::debug!(%error, "cannot read the levels of the delay ladder");
            upkeep.levels = None;
            ladder.repair().await;
        }
        if relay.has_seen_early.swap(false, Ordering::Relaxed) {
            ladder.repair().await;
        }
        round += 1;
    }
}

/// Renews the bindings that sends still use. It is apart from the rounds, since many of them take long.
pub(super) async fn keep_bindings(ladder: &Ladder) -> Infallible {
    loop {
        tokio::time::sleep(ROUND * ROUNDS_BETWEEN_RENEWALS as u32).await;
        ladder.renew_entrances().await;
        ladder.bindings.forget_unused();
        ladder.bindings.renew().await;
    }
}

impl Upkeep<'_> {
    async fn keep_from_expiring(&mut self, round: u64) -> Result<(), BrokerError> {
        let layout = &self.ladder.layout;
        if !self.has_expiry_policy {
            self.has_expiry_policy = !self.has_queue(&layout.unused()).await?;
            if self.has_expiry_policy {
                tracing::warn!(
                    ladder = layout.name,
                    "an `expires` policy seems to cover the delay ladder, which then lasts only while a sender is \
                     connected. Take it off these queues, and run `amqp-rabbit delays declare`"
                );
            }
        }
        let is_read_anyway = EARLY_READS.contains(&round) || round.is_multiple_of(ROUNDS_BETWEEN_RENEWALS);
        if !self.has_expiry_policy && !is_read_anyway {
            return Ok(());
        }
        if self.has_expiry_policy || round <= ROUNDS_BETWEEN_RENEWALS * 2 || round.is_multiple_of(ROUNDS_BETWEEN_COUNTS)
        {
            self.levels = None;
        }
        let levels = self.count_levels().await?.max(self.ladder.levels());
        if levels == 0 {
            return Ok(());
        }
        let relay = self.relay;
        let channel = reopened(&mut self.reading, self.ladder).await?;
        let reads = (0..levels).map(|number| async move { read(relay, channel, &layout.level(number)).await });
        try_join_all(reads).await?;
        // It is a classic queue, for which this counts as use.
        match reopened(&mut self.counting, self.ladder).await?.count_queue(&layout.copies()).await {
            Err(error) if error.refusal() != Some(Refusal::Unavailable) => Err(error),
            _ => Ok(()),
        }
    }

    async fn count_levels(&mut self) -> Result<u32, BrokerError> {
        if let Some(levels) = self.levels {
            return Ok(levels);
        }
        let mut levels = self.ladder.levels();
        while levels <= top_level(MAX_DELAY) && self.has_queue(&self.ladder.layout.level(levels)).await? {
            levels += 1;
        }
        Ok(*self.levels.insert(levels))
    }

    async fn has_queue(&mut self, name: &str) -> Result<bool, BrokerError> {
        match reopened(&mut self.counting, self.ladder).await?.count_queue(name).await {
            Err(error) if error.refusal() == Some(Refusal::NoQueue) => Ok(false),
            counted => counted.map(|_| true),
        }
    }
}

async fn reopened<'a>(slot: &'a mut Option<Arc<Channel>>, ladder: &Ladder) -> Result<&'a Arc<Channel>, BrokerError> {
    let channel = match slot.take() {
        Some(channel) if channel.is_open() => channel,
        _ => Arc::new(ladder.connections.consuming().connected().await?.channel().await?),
    };
    Ok(slot.insert(channel))
}

/// Takes the first message of a level, and puts it back where it was. Before a delivery limit can release it early, it
/// is sent on for the rest of its delay instead.
async fn read(relay: &Arc<Relay>, channel: &Arc<Channel>, level: &str) -> Result<(), BrokerError> {
    let Some(delivery) = channel.get(level).await? else { return Ok(()) };
    let tag = delivery.tag;
    let to_replace = if nears_limit(&delivery) { Waiting::read(delivery) } else { None };
    let Some(waiting) = to_replace else {
        channel.settle(tag, Settlement::HandBack);
        return Ok(());
    };
    let (relay, channel) = (relay.clone(), channel.clone());
    // A slow confirm must not hold up the next reads.
    tokio::spawn(async move {
        let sent = relay.send_on(&waiting).await;
        channel.settle(tag, if sent.is_ok() { Settlement::Ack } else { Settlement::HandBack });
    });
    Ok(())
}

fn nears_limit(delivery: &Delivery) -> bool {
    History::of(&Incoming::decode(delivery.clone(), "".into())).returns + 1 >= LOWEST_LIMIT
}
