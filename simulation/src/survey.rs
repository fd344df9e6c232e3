//! Runs many seeds, and sums them up.

use std::{collections::BTreeMap, fmt, num::NonZeroUsize, ops::Range, thread, time::Duration};

use parking_lot::Mutex;

use crate::{Check, Report};

/// The result of a range of seeds. It does not depend on the number of threads.
#[derive(Debug, Default)]
pub struct Survey {
    seeds: u64,
    failed_seeds: u64,
    simulated: Duration,
    by_check: BTreeMap<Check, Group>,
}

/// The seeds that failed one check.
#[derive(Debug)]
struct Group {
    seeds: u64,
    first_seed: u64,
    first_detail: String,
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
            let empty = Group { seeds: 0, first_seed: u64::MAX, first_detail: String::new() };
            let group = self.by_check.entry(failure.check).or_insert(empty);
            group.seeds += 1;
            if seed <= group.first_seed {
                group.first_seed = seed;
                group.first_detail = failure.detail;
            }
        }
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hours = self.simulated.as_secs_f64() / 3600.0;
        writeln!(f, "{} seeds covered {hours:.1} simulated hours; {} failed", self.seeds, self.failed_seeds)?;
        for (check, Group { seeds, first_seed, first_detail }) in &self.by_check {
            writeln!(f, "{check:?} in {seeds} seeds, first in seed {first_seed}: {first_detail}")?;
        }
        if !self.has_passed() {
            writeln!(f, "To read a story: cargo run -p amqp-simulation -- --seed SEED")?;
        }
        Ok(())
    }
}
