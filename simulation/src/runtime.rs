//! A runtime on which a seed decides everything, and which notices a panic or a spin in any task.

use std::{
    cell::RefCell,
    panic,
    sync::{Arc, Once},
};

use tokio::{
    runtime::{Builder, LocalRuntime},
    sync::Notify,
};

thread_local!(static PANICS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) });

/// Its clock stands while any task can run, and then jumps to the next timer. `spinning` is notified if the tasks
/// never let it come to that.
pub(crate) fn build(seed: u64, spinning: Arc<Notify>) -> LocalRuntime {
    // The client's jitter and shuffling draw on this thread's generator.
    fastrand::seed(seed);
    let mut builder = Builder::new_current_thread();
    builder.enable_time().start_paused(true);
    use_unstable_options(&mut builder, seed, spinning);
    builder.build_local(Default::default()).expect("a runtime with no I/O can be built")
}

#[cfg(tokio_unstable)]
fn use_unstable_options(builder: &mut Builder, seed: u64, spinning: Arc<Notify>) {
    use std::sync::atomic::{AtomicU32, Ordering};

    /// Many times what the busiest sound run needs.
    const MOST_POLLS: u32 = 3_000_000;

    builder.rng_seed(tokio::runtime::RngSeed::from_bytes(&seed.to_le_bytes()));
    builder.on_task_spawn(|task| crate::story::on_spawn(task.id()));
    let polls = AtomicU32::new(0);
    builder.on_before_task_poll(move |_| {
        if polls.fetch_add(1, Ordering::Relaxed) == MOST_POLLS {
            spinning.notify_one();
        }
    });
}

/// Runs are still checked, but `select!` picks at random, so a seed does not replay.
#[cfg(not(tokio_unstable))]
fn use_unstable_options(_: &mut Builder, _: u64, _: Arc<Notify>) {}

/// Also gives the panics on this thread meanwhile. tokio would swallow those of the product's tasks.
pub(crate) fn noting_panics<T>(work: impl FnOnce() -> T) -> (Option<T>, Vec<String>) {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            let noted = PANICS.with_borrow_mut(|panics| panics.as_mut().map(|panics| panics.push(panic.to_string())));
            if noted.is_none() {
                usual_hook(panic);
            }
        }));
    });
    PANICS.set(Some(Vec::new()));
    let result = panic::catch_unwind(panic::AssertUnwindSafe(work));
    (result.ok(), PANICS.take().unwrap_or_default())
}
