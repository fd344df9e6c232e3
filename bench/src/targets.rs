//! The speed targets, each a set of ratios between medians of one run.

use crate::broker::BrokerKind::{self, Bundled, Rabbitmq};
use crate::options::Choice;
use crate::results::Metric::{self, *};
use crate::results::Results;
use crate::scenario::Scenario::{self, *};
use Bound::{AtLeast, AtMost};
use serde::Serialize;

pub const OUR_CLIENT: &str = "amqp-rabbit";
pub const OUR_BROKER: &str = "bundled";

const SPRING: &[&str] = &["spring"];
const PLAIN: &[&str] = &["lapin-plain"];
const HAND_TUNED: &[&str] = &["lapin-tuned", "amqprs-tuned"];
const HAND_WRITTEN_LAPIN: &[&str] = &["lapin-plain", "lapin-tuned"];
const RABBITMQ: &[&str] = &["rabbitmq"];

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

/// Ordered so that a target's outcome is the greatest of its checks'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Pass,
    NotRun,
    Miss,
}

#[derive(Serialize)]
pub struct Verdict {
    pub target: &'static str,
    pub outcome: Outcome,
    pub checks: Vec<Check>,
}

/// Our figure divided by that of the best of some rivals.
#[derive(Serialize)]
pub struct Check {
    pub what: String,
    pub ratio: Option<f64>,
    pub bound: Bound,
    pub outcome: Outcome,
}

pub fn judge(results: &Results) -> Vec<Verdict> {
    let client =
        |scenario, broker, metric, rivals, bound| check(results, scenario, Some(broker), metric, rivals, bound);
    let broker = |scenario, metric, bound| check(results, scenario, None, metric, RABBITMQ, bound);
    let sends = [Pipelined, Callers];
    vec![
        verdict(
            "Default listener, on the bundled broker",
            [
                client(Listener, Bundled, MessagesPerSecond, SPRING, AtLeast(2.5)),
                client(Listener, Bundled, CpuMicrosPerMessage, SPRING, AtMost(0.4)),
                client(Listener, Bundled, MessagesPerSecond, HAND_TUNED, AtLeast(1.0)),
            ],
        ),
        verdict(
            "Default listener, on RabbitMQ",
            [(HAND_TUNED, 0.9), (SPRING, 1.25), (&["ruststream"], 2.5), (PLAIN, 3.5)]
                .map(|(rivals, ratio)| client(Listener, Rabbitmq, MessagesPerSecond, rivals, AtLeast(ratio))),
        ),
        verdict(
            "Confirmed sends, on the bundled broker",
            sends.map(|scenario| client(scenario, Bundled, MessagesPerSecond, SPRING, AtLeast(3.0))),
        ),
        verdict(
            "Confirmed sends, on RabbitMQ",
            sends.into_iter().flat_map(|scenario| {
                [
                    client(scenario, Rabbitmq, MessagesPerSecond, HAND_TUNED, AtLeast(0.9)),
                    client(scenario, Rabbitmq, MessagesPerSecond, PLAIN, AtLeast(1.8)),
                    client(scenario, Rabbitmq, CpuMicrosPerMessage, SPRING, AtMost(0.5)),
                ]
            }),
        ),
        verdict(
            "Latency, on RabbitMQ",
            [(Awaited, P50Micros), (Rpc, P50Micros), (ConfirmedRpc, P50Micros), (Latency, P99Micros)]
                .into_iter()
                .flat_map(|(scenario, metric)| {
                    [SPRING, HAND_WRITTEN_LAPIN].map(|rivals| client(scenario, Rabbitmq, metric, rivals, AtMost(1.0)))
                }),
        ),
        verdict(
            "A listener's memory and start",
            [(PeakMemoryMib, 20.0), (StartMillis, 50.0)]
                .map(|(metric, times)| client(Footprint, Rabbitmq, metric, SPRING, AtMost(1.0 / times))),
        ),
        verdict(
            "Bundled broker, publish to ack",
            [(OneQueue, 25.0), (HundredQueues, 15.0), (LargeBodies, 3.0)]
                .map(|(scenario, ratio)| broker(scenario, MessagesPerSecond, AtLeast(ratio))),
        ),
        verdict("Broker start to first connection", [broker(BrokerStart, StartMillis, AtMost(1.0 / 1000.0))]),
        verdict("A whole #[rabbit_test], debug build", [broker(RabbitTest, StartMillis, AtMost(1.0 / 200.0))]),
    ]
}

fn verdict(target: &'static str, checks: impl IntoIterator<Item = Check>) -> Verdict {
    let checks: Vec<_> = checks.into_iter().collect();
    Verdict { target, outcome: checks.iter().map(|check| check.outcome).max().unwrap_or(Outcome::NotRun), checks }
}

fn check(
    results: &Results,
    scenario: Scenario,
    broker: Option<BrokerKind>,
    metric: Metric,
    rivals: &[&str],
    bound: Bound,
) -> Check {
    let median = |contender| results.comparison(scenario, broker)?.median(contender, metric);
    let ours = median(if broker.is_some() { OUR_CLIENT } else { OUR_BROKER });
    let theirs: Option<Vec<f64>> = rivals.iter().copied().map(median).collect();
    let better = if metric.higher_is_better() { f64::max } else { f64::min };
    let ratio = ours.zip(theirs.and_then(|medians| medians.into_iter().reduce(better))).map(|(ours, best)| ours / best);
    let outcome = match (ratio, bound) {
        (None, _) => Outcome::NotRun,
        (Some(ratio), AtLeast(least)) if ratio >= least => Outcome::Pass,
        (Some(ratio), AtMost(most)) if ratio <= most => Outcome::Pass,
        _ => Outcome::Miss,
    };
    Check {
        what: format!("{} {} against {}", scenario.name(), metric.label(), rivals.join(" and ")),
        ratio,
        bound,
        outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listener_outcome(rates: &[(&str, f64)]) -> Outcome {
        let mut results = Results::default();
        for &(contender, rate) in rates {
            results.add(Listener, Some(Rabbitmq), contender, vec![(MessagesPerSecond, rate)]);
        }
        judge(&results)[1].outcome
    }

    #[test]
    fn a_target_passes_only_when_every_rival_ran_and_the_best_is_matched() {
        let others = [(OUR_CLIENT, 100.0), ("spring", 80.0), ("ruststream", 40.0), ("lapin-plain", 20.0)];
        let with_tuned = |amqprs| [&others[..], &[("lapin-tuned", 100.0), ("amqprs-tuned", amqprs)]].concat();
        assert_eq!(listener_outcome(&with_tuned(110.0)), Outcome::Pass);
        assert_eq!(listener_outcome(&with_tuned(120.0)), Outcome::Miss);
        assert_eq!(listener_outcome(&others), Outcome::NotRun);
    }

    #[test]
    fn the_median_of_the_rounds_is_judged() {
        let rounds = |middle| [(OUR_CLIENT, 1000.0), (OUR_CLIENT, 1.0), (OUR_CLIENT, middle), ("spring", 100.0)];
        assert_eq!(listener_outcome(&rounds(120.0)), Outcome::Miss);
        assert_eq!(listener_outcome(&rounds(130.0)), Outcome::NotRun);
    }
}
