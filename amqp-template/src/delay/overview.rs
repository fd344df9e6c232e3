//! The ladder as an operator sees it.

use std::{fmt, sync::Arc, time::Duration};

use amqp_core::{AdminError, DEFAULT_DELAY_LADDER};

use super::{
    Ladder, MAX_DELAY, first_format,
    layout::{level_wait, top_level},
    timing::LONGEST_BACKOFF,
};
use crate::RabbitTemplate;

/// The delay ladder of a template, from [`RabbitTemplate::delays`].
#[derive(Clone)]
pub struct Delays(Arc<Ladder>);

/// What waits in a ladder at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct WaitingDelays {
    /// The levels that exist, those of the first stored format included.
    pub levels: Vec<DelayLevel>,
    /// The queue of the messages that could not be delivered.
    pub parking_queue: String,
    /// How many are in it.
    pub parked: u32,
}

/// One queue of a ladder.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DelayLevel {
    /// Its name.
    pub queue: String,
    /// How many messages are in it.
    pub messages: u32,
    /// Each of them is due within this time.
    pub longest_wait: Duration,
}

impl WaitingDelays {
    /// How many messages wait.
    pub fn messages(&self) -> u64 {
        self.levels.iter().map(|level| u64::from(level.messages)).sum()
    }

    /// All of them are due within this time. It is zero if none waits.
    pub fn longest_wait(&self) -> Duration {
        let used = self.levels.iter().filter(|level| level.messages > 0);
        used.map(|level| level.longest_wait).max().unwrap_or_default()
    }
}

impl RabbitTemplate {
    /// The ladder that this template's delayed messages and retries wait in.
    pub fn delays(&self) -> Delays {
        Delays(self.0.shared.ladder.clone())
    }
}

impl Delays {
    /// Counts the waiting messages, and takes none. Cancelling this is harmless.
    pub async fn waiting(&self) -> Result<WaitingDelays, AdminError> {
        let layout = &self.0.layout;
        let mut levels = self.count_levels(|number| layout.level(number)).await?;
        if layout.name == DEFAULT_DELAY_LADDER {
            levels.extend(self.count_levels(first_format::level).await?);
        }
        let parking_queue = layout.parking();
        let parked = self.0.connections.admin().queue_info(&parking_queue).await?.map_or(0, |queue| queue.messages);
        Ok(WaitingDelays { levels, parking_queue, parked })
    }

    /// Levels are declared from the bottom, so the first that is missing is the end.
    async fn count_levels(&self, name: impl Fn(u32) -> String) -> Result<Vec<DelayLevel>, AdminError> {
        let admin = self.0.connections.admin();
        let mut levels = Vec::new();
        for number in 0..=top_level(MAX_DELAY) {
            let Some(queue) = admin.queue_info(&name(number)).await? else { break };
            // A message may wait in this level and in every one below.
            let longest_wait = (level_wait(number + 1) - level_wait(0)).min(MAX_DELAY);
            levels.push(DelayLevel { queue: queue.name, messages: queue.messages, longest_wait });
        }
        Ok(levels)
    }

    /// Declares the ladder for delays of up to `longest`, with an exit for each of these broker users, so that they
    /// need no right to configure it. What exists stays as it is. If this is cancelled, a part may be declared.
    pub async fn declare(&self, longest: Duration, users: &[impl AsRef<str> + Sync]) -> Result<(), AdminError> {
        let Ladder { connections, layout, .. } = &*self.0;
        let mut topology =
            layout.unused_topology().with(layout.base()).with(layout.copies_topology()).with(layout.parking_topology());
        for user in users {
            topology.merge(layout.exit_topology(user.as_ref()));
        }
        for number in 0..=top_level(longest.clamp(LONGEST_BACKOFF, MAX_DELAY)) {
            topology.merge(layout.level_topology(number));
        }
        connections.ensure(&topology).await
    }
}

impl fmt::Debug for Delays {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Delays").field(&self.0.layout.name).finish()
    }
}
