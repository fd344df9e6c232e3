//! Declares as much of the ladder as a delay needs, and its exit to the destination.

use std::{collections::HashSet, time::Duration};

use amqp_core::{AdminError, Destination, internal::Connections};
use tokio::{sync::Mutex, time::Instant};

use super::layout;

/// Another client may delete a level or a destination, which drops its binding, so those in use are renewed this often.
const RENEWAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Ladder(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// The levels below this were declared. Renewing an entrance shows whether they still exist.
    levels: u32,
    epoch: u64,
    /// The levels, a bit each, and the destinations that were bound since `bound_since`.
    entrances: u32,
    exits: HashSet<Destination>,
    bound_since: Option<Instant>,
}

impl Ladder {
    pub(super) async fn prepare(
        &self,
        connections: &Connections,
        ticks: u32,
        destination: &Destination,
    ) -> Result<(), AdminError> {
        let mut known = self.0.lock().await;
        match known.prepare(connections, ticks, destination).await {
            // Someone has deleted the ladder.
            Err(AdminError::NotFound { text, .. }) if text.contains(layout::PREFIX) => {
                *known = Known::default();
                known.prepare(connections, ticks, destination).await
            }
            prepared => prepared,
        }
    }
}

impl Known {
    async fn prepare(
        &mut self,
        connections: &Connections,
        ticks: u32,
        destination: &Destination,
    ) -> Result<(), AdminError> {
        while self.levels <= ticks.ilog2() {
            connections.ensure(&layout::level_topology(self.levels)).await?;
            self.levels += 1;
        }
        if self.epoch != connections.epoch() || self.bound_since.is_none_or(|since| since.elapsed() > RENEWAL) {
            self.entrances = 0;
            self.exits.clear();
            (self.epoch, self.bound_since) = (connections.epoch(), Some(Instant::now()));
        }
        while ticks & !self.entrances != 0 {
            let level = (ticks & !self.entrances).ilog2();
            connections.bind(&layout::entrance(level)).await?;
            self.entrances |= 1 << level;
        }
        if !self.exits.contains(destination) {
            let exit = layout::exit_to(destination);
            connections.bind(&exit).await?;
            // With the exchange, so that the exit is back for a send that has waited out a broker which lost everything.
            connections.keep(layout::due_exchange().with(exit));
            self.exits.insert(destination.clone());
        }
        Ok(())
    }
}
