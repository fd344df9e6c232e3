//! What a rate limit means for the size of a listener's batches and prefetch. It should not hold what it may not run.

use std::time::Duration;

use amqp_core::RateLimit;

use crate::container::Bounds;

/// The first prefetch holds no more than the limit lets through in this time, however many handlers there are.
const HELD_AT_FIRST: Duration = Duration::from_secs(10);
/// The widest prefetch holds this much besides what keeps the handlers busy.
const HELD_AHEAD: Duration = Duration::from_secs(1);
/// With keys it has to reach past the messages of a slow one.
const HELD_AHEAD_WITH_KEYS: Duration = Duration::from_mins(1);

/// A listener's rate limit, and the queues that share it. Each of them has a prefetch of its own.
#[derive(Clone, Copy)]
pub(crate) struct Rate {
    pub(crate) limit: RateLimit,
    queues: u32,
    held_ahead: Duration,
}

impl Rate {
    pub(super) fn new(limit: RateLimit, queues: usize, has_keys: bool) -> Result<Self, String> {
        let queues = u32::try_from(queues).unwrap_or(u32::MAX);
        if limit.time_for(queues) > RateLimit::LONGEST_WAIT {
            return Err(format!(
                "rate-limit: expected at least one message in 5 minutes for each of its {queues} queues: a delivery \
                 that waits longer may meet the consumer time-out"
            ));
        }
        Ok(Self { limit, queues, held_ahead: if has_keys { HELD_AHEAD_WITH_KEYS } else { HELD_AHEAD } })
    }

    /// How many messages of one queue pass in `time`, while all queues have some.
    fn passing_in(&self, time: Duration) -> u16 {
        let messages = time.as_nanos() * u128::from(self.limit.messages);
        let share = messages / self.limit.period.as_nanos().saturating_mul(self.queues.into());
        u16::try_from(share).unwrap_or(u16::MAX)
    }

    /// A batch starts all at once, so it has to fit a period or a burst.
    pub(super) fn cut_batch(&self, size: u16) -> u16 {
        let at_once = u16::try_from(self.limit.messages.max(self.limit.burst)).unwrap_or(u16::MAX);
        size.min(at_once).min(self.passing_in(RateLimit::LONGEST_WAIT))
    }

    /// `call` is the number of messages in one handler call.
    pub(super) fn cut_prefetch(&self, bounds: Bounds, call: u16) -> Bounds {
        let least = bounds.least.min(self.passing_in(HELD_AT_FIRST)).max(call);
        let with_handlers = bounds.least.min(self.passing_in(RateLimit::LONGEST_WAIT));
        let most = with_handlers.saturating_add(self.passing_in(self.held_ahead)).min(bounds.most);
        Bounds { least, most: most.max(least), ..bounds }
    }

    /// How long the limit alone can keep a delivery waiting, if each queue has this prefetch.
    pub(super) fn time_to_pass(&self, prefetch: u16) -> Duration {
        self.limit.time_for(u32::from(prefetch).saturating_mul(self.queues))
    }
}
