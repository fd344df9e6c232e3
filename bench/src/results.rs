//! The figures of all rounds.

use crate::broker::BrokerKind;
use crate::options::Choice;
use crate::scenario::Scenario;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    MessagesPerSecond,
    CpuMicrosPerMessage,
    P50Micros,
    P99Micros,
    PeakMemoryMib,
    StartMillis,
    GeneratorCpuPercent,
}

impl Metric {
    pub fn label(self) -> &'static str {
        match self {
            Self::MessagesPerSecond => "msg/s",
            Self::CpuMicrosPerMessage => "CPU µs/msg",
            Self::P50Micros => "p50 µs",
            Self::P99Micros => "p99 µs",
            Self::PeakMemoryMib => "peak MiB",
            Self::StartMillis => "start ms",
            Self::GeneratorCpuPercent => "generator CPU %",
        }
    }

    pub fn higher_is_better(self) -> bool {
        self == Self::MessagesPerSecond
    }
}

/// What one run measured.
pub type Sample = Vec<(Metric, f64)>;

#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Results(pub Vec<Comparison>);

/// The contenders of one scenario on one broker. Where the brokers are the contenders, it has no broker.
#[derive(Serialize)]
pub struct Comparison {
    pub scenario: Scenario,
    pub broker: Option<BrokerKind>,
    pub contenders: BTreeMap<String, BTreeMap<Metric, Series>>,
}

#[derive(Default, Serialize)]
pub struct Series {
    pub median: f64,
    pub rounds: Vec<f64>,
}

impl Results {
    pub fn add(&mut self, scenario: Scenario, broker: Option<BrokerKind>, contender: &str, sample: Sample) {
        let index = self.position(scenario, broker).unwrap_or_else(|| {
            self.0.push(Comparison { scenario, broker, contenders: BTreeMap::new() });
            self.0.len() - 1
        });
        let figures = self.0[index].contenders.entry(contender.to_owned()).or_default();
        for (metric, value) in sample.into_iter().filter(|(metric, _)| scenario.metrics().contains(metric)) {
            figures.entry(metric).or_default().push(value);
        }
    }

    pub fn comparison(&self, scenario: Scenario, broker: Option<BrokerKind>) -> Option<&Comparison> {
        self.position(scenario, broker).map(|index| &self.0[index])
    }

    fn position(&self, scenario: Scenario, broker: Option<BrokerKind>) -> Option<usize> {
        self.0.iter().position(|comparison| (comparison.scenario, comparison.broker) == (scenario, broker))
    }
}

impl Comparison {
    pub fn title(&self) -> String {
        let on_broker = self.broker.map(|broker| format!(", on {}", broker.name()));
        format!("{}{}", self.scenario.title(), on_broker.unwrap_or_default())
    }

    pub fn headline(&self) -> Metric {
        self.scenario.metrics()[0]
    }

    pub fn series(&self, contender: &str, metric: Metric) -> Option<&Series> {
        self.contenders.get(contender)?.get(&metric)
    }

    pub fn median(&self, contender: &str, metric: Metric) -> Option<f64> {
        self.series(contender, metric).map(|series| series.median)
    }

    /// The contenders and their headline medians, the best first.
    pub fn ranking(&self) -> Vec<(&str, f64)> {
        let names = self.contenders.keys().map(String::as_str);
        let mut ranking: Vec<_> = names.filter_map(|name| Some((name, self.median(name, self.headline())?))).collect();
        ranking.sort_by(|a, b| a.1.total_cmp(&b.1));
        if self.headline().higher_is_better() {
            ranking.reverse();
        }
        ranking
    }
}

impl Series {
    fn push(&mut self, value: f64) {
        self.rounds.push(value);
        let mut sorted = self.rounds.clone();
        sorted.sort_by(f64::total_cmp);
        self.median = sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]);
    }

    /// The distance from the lowest round to the highest, as a share of the median.
    pub fn spread(&self) -> f64 {
        let rounds = self.rounds.iter().copied();
        (rounds.clone().fold(f64::MIN, f64::max) - rounds.fold(f64::MAX, f64::min)) / self.median
    }
}
