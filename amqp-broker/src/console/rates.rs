//! Message counts under RabbitMQ's names, and how fast they have grown in the last few seconds.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::handle::Effect;
use crate::{BrokerHandle, Counters, ExchangeInfo, Overview, QueueInfo};

const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const SAMPLES: usize = 5;

type Totals = Vec<(&'static str, u64)>;
/// A virtual host, a kind of thing and its name.
type Key = (String, &'static str, String);

/// Something that counts messages.
pub(super) trait Counted {
    fn identity(&self) -> (&'static str, &str);
    fn totals(&self) -> Totals;

    fn key(&self, vhost: &str) -> Key {
        let (kind, name) = self.identity();
        (vhost.to_owned(), kind, name.to_owned())
    }
}

fn outcomes(counters: &Counters) -> [(&'static str, u64); 5] {
    [
        ("deliver_get", counters.delivered),
        ("redeliver", counters.redelivered),
        ("ack", counters.acked),
        ("dead_letter", counters.dead_lettered),
        ("drop", counters.dropped),
    ]
}

impl Counted for Overview {
    fn identity(&self) -> (&'static str, &str) {
        ("vhost", "")
    }

    fn totals(&self) -> Totals {
        [("publish", self.published), ("drop_unroutable", self.unroutable)]
            .into_iter()
            .chain(outcomes(&self.counters))
            .collect()
    }
}

impl Counted for QueueInfo {
    fn identity(&self) -> (&'static str, &str) {
        ("queue", &self.spec.name)
    }

    fn totals(&self) -> Totals {
        [("publish", self.counters.enqueued)].into_iter().chain(outcomes(&self.counters)).collect()
    }
}

impl Counted for ExchangeInfo {
    fn identity(&self) -> (&'static str, &str) {
        ("exchange", &self.spec.name)
    }

    fn totals(&self) -> Totals {
        vec![("publish_in", self.published), ("publish_out", self.routed)]
    }
}

struct Sample {
    at: Instant,
    totals: HashMap<Key, Totals>,
}

#[derive(Default)]
pub(super) struct Rates(Mutex<VecDeque<Sample>>);

impl Rates {
    fn samples(&self) -> MutexGuard<'_, VecDeque<Sample>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn keep_sampling(&self, broker: &BrokerHandle) {
        loop {
            let sample = take_sample(broker).await;
            {
                let mut samples = self.samples();
                samples.truncate(SAMPLES - 1);
                samples.push_front(sample);
            }
            tokio::time::sleep(SAMPLE_INTERVAL).await;
        }
    }

    /// The subject's `message_stats`: each total, and its rate a second under `NAME_details`.
    pub(super) fn stats(&self, vhost: &str, subject: &impl Counted) -> Value {
        let samples = self.samples();
        let oldest = samples.back();
        let seconds = oldest.map_or(Duration::MAX, |sample| sample.at.elapsed()).max(SAMPLE_INTERVAL).as_secs_f64();
        let earlier = oldest.and_then(|sample| sample.totals.get(&subject.key(vhost)));
        let fields = subject.totals().into_iter().enumerate().flat_map(|(index, (name, total))| {
            let growth = total.saturating_sub(earlier.map_or(0, |totals| totals[index].1));
            let rate = (growth as f64 / seconds * 10.0).round() / 10.0;
            [(name.to_owned(), json!(total)), (format!("{name}_details"), json!({ "rate": rate }))]
        });
        fields.collect()
    }
}

async fn take_sample(broker: &BrokerHandle) -> Sample {
    let totals = broker.try_call(Effect::Read, |engine| {
        let mut totals = HashMap::new();
        for id in engine.topology.vhosts.ids() {
            let overview = engine.overview(id);
            let vhost = &*engine.topology.vhosts[id].name;
            totals.insert(overview.key(vhost), overview.totals());
            totals.extend(engine.list_queues(id).iter().map(|queue| (queue.key(vhost), queue.totals())));
            totals.extend(engine.list_exchanges(id).iter().map(|exchange| (exchange.key(vhost), exchange.totals())));
        }
        Ok(totals)
    });
    Sample { totals: totals.await.unwrap_or_default(), at: Instant::now() }
}
