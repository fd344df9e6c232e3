//! Code that runs around handlers.

use std::{
    fmt,
    panic::AssertUnwindSafe,
    sync::{Arc, atomic::Ordering},
};

use amqp_core::time::deadline;
use async_trait::async_trait;
use futures::{FutureExt, future::poll_immediate};

use crate::{Delivery, HandlerError, HandlerResult};

/// Runs around each attempt. The app's middleware is outside a listener's; of each, the first added is outermost.
///
/// ```
/// # use {amqp_core::*, amqp_listener::*, amqp_template::*};
/// struct Stopwatch;
///
/// #[async_trait]
/// impl Middleware for Stopwatch {
///     async fn handle(&self, delivery: Delivery<'_>, next: Next<'_>) -> HandlerResult {
///         let started = std::time::Instant::now();
///         let result = next.run().await;
///         println!("{} took {:?}", delivery.listener(), started.elapsed());
///         result
///     }
/// }
/// ```
#[async_trait]
pub trait Middleware: Send + Sync + 'static {
    /// Calls `next`, or answers in its place.
    async fn handle(&self, delivery: Delivery<'_>, next: Next<'_>) -> HandlerResult;
}

/// The rest of the middleware, and the handler.
pub struct Next<'a> {
    delivery: Delivery<'a>,
    rest: &'a [Arc<dyn Middleware>],
}

impl<'a> Next<'a> {
    pub(crate) fn first(delivery: Delivery<'a>) -> Self {
        Self { delivery, rest: &delivery.plan.middleware }
    }

    /// Runs them. A panic or a time-out of the handler comes back as an error.
    pub async fn run(self) -> HandlerResult {
        let Self { delivery, rest } = self;
        let clock = &delivery.plan.clock;
        // Read before the call begins, so that an advance counts as soon as a test can see that the handler runs.
        let advanced = clock.advanced();
        let call = match rest.split_first() {
            Some((middleware, rest)) => middleware.handle(delivery, Self { delivery, rest }),
            None => match delivery.jobs.iter().find_map(|job| job.defect.get()) {
                Some(defect) => return Err(defect.clone()),
                None => delivery.plan.handler.call(delivery),
            },
        };
        let mut call = AssertUnwindSafe(call).catch_unwind();
        // Most calls that can finish at once do, and those need no timer.
        let ended = match (poll_immediate(&mut call).await, delivery.plan.timeout) {
            (Some(ended), _) => ended,
            (_, None) => call.await,
            (_, Some(limit)) => {
                let mut ended = clock.timeout_at(deadline(limit) + advanced, &mut call).await;
                if ended.is_none() && !rest.is_empty() {
                    // Middleware gets more time, to act on the handler's time-out. That time starts only now, so
                    // that one advance does not end both.
                    let extra = (limit / 10).saturating_mul(rest.len() as u32);
                    ended = clock.timeout_at(clock.deadline(extra), &mut call).await;
                }
                match ended {
                    Some(ended) => ended,
                    None if delivery.job.blocks.load(Ordering::Relaxed) => call.await,
                    None => return Err(HandlerError::retry(format!("the handler timed out after {limit:?}"))),
                }
            }
        };
        ended.unwrap_or_else(|panic| Err(HandlerError::panicked(&*panic)))
    }
}

impl fmt::Debug for Next<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").field("middleware", &self.rest.len()).finish()
    }
}
