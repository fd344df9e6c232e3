//! When to wake lapin's thread for what has been published.
//!
//! That thread frees what callers allocate, so while both run they queue for the allocator's lock. A lone send is
//! written at once. During a flood, callers first get the turns in which to finish.

use std::task::Context;

use futures::{FutureExt, future::BoxFuture};

/// This many sends between two turns of the publisher are a flood.
const FLOOD: usize = 32;
/// tokio may give the publisher its next turn before the callers theirs, so one quiet turn proves nothing.
const QUIET_TURNS: u8 = 2;
/// Even in a flood, no more than this many sends wait to be written.
pub(super) const MOST_UNWRITTEN: u64 = 512;

#[derive(Default)]
pub(super) struct Gathering {
    turns_left: u8,
    next_turn: Option<BoxFuture<'static, ()>>,
}

impl Gathering {
    /// Whether to leave the write to a later turn, which is then arranged. `arrived` sends came in this one.
    pub(super) fn goes_on(&mut self, arrived: usize, cx: &mut Context<'_>) -> bool {
        self.turns_left = if arrived >= FLOOD { QUIET_TURNS } else { self.turns_left.saturating_sub(1) };
        // Unlike a plain wake-up, this lets other tasks go first, and leaves idle workers asleep.
        self.next_turn = (self.turns_left > 0).then(|| tokio::task::yield_now().boxed());
        self.next_turn.as_mut().is_some_and(|turn| turn.poll_unpin(cx).is_pending())
    }
}
