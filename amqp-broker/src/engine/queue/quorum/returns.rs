//! What a quorum queue does with a delivery that comes back.

use crate::Table;
use crate::engine::clock::Micros;
use crate::engine::queue::settings::span;
use crate::engine::queue::{Delivery, Entry, Outcome};

/// Where a returned message goes.
pub(super) enum Fate {
    /// Behind earlier returns, and ahead of all else.
    Front,
    Back,
    /// To the front, after this long.
    Delayed(Micros),
    OverLimit,
}

/// The back-off that a 4.3 quorum queue applies to a requeued message.
#[derive(Clone, Copy)]
struct DelayedRetry {
    /// Applies only when the delivery failed, or only when it did not; `None` for both.
    when_failed: Option<bool>,
    step: Micros,
    longest: Micros,
}

impl DelayedRetry {
    fn new(arguments: &Table) -> Option<Self> {
        let when_failed = match arguments.text("x-delayed-retry-type")? {
            "all" => None,
            "failed" => Some(true),
            "returned" => Some(false),
            _ => return None,
        };
        let positive = |name| arguments.get(name).and_then(span).filter(|&span| span > 0);
        let step = positive("x-delayed-retry-min")?;
        Some(Self { when_failed, step, longest: positive("x-delayed-retry-max").unwrap_or(step) })
    }
}

pub(super) struct ReturnRules {
    pub(super) rules_4_3: bool,
    pub(super) delivery_limit: Option<u32>,
    delayed_retry: Option<DelayedRetry>,
}

impl ReturnRules {
    pub(super) fn new(arguments: &Table, rules_4_3: bool) -> Self {
        let delayed_retry = if rules_4_3 { DelayedRetry::new(arguments) } else { None };
        Self { rules_4_3, delivery_limit: None, delayed_retry }
    }

    /// Counts the return, and decides what becomes of the message.
    pub(super) fn judge(&self, entry: &mut Entry, outcome: Outcome) -> Fate {
        let has_failed = !self.rules_4_3 || outcome != Outcome::Requeue { failed: false };
        entry.returns = entry.returns.saturating_add(1);
        entry.failures = entry.failures.saturating_add(has_failed.into());
        if self.delivery_limit.is_some_and(|limit| entry.failures > limit) {
            return Fate::OverLimit;
        }
        if let Some(retry) = self.delayed_retry
            && retry.when_failed.is_none_or(|when_failed| when_failed == has_failed)
        {
            return Fate::Delayed(retry.step.saturating_mul(entry.failures.max(1).into()).min(retry.longest));
        }
        // Without a delivery limit, 4.2 treats a nacked message as a new one.
        let is_new_again = self.delivery_limit.is_none() && !self.rules_4_3 && outcome != Outcome::Abandon;
        if is_new_again { Fate::Back } else { Fate::Front }
    }

    /// A redelivery says in its headers how often the message has come back.
    #[inline]
    pub(super) fn delivery(&self, entry: Entry) -> Delivery {
        let failures_elsewhere = entry.message.quorum_failures();
        if entry.returns == 0 && failures_elsewhere == 0 {
            return Delivery::plain(entry);
        }
        let failures = if entry.returns > 0 { entry.failures } else { failures_elsewhere };
        let acquired = if self.rules_4_3 { entry.returns } else { 0 };
        let counts = [("x-acquired-count", acquired), ("x-delivery-count", failures)];
        let counts = counts.into_iter().filter(|(_, count)| *count > 0);
        let headers: Table = counts.map(|(name, count)| (name, i64::from(count))).collect();
        Delivery { head: Some(entry.message.head.with_headers(&[], &headers)), redelivered: true, entry }
    }
}
