//! Declares as much of the ladder as a delay needs, and its exit to the destination.

use std::{collections::HashSet, time::Duration};

use amqp_core::{AdminError, Destination, internal::Connections};
use tokio::{sync::Mutex, time::Instant};

use super::layout;

/// Another client may delete and redeclare a destination, which drops its binding, so it is renewed this often.
const EXIT_RENEWAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Ladder(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// The levels below this exist. The connections declare them again after a reconnect.
    levels: u32,
    epoch: u64,
    /// The destinations bound since `exits_since`.
    exits: HashSet<Destination>,
    exits_since: Option<Instant>,
}

impl Ladder {
    pub(super) async fn prepare(
        &self,
        connections: &Connections,
        top_level: u32,
        destination: &Destination,
    ) -> Result<(), AdminError> {
        let mut known = self.0.lock().await;
        match known.prepare(connections, top_level, destination).await {
            // Someone has deleted the ladder.
            Err(AdminError::NotFound { text, .. }) if text.contains(layout::PREFIX) => {
                *known = Known::default();
                known.prepare(connections, top_level, destination).await
            }
            prepared => prepared,
        }
    }
}

impl Known {
    async fn prepare(
        &mut self,
        connections: &Connections,
        top_level: u32,
        destination: &Destination,
    ) -> Result<(), AdminError> {
        while self.levels <= top_level {
            let level = layout::level_topology(self.levels);
            connections.ensure(&level).await?;
            connections.keep(level);
            self.levels += 1;
        }
        if self.epoch != connections.epoch() || self.exits_since.is_none_or(|since| since.elapsed() > EXIT_RENEWAL) {
            self.exits.clear();
            (self.epoch, self.exits_since) = (connections.epoch(), Some(Instant::now()));
        }
        if !self.exits.contains(destination) {
            let exit = layout::exit_to(destination);
            connections.bind(&exit).await?;
            connections.keep(exit);
            self.exits.insert(destination.clone());
        }
        Ok(())
    }
}
