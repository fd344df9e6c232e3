//! What happened in a test, for whoever reads its failure.

use std::{collections::BTreeSet, fmt::Write, time::Duration};

use amqp_broker::{BrokerHandle, Event, Step};

use amqp_template::ANONYMOUS_PARKING;

use super::Rabbit;

/// The most lines in one section, and the most characters in one line.
const LINES: usize = 60;
const WIDTH: usize = 400;
/// The broker may be what is wrong.
const ASKING_TIME: Duration = Duration::from_secs(5);

impl Rabbit {
    /// What has happened so far: what the broker refused, where messages went, what handlers returned, and what is
    /// left in the queues. A test that fails prints this.
    pub async fn report(&self) -> String {
        let mut report = String::from("\n---- what happened ----\n");
        if let Some(broker) = &self.shared.broker {
            let events = broker.events().await;
            section(&mut report, "Refused", 0, self.refusals(&events));
            section(&mut report, "Messages", 0, events.iter().map(Event::to_string).collect());
            section(&mut report, "Unroutable or dropped", 0, lost(&events));
            section(&mut report, "Queues", 0, bundled_queues(broker).await);
        } else {
            section(&mut report, "Refused", 0, self.refusals(&[]));
            report.push_str("Messages: only the bundled broker records each one's route\n");
            let queues = tokio::time::timeout(ASKING_TIME, self.known_queues()).await;
            section(&mut report, "Queues", 0, queues.unwrap_or_else(|_| vec!["the broker does not answer".into()]));
        }
        let (earlier, calls) = self.shared.calls.lines();
        section(&mut report, "Handlers", earlier, calls);
        section(&mut report, "Listeners", 0, self.listeners());
        report
    }

    /// AMQP cannot list queues, so this asks for those that were declared or listened to, and their parking queues.
    async fn known_queues(&self) -> Vec<String> {
        let listened = self.apps().into_iter().flat_map(|app| app.health().listeners).flat_map(|it| it.queues);
        let mut names = BTreeSet::from_iter(listened.flat_map(|queue| [format!("{queue}.dlq"), queue]));
        names.extend(self.declared().queues().map(|queue| queue.name.clone()).chain([ANONYMOUS_PARKING.into()]));
        let mut lines = Vec::new();
        for name in names {
            lines.extend(match self.admin().queue_info(&name).await {
                Ok(queue) => queue.map(|it| format!("{name:?}: {} ready, {} consumers", it.messages, it.consumers)),
                Err(error) => Some(error.to_string()),
            });
        }
        lines
    }

    fn listeners(&self) -> Vec<String> {
        let listeners = self.apps().into_iter().flat_map(|app| app.health().listeners);
        listeners
            .map(|it| {
                let reason = it.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                format!("{} on {:?}: {:?}, {} in flight{reason}", it.id, it.queues, it.state, it.in_flight)
            })
            .collect()
    }
}

fn lost(events: &[Event]) -> Vec<String> {
    let routed = events.iter().filter(|event| event.step == Step::Routed && event.message_id.is_some());
    let routed: BTreeSet<_> = routed.map(|event| (&event.message_id, &event.exchange, &event.routing_key)).collect();
    let is_lost = |event: &&Event| match event.step {
        // A parking queue is declared after the first copy has come back, and the second one gets there.
        Step::Unroutable if event.routing_key.ends_with(".dlq") => {
            !routed.contains(&(&event.message_id, &event.exchange, &event.routing_key))
        }
        _ => matches!(event.step, Step::Unroutable | Step::Refused | Step::Dropped(_) | Step::Cycled),
    };
    events.iter().filter(is_lost).map(Event::to_string).collect()
}

async fn bundled_queues(broker: &BrokerHandle) -> Vec<String> {
    let queues = broker.queues().await.into_iter();
    queues
        .map(|it| format!("{:?}: {} ready, {} unacked, {} consumers", it.spec.name, it.ready, it.unacked, it.consumers))
        .collect()
}

/// Adds the last of `lines`, which came after `earlier` others.
fn section(report: &mut String, title: &str, earlier: usize, lines: Vec<String>) {
    let _ = writeln!(report, "{title}:{}", if lines.is_empty() { " none" } else { "" });
    let skipped = lines.len().saturating_sub(LINES);
    if earlier + skipped > 0 {
        let _ = writeln!(report, "  ({} more before these)", earlier + skipped);
    }
    for line in &lines[skipped..] {
        report.push_str("  ");
        for character in line.chars().take(WIDTH) {
            // A handler's error can quote a message, and that must not steer the terminal.
            if character.is_control() { report.extend(character.escape_debug()) } else { report.push(character) }
        }
        report.push_str(if line.chars().count() > WIDTH { "...\n" } else { "\n" });
    }
}
