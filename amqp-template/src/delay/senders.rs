//! The publishers that due messages leave by. A queue with no leader hangs each channel that publishes to it, so its
//! route keeps the publisher that it has hung, and the other routes get a new one.

use std::{
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use amqp_core::{Message, time::deadline, wire};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::Ladder;
use crate::{
    SendError,
    draft::Route,
    error::Failure,
    publisher::{Entry, Publisher},
    report::Report,
};

/// A send that times out may still arrive, as after an alarm, and would then be repeated. So this is as long as
/// the broker's consumer time-out of 30 minutes comfortably allows.
const SEND_TIMEOUT: Duration = Duration::from_mins(10);
/// A publisher that has had no outcome for this long, with nothing else in the way, is hung.
const HUNG_AFTER: Duration = Duration::from_secs(2);
/// Beyond this the fault is not one queue's, and more channels would not help.
const MOST_HUNG: usize = 8;

pub(super) struct Senders {
    ladder: Arc<Ladder>,
    state: Mutex<State>,
}

struct State {
    current: Arc<Publisher>,
    /// When `current` last had an outcome, or was made.
    active_at: Instant,
    /// Each lasts until its sends have their outcomes.
    hung: Vec<(Route, Weak<Publisher>)>,
}

impl Senders {
    pub(super) fn new(ladder: Arc<Ladder>) -> Self {
        let current = Arc::new(Publisher::spawn_without_retry(ladder.clone()));
        Self { ladder, state: Mutex::new(State { current, active_at: Instant::now(), hung: Vec::new() }) }
    }

    /// Nothing of the template's own is applied: the post-processors have run, and the callbacks have been told.
    pub(super) async fn send(&self, route: &Route, message: &Message, mandatory: bool) -> Result<(), SendError> {
        let Route { exchange, routing_key } = route;
        let publication = wire::encode(exchange, routing_key, message, mandatory);
        let publication = publication.map_err(|cause| Failure::Stopped(cause).at(exchange, routing_key))?;
        let (report, pending) = Report::for_caller();
        let mut entry = Entry::new(publication, report, deadline(SEND_TIMEOUT));
        entry.user_id = message.properties.user_id.as_deref().map(Box::from);

        let publisher = self.publisher_for(route);
        publisher.submit(entry).await;
        let mut pending = pin!(pending);
        // The oldest send is the first to look, and it is the one that the others wait behind.
        let outcome = match timeout(HUNG_AFTER, &mut pending).await {
            Ok(outcome) => outcome,
            Err(_) => {
                self.replace_if_hung(&publisher, route);
                pending.await
            }
        };
        let mut state = self.state.lock();
        if Arc::ptr_eq(&state.current, &publisher) {
            state.active_at = Instant::now();
        }
        outcome
    }

    fn publisher_for(&self, route: &Route) -> Arc<Publisher> {
        let mut state = self.state.lock();
        state.hung.retain(|(_, publisher)| publisher.strong_count() > 0);
        let own = state.hung.iter().find(|(hung, _)| hung == route);
        own.and_then(|(_, publisher)| publisher.upgrade()).unwrap_or_else(|| state.current.clone())
    }

    fn replace_if_hung(&self, publisher: &Arc<Publisher>, route: &Route) {
        let mut state = self.state.lock();
        // Sends that were written before this one may have had their outcomes since.
        let is_hung = Arc::ptr_eq(&state.current, publisher)
            && state.active_at.elapsed() >= HUNG_AFTER / 2
            && self.ladder.connections.publishing().obstacle().is_none();
        if is_hung && state.hung.len() < MOST_HUNG {
            state.hung.push((route.clone(), Arc::downgrade(publisher)));
            state.current = Arc::new(Publisher::spawn_without_retry(self.ladder.clone()));
            state.active_at = Instant::now();
        }
    }
}
