//! The report's lines on what the broker refused for a wrong login, a missing right or a limit.

use amqp_broker::{Event, Step};

use super::Rabbit;

impl Rabbit {
    /// Each refusal once. The bundled broker's `events` cover every client, but only their latest are kept. The kit's
    /// own log covers the connections with its settings, on either broker.
    pub(super) fn refusals(&self, events: &[Event]) -> Vec<String> {
        let mut refusals = Vec::new();
        for event in events {
            if let Step::Denied { user, reason } = &event.step
                && !refusals.contains(&(user, reason))
            {
                refusals.push((user, reason));
            }
        }
        let mut logged = self.shared.refusals.entries();
        logged.retain(|entry| !refusals.iter().any(|(_, reason)| entry.text.contains(*reason)));
        refusals.extend(logged.iter().map(|entry| (&entry.username, &entry.text)));
        refusals.iter().map(|(user, reason)| format!("user {user:?}: {reason}")).collect()
    }
}
