//! Fits the prefetch to slow handlers, so that no delivery waits until the broker's ack time-out.

use std::time::Duration;

use crate::{
    container::backlog::{Backlog, Work},
    listener::Plan,
};

#[derive(Default)]
pub(crate) struct Pacing {
    /// Set while the prefetch is below the one asked for.
    lowered: Option<u16>,
    at_last_review: Work,
}

impl Pacing {
    /// The time between reviews. A lowered prefetch holds about this much work.
    pub(super) fn period(plan: &Plan) -> Duration {
        (plan.max_wait / 3).max(Duration::from_millis(10))
    }

    pub(super) fn is_lowered(&self) -> bool {
        self.lowered.is_some()
    }

    pub(super) fn prefetch(&self, plan: &Plan, concurrency: u16) -> u16 {
        let (least, wanted) = plan.prefetch_range(concurrency);
        self.lowered.map_or(wanted, |lowered| lowered.clamp(least, wanted))
    }

    pub(super) fn review(&mut self, plan: &Plan, backlog: &Backlog) {
        // Deliveries that wait for the rest of the app to start say nothing of the handlers.
        if !backlog.dispatching && backlog.work.messages == 0 {
            return;
        }
        let earlier = std::mem::replace(&mut self.at_last_review, backlog.work);
        let (messages, time) = (backlog.work.messages - earlier.messages, backlog.work.time - earlier.time);
        let (least, wanted) = plan.prefetch_range(backlog.concurrency);
        let current = self.prefetch(plan, backlog.concurrency);
        let with_room_for = |messages: f64| least.saturating_add(messages as u16).min(wanted);

        // A change costs a resubscription, so only one by a factor of two is made.
        if backlog.longest_wait() > plan.max_wait + plan.batch.map_or(Duration::ZERO, |(_, wait)| wait) {
            let fitting = with_room_for(messages as f64 / plan.queues.len() as f64);
            if fitting - least <= (current - least) / 2 {
                self.lowered = Some(fitting).filter(|fitting| *fitting < wanted);
            }
        } else if self.is_lowered() && messages > 0 && backlog.breaker.pause().is_none() {
            let per_handler = messages as f64 * Self::period(plan).div_duration_f64(time);
            let fitting = with_room_for(per_handler * f64::from(backlog.concurrency) / plan.queues.len() as f64);
            if fitting >= current.saturating_mul(2).min(wanted) && backlog.longest_wait() < Self::period(plan) {
                self.lowered = Some(fitting).filter(|fitting| *fitting < wanted);
            }
        }
    }
}
