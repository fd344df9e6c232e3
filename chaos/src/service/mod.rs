//! The app under test, written as a user would write it. Only its retry and breaker pauses are not the defaults.

mod handlers;
mod sender;

use std::{alloc::System, sync::Arc};

use amqp_rabbit::{ListenerState, prelude::*};
use anyhow::Result;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tokio::sync::watch;
use tracing_subscriber::filter::LevelFilter;

use crate::{
    protocol::{Note, Order, Status},
    script::Script,
};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

pub(crate) async fn run(script: Script) -> Result<()> {
    if let Ok(level) = std::env::var("CHAOS_LOG") {
        tracing_subscriber::fmt().with_max_level(level.parse::<LevelFilter>()?).with_writer(std::io::stderr).init();
    }
    std::panic::set_hook(Box::new(|panic| {
        if !panic.payload().is::<handlers::ScriptedPanic>() {
            Note::Surprise(panic.to_string()).tell();
        }
    }));
    let script = Arc::new(script);
    let app = RabbitApp::new(script.app_config())
        .topology(script.topology())
        .state(script.clone())
        .listeners(handlers::listeners(&script))
        .start()
        .await?;

    let (release, released) = watch::channel(0);
    let (handle, runtime) = (app.handle(), tokio::runtime::Handle::current());
    std::thread::spawn(move || {
        for order in std::io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            match order {
                Order::SendUpTo(number) => drop(release.send_replace(number)),
                Order::TellStatus => Note::Status(status(&handle, &runtime)).tell(),
            }
        }
    });
    sender::send(&script, app.template(), released).await;
    Ok(app.shutdown().await?)
}

fn status(app: &AppHandle, runtime: &tokio::runtime::Handle) -> Status {
    let listeners = app.health().listeners;
    let in_flight = listeners.iter().map(|listener| listener.in_flight).sum();
    let is_subscribed = |state| matches!(state, ListenerState::Consuming | ListenerState::Throttled);
    let unsubscribed = listeners.into_iter().filter(|it| !is_subscribed(it.state)).flat_map(|it| it.queues).collect();
    let allocations = ALLOCATOR.stats();
    let heap = allocations.bytes_allocated.saturating_sub(allocations.bytes_deallocated) as u64;
    Status {
        unsubscribed,
        in_flight,
        working: handlers::working(),
        heap,
        tasks: runtime.metrics().num_alive_tasks() as u64,
    }
}
