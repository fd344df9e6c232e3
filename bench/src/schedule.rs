//! The order of runs. Each round runs everything once, so a change in the machine's speed hits all contenders alike.

use crate::broker::{Broker, BrokerKind, Launcher};
use crate::contender::{Client, Contender};
use crate::measure;
use crate::options::{Choice, Options};
use crate::programs::{cargo_binary, whole_test};
use crate::results::Results;
use crate::scenario::{Method, Scenario};
use amqp_load::Load;
use anyhow::{Context, Result, ensure};
use bench_harness::Task;
use std::io::{IsTerminal, stderr};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

/// RabbitMQ runs detached, so a signal must unwind the runner rather than end it.
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn run(options: &Options) -> Result<Results> {
    let scenarios = Scenario::among(&options.scenarios);
    let runs_on = |scenario: Scenario, broker| !options.brokers.is_empty() || scenario.runs_by_default_on(broker);
    let mut kinds = BrokerKind::among(&options.brokers);
    kinds.retain(|&kind| scenarios.iter().any(|&scenario| runs_on(scenario, kind)));
    let needs_clients = scenarios.iter().any(|scenario| matches!(scenario.method(), Method::Warm(_) | Method::Cold));
    let clients = if needs_clients { Client::among(&options.contenders) } else { Vec::new() };

    let mut contenders = clients.into_iter().map(Contender::build).collect::<Result<Vec<_>>>()?;
    let launchers = kinds.into_iter().map(|kind| launcher(kind, options)).collect::<Result<Vec<_>>>()?;
    let test = scenarios.contains(&Scenario::RabbitTest).then(whole_test).transpose()?.unwrap_or_default();
    ctrlc::set_handler(|| INTERRUPTED.store(true, Ordering::Relaxed))?;
    let brokers = launchers.iter().map(Launcher::start).collect::<Result<Vec<_>>>()?;

    let mut session = Session { options, test, started: Instant::now(), results: Results::default() };
    if let Some(fastest) = brokers.first().filter(|_| options.warm_up > 0) {
        for contender in contenders.iter_mut().filter(|contender| contender.needs_warm_up()) {
            scenarios.iter().try_for_each(|&scenario| session.warm_up(contender, scenario, fastest))?;
        }
    }
    for round in 1..=options.rounds {
        for &scenario in &scenarios {
            for broker in brokers.iter().filter(|broker| runs_on(scenario, broker.launcher.kind())) {
                session.run(round, scenario, broker, &mut contenders)?;
            }
        }
        // No contender always follows the same one, whose work the broker may still be clearing up.
        contenders.reverse();
    }
    Ok(session.results)
}

fn launcher(kind: BrokerKind, options: &Options) -> Result<Launcher> {
    Ok(match (kind, &options.broker_program) {
        (BrokerKind::Rabbitmq, _) => Launcher::Rabbitmq,
        (BrokerKind::Bundled, Some(program)) => Launcher::Bundled(program.clone()),
        (BrokerKind::Bundled, None) => Launcher::Bundled(cargo_binary("amqp-broker", "amqp-broker")?),
    })
}

struct Session<'a> {
    options: &'a Options,
    test: PathBuf,
    started: Instant,
    results: Results,
}

impl Session<'_> {
    fn warm_up(&self, contender: &mut Contender, scenario: Scenario, broker: &Broker) -> Result<()> {
        let Method::Warm(task) = scenario.method() else { return Ok(()) };
        let count = if scenario.measures_throughput() { self.options.warm_up } else { self.options.warm_up / 20 };
        // The paced task would take too long to get hot, so the two unpaced tasks that share its code stand in.
        let tasks = if task == Task::Latency { vec![Task::Listen, Task::Awaited] } else { vec![task] };
        let label = format!("warm-up: {}, {}", scenario.name(), contender.client.name());
        for task in tasks {
            self.step(&label, || measure::warm(contender, broker, task, count.max(1)))?;
        }
        Ok(())
    }

    fn run(&mut self, round: u32, scenario: Scenario, broker: &Broker, contenders: &mut [Contender]) -> Result<()> {
        let kind = broker.launcher.kind();
        let label = format!("round {round} of {}: {} on {}", self.options.rounds, scenario.name(), kind.name());
        let usual = scenario.count(kind);
        let sample = match scenario.method() {
            Method::Test if kind == BrokerKind::Bundled => self.step(&label, || measure::test(&self.test))?,
            Method::Start | Method::Test => self.step(&label, || measure::start(broker))?,
            Method::Load { queues, size } => {
                let load = Load::new(self.options.count.unwrap_or(usual), queues, size);
                self.step(&label, || measure::load(broker, &load))?
            }
            method => {
                for contender in contenders.iter_mut().filter(|contender| contender.client.takes_part_in(scenario)) {
                    let name = contender.client.name();
                    let count = self.options.count.unwrap_or(contender.client.share_of(usual, scenario));
                    let sample = self.step(&format!("{label}, {name}"), || match method {
                        Method::Warm(task) => measure::warm(contender, broker, task, count),
                        _ => measure::cold(contender, broker, count),
                    })?;
                    self.results.add(scenario, Some(kind), &name, sample);
                }
                return Ok(());
            }
        };
        self.results.add(scenario, None, &kind.name(), sample);
        Ok(())
    }

    /// Does one piece of work under a progress line.
    fn step<T>(&self, label: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
        let seconds = self.started.elapsed().as_secs();
        let (end, erase) = if stderr().is_terminal() { ("", "\r\x1b[K") } else { ("\n", "") };
        eprint!("[{}:{:02}] {label}{end}", seconds / 60, seconds % 60);
        let outcome = work();
        eprint!("{erase}");
        outcome.with_context(|| label.to_owned())
    }
}
