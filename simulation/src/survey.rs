//! Runs many seeds, and sums them up.

use std::{collections::BTreeMap, fmt, num::NonZeroUsize, ops::Range, thread, time::Duration};

use parking_lot::Mutex;

use crate::{Check, Report};

const SEEDS_SHOWN: usize = 10;

/// The result of a range of seeds. It does not depend on the number of threads.
#[derive(Debug, Default)]
pub struct Survey {
    seeds: u64,
    failed_seeds: u64,
    simulated: Duration,
    by_check: BTreeMap<Check, Group>,
}

/// The seeds that failed one check.
#[derive(Debug, Default)]
struct Group {
    /// What went wrong in each.
    details: BTreeMap<u64, String>,
}

impl Survey {
    /// Runs each of `seeds`, on this many threads.
    pub fn run(seeds: Range<u64>, threads: NonZeroUsize) -> Self {
        let seeds = Mutex::new(seeds);
        let next_seed = || seeds.lock().next();
        let survey = Mutex::new(Self::default());
        thread::scope(|scope| {
            for _ in 0..threads.get() {
                scope.spawn(|| {
                    while let Some(seed) = next_seed() {
                        let report = crate::run(seed);
                        survey.lock().add(seed, report);
                    }
                });
            }
        });
        survey.into_inner()
    }

    /// Whether every seed passed every check.
    pub fn has_passed(&self) -> bool {
        self.failed_seeds == 0
    }

    fn add(&mut self, seed: u64, Report { simulated, mut failures, .. }: Report) {
        self.seeds += 1;
        self.simulated += simulated;
        self.failed_seeds += u64::from(!failures.is_empty());

        failures.sort_by_key(|failure| failure.check);
        failures.dedup_by_key(|failure| failure.check);
        for failure in failures {
            self.by_check.entry(failure.check).or_default().details.insert(seed, failure.detail);
        }
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hours = self.simulated.as_secs_f64() / 3600.0;
        writeln!(f, "{} seeds covered {hours:.1} simulated hours; {} failed", self.seeds, self.failed_seeds)?;
        for (check, Group { details }) in &self.by_check {
            let seeds = Vec::from_iter(details.keys().take(SEEDS_SHOWN));
            let first = details.values().next().map_or("", String::as_str);
            writeln!(f, "{check:?} in {} seeds, first in {seeds:?}: {first}", details.len())?;
        }
        if !self.has_passed() {
            writeln!(f, "To read a story: cargo run -p amqp-simulation -- --seed SEED")?;
        }
        Ok(())
    }
}
