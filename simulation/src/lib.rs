//! Runs the client against the broker's engine under seeded faults, with no socket, thread or wall clock.
//!
//! A seed picks a `scenario`. The `world` plays it on a paused `runtime`, over an in-memory `network`, and notes what
//! happens in the `ledger`. The `checks` then hold the ledger against the broker's own record. `docs/simulation.md`
//! says what is picked and checked.

mod checks;
mod ledger;
mod network;
mod report;
mod runtime;
mod scenario;
mod story;
mod survey;
mod world;

use std::{sync::Arc, time::Duration};

pub use report::{Check, Failure, Report};
pub use story::narrow;
pub use survey::Survey;
use tokio::sync::Notify;

use crate::{checks::BrokerRecord, scenario::Scenario, world::World};

/// Many times what the slowest sound run takes.
const LONGEST_RUN: Duration = Duration::from_hours(12);

/// Runs one seed, and checks it.
pub fn run(seed: u64) -> Report {
    simulate(seed, false)
}

/// Does exactly what [`run`] does, and keeps the story.
pub fn replay(seed: u64) -> Report {
    simulate(seed, true)
}

fn simulate(seed: u64, keeps_story: bool) -> Report {
    story::listen_to_logs();
    let (report, panics) = runtime::noting_panics(|| {
        let spinning = Arc::new(Notify::new());
        runtime::build(seed, spinning.clone()).block_on(play_and_check(seed, keeps_story, &spinning))
    });
    let mut report =
        report.unwrap_or_else(|| Report { simulated: Duration::ZERO, failures: Vec::new(), story: story::finish(&[]) });
    report.failures.extend(panics.into_iter().map(|panic| Check::Panic.because(panic)));
    report
}

async fn play_and_check(seed: u64, keeps_story: bool, spinning: &Notify) -> Report {
    if keeps_story {
        story::begin();
    }
    let scenario = Arc::new(Scenario::pick(seed));
    let world = World::new(scenario.clone(), seed);
    let playing = tokio::task::spawn_local(world.clone().play());
    tokio::select! {
        biased;
        _ = playing => {}
        () = spinning.notified() => world.ledger().fail(Check::Loop, "the tasks never come to rest".into()),
        () = tokio::time::sleep(LONGEST_RUN) => world.ledger().fail(Check::Loop, "the run does not end".into()),
    }

    let record = BrokerRecord::read(&world).await;
    let ledger = world.ledger();
    let failures = [ledger.failures.clone(), checks::check(&scenario, &ledger, &record)].concat();
    let story = story::finish(&record.events).map(|story| format!("{scenario}\n{story}"));
    Report { simulated: ledger.now(), failures, story }
}
