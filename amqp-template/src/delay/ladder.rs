//! Declares as much of the ladder as a delay needs, and its exit to the destination.

use std::{collections::HashSet, time::Duration};

use amqp_core::{AdminError, BrokerError, Destination, connection::Connections, time::Backoff};
use tokio::{sync::Mutex, time::Instant};

use super::layout;

/// Another client may delete a level or a destination, which drops its binding, so those in use are renewed this often.
const RENEWAL: Duration = Duration::from_secs(1);
/// Where the broker is slow or far, renewals are spaced by this many times what they take.
const RENEWAL_SPACING: u32 = 10;
/// How long all sends wait for the ladder of a delayed one, which takes the other connection.
const RESTORE_TIMEOUT: Duration = Duration::from_secs(10);
/// A reconnect must not replay the exits of years of dead destinations. Those in use are kept again within a second.
const MAX_KEPT_EXITS: usize = 1000;

#[derive(Default)]
pub(crate) struct Ladder(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// The levels below this were declared. Renewing an entrance shows whether they still exist.
    levels: u32,
    epoch: u64,
    /// The levels, a bit each, and the destinations that need no binding until `renew_at`.
    entrances: u32,
    exits: HashSet<Destination>,
    renew_at: Option<Instant>,
    /// The destinations whose exits the connections declare again after a reconnect.
    kept: HashSet<Destination>,
}

impl Ladder {
    /// Makes sure again of the levels up to `top`. The connections restore the exits themselves.
    pub(crate) async fn restore(&self, connections: &Connections, top: u32) -> Result<(), BrokerError> {
        connections.publishing().connected().await?;
        let restore = async {
            let mut backoff = Backoff::default();
            loop {
                match self.prepare(connections, 1 << top, None).await.map_err(AdminError::into_broker_error) {
                    Err(cause) if cause.is_transient() => backoff.pause().await,
                    restored => return restored,
                }
            }
        };
        tokio::time::timeout(RESTORE_TIMEOUT, restore).await.unwrap_or(Err(BrokerError::TimedOut(RESTORE_TIMEOUT)))
    }

    pub(super) async fn prepare(
        &self,
        connections: &Connections,
        ticks: u32,
        destination: Option<&Destination>,
    ) -> Result<(), AdminError> {
        let mut known = self.0.lock().await;
        match known.prepare(connections, ticks, destination).await {
            // Someone has deleted the ladder.
            Err(AdminError::NotFound { text, .. }) if text.contains(layout::PREFIX) => {
                *known = Known { kept: std::mem::take(&mut known.kept), ..Known::default() };
                known.prepare(connections, ticks, destination).await
            }
            prepared => prepared,
        }
    }
}

impl Known {
    /// Adds a level only on top of one that is seen to exist, so that each level vouches for all below it.
    async fn extend_to(&mut self, connections: &Connections, top: u32) -> Result<(), AdminError> {
        while self.levels <= top {
            let epoch = connections.epoch();
            if let Some(below) = self.levels.checked_sub(1) {
                connections.bind(&layout::entrance(below)).await?;
            }
            connections.ensure(&layout::level_topology(self.levels)).await?;
            // After a reconnect it may stand on nothing.
            self.levels = if connections.epoch() == epoch { self.levels + 1 } else { 0 };
        }
        Ok(())
    }

    async fn prepare(
        &mut self,
        connections: &Connections,
        ticks: u32,
        destination: Option<&Destination>,
    ) -> Result<(), AdminError> {
        self.extend_to(connections, ticks.ilog2()).await?;
        if self.epoch != connections.epoch() || self.renew_at.is_none_or(|time| time < Instant::now()) {
            self.entrances = 0;
            self.exits.clear();
            (self.epoch, self.renew_at) = (connections.epoch(), Some(Instant::now() + RENEWAL));
        }
        while ticks & !self.entrances != 0 {
            let (level, started) = ((ticks & !self.entrances).ilog2(), Instant::now());
            connections.bind(&layout::entrance(level)).await?;
            self.entrances |= 1 << level;
            self.renew_at = self.renew_at.map(|time| time + started.elapsed() * RENEWAL_SPACING);
        }
        if let Some(destination) = destination.filter(|destination| !self.exits.contains(destination)) {
            let exit = layout::exit_to(destination);
            connections.bind(&exit).await?;
            if self.kept.len() >= MAX_KEPT_EXITS {
                self.kept.clear();
                connections.forget_optional();
            }
            self.kept.insert(destination.clone());
            // With the exchange, so that the exit is back for a send that has waited out a broker which lost everything.
            connections.keep_optional(layout::due_exchange().with(exit));
            self.exits.insert(destination.clone());
        }
        Ok(())
    }
}
