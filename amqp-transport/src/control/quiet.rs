//! lapin logs several errors for each failed attempt, each lost connection and each closed channel. The framework
//! reports those once, with what happens next, so lapin's lines are kept only for someone who asks for `lapin=debug`.

use std::cell::RefCell;

use tracing::{Dispatch, Level, dispatcher::DefaultGuard, enabled};

/// Ask on a thread that is not silenced.
pub(super) fn would_be_noise() -> bool {
    enabled!(target: "lapin", Level::ERROR) && !enabled!(target: "lapin", Level::DEBUG)
}

/// For the threads that run only lapin and this crate.
pub(super) fn set_for_this_thread(silent: bool) {
    thread_local!(static SILENCE: RefCell<Option<DefaultGuard>> = const { RefCell::new(None) });
    // A guard restores the state from before it, so the old one has to go first.
    SILENCE.set(None);
    if silent {
        SILENCE.set(Some(tracing::dispatcher::set_default(&Dispatch::none())));
    }
}
