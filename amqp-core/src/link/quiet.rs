//! lapin logs several errors for each failed attempt, each lost connection and each closed channel. We report those
//! once, with what happens next, so its lines are kept only for someone who has turned on `lapin=debug`.

use std::cell::RefCell;

use tracing::{Dispatch, Level, dispatcher::DefaultGuard, enabled};

/// Ask on a thread that is not silenced.
pub(super) fn would_be_noise() -> bool {
    enabled!(target: "lapin", Level::ERROR) && !enabled!(target: "lapin", Level::DEBUG)
}

/// For lapin's I/O thread, which ends with its connection.
pub(super) fn silence_this_thread() {
    thread_local!(static SILENCE: RefCell<Option<DefaultGuard>> = const { RefCell::new(None) });
    SILENCE.set(Some(tracing::dispatcher::set_default(&Dispatch::none())));
}
