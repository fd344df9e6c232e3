//! The resource alarm, which blocks publishers.

use crate::engine::memory::Memory;

pub(crate) struct Alarm {
    memory: Memory,
    limit: usize,
    is_over_limit: bool,
    /// A control has raised it.
    pub(crate) is_forced: bool,
}

impl Alarm {
    pub(super) fn new(memory: Memory, limit: usize) -> Self {
        Self { memory, limit, is_over_limit: false, is_forced: false }
    }

    /// It ends a tenth below the limit, so that it does not flicker.
    #[inline]
    pub(crate) fn is_raised(&mut self) -> bool {
        let threshold = if self.is_over_limit { self.limit - self.limit / 10 } else { self.limit };
        self.is_over_limit = self.memory.bytes() > threshold;
        self.is_over_limit || self.is_forced
    }
}
