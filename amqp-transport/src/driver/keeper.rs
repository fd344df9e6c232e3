//! The one private thread of the process. It keeps connections alive whatever the application's runtime does.
//!
//! It runs lapin's tasks, the heartbeat among them, and it looks after each connection a few times for each heartbeat.
//! No message passes through it while the application's runtime works, and no code of the user's runs on it.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

use super::{Driver, State};

/// How soon the keeper comes back to a connection whose bytes it is moving.
const BUSY_TICK: Duration = Duration::from_millis(2);
/// How many reads one visit may make, so that one connection cannot hold up the others.
const READS_AT_ONCE: usize = 16;

/// Starts the thread at its first use. It lives as long as the process.
pub(crate) fn runtime() -> io::Result<Handle> {
    static RUNTIME: Mutex<Option<Runtime>> = Mutex::new(None);
    let mut runtime = RUNTIME.lock();
    if let Some(runtime) = &*runtime {
        return Ok(runtime.handle().clone());
    }
    let started = Builder::new_multi_thread().worker_threads(1).thread_name("amqp-keeper").enable_time().build()?;
    Ok(runtime.insert(started).handle().clone())
}

/// Looks after a connection until it ends. For a real socket it has to run on [`runtime`].
pub(crate) async fn keep(driver: Arc<Driver>) {
    let visit_for_ever = async {
        loop {
            let next_visit = driver.with(visit);
            tokio::time::sleep_until(next_visit.into()).await;
        }
    };
    tokio::select! {
        _ = driver.ended() => {}
        () = visit_for_ever => {}
    }
}

/// Returns the time of the next visit.
fn visit(state: &mut State) -> Instant {
    // A task that has not run is either idle or stalled. A read tells which, and costs nothing much if it is idle.
    let may_be_stalled = !std::mem::take(&mut state.task_has_run);
    let mut has_moved = false;
    let needs_read = may_be_stalled || state.machine.is_peer_overdue(state.now());
    if needs_read && !state.is_simulated {
        for _ in 0..READS_AT_ONCE {
            if !state.step_without_runtime() {
                break;
            }
            has_moved = true;
        }
    }
    let now = state.now();
    state.machine.tick(now);
    if has_moved { now + BUSY_TICK } else { state.machine.next_tick(now) }
}
