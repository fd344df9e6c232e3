//! Random choices.

use std::{ops::RangeInclusive, time::Duration};

pub(super) struct Dice(fastrand::Rng);

impl Dice {
    pub(super) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub(super) fn percent(&mut self, chance: u32) -> bool {
        self.0.u32(..100) < chance
    }

    pub(super) fn number(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0.usize(range)
    }

    pub(super) fn below(&mut self, count: usize) -> usize {
        self.0.usize(..count)
    }

    pub(super) fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Each choice is as likely as its weight says.
    pub(super) fn weighted<T: Copy>(&mut self, choices: &[(usize, T)]) -> T {
        let mut roll = self.below(choices.iter().map(|(weight, _)| weight).sum());
        for &(weight, choice) in choices {
            if roll < weight {
                return choice;
            }
            roll -= weight;
        }
        unreachable!("the roll is below the sum of the weights")
    }

    /// From 1 ms to `longest`. Each order of magnitude is as likely as the next, so that races are hit as well as
    /// time-outs.
    pub(super) fn time_up_to(&mut self, longest: Duration) -> Duration {
        let mut most_millis = longest.as_millis().max(1) as usize;
        most_millis >>= self.number(0..=most_millis.ilog2() as usize);
        Duration::from_millis(self.number(most_millis.div_ceil(2)..=most_millis) as u64)
    }
}
