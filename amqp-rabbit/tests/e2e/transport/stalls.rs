//! Handlers that block every worker of their runtime.

use std::sync::{Arc, RwLock};

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;
use tokio::runtime::Builder;

use crate::rig::*;

const WORKERS: u16 = 2;
const MESSAGES: usize = 100;

#[rabbit_test]
async fn a_connection_outlives_workers_that_are_blocked_for_five_heartbeats(rabbit: Rabbit) -> Result<()> {
    block_every_worker(&rabbit, rabbit.config().heartbeat(Duration::from_secs(1)), Duration::from_secs(5)).await
}

#[rabbit_test(timeout = Duration::from_secs(120))]
#[ignore = "takes a minute; .ci/run runs it on RabbitMQ"]
async fn with_default_settings_it_outlives_workers_that_are_blocked_for_a_minute(rabbit: Rabbit) -> Result<()> {
    block_every_worker(&rabbit, rabbit.config(), Duration::from_secs(60)).await
}

async fn block_every_worker(rabbit: &Rabbit, config: RabbitConfig, stall: Duration) -> Result<()> {
    let template = connect(rabbit.config(), &["work"]).await?;
    // Handlers wait for a read lock while another thread holds the write lock.
    let gate = Arc::new(RwLock::new(()));
    let (open_gate, opened) = std::sync::mpsc::channel::<()>();
    let (tell_shut, mut shut) = probe();
    let held = gate.clone();
    std::thread::spawn(move || {
        let _shut = held.write();
        tell_shut.tell(());
        let _ = opened.recv();
    });
    shut.next().await;

    let (tell, mut started) = probe();
    let handler = move |info: DeliveryInfo| {
        tell.tell(info.redelivered);
        drop(gate.read());
        std::future::ready(())
    };
    let listener = Listener::named("work", handler).queues("work").concurrency(WORKERS);
    let runtime = Builder::new_multi_thread().worker_threads(WORKERS.into()).enable_all().build()?;
    let app = runtime.spawn(RabbitApp::new(config).listener(listener).start()).await??;
    let mut events = app.template().events();

    // One at a time, so that each handler starts on a worker that is still free.
    for _ in 0..WORKERS {
        template.convert_and_send("", "work", &0).await?;
        started.next().await;
    }
    // More than the sockets hold, so the broker would find that nobody reads.
    let backlog = (0..MESSAGES).map(|_| template.send("", "work", Message::new(vec![0; 100_000])));
    assert!(template.send_all(backlog).await.iter().all(Result::is_ok));
    let other_task = runtime.spawn(async {});
    tokio::time::sleep(stall).await;
    assert!(!other_task.is_finished(), "the runtime was not stalled");
    drop(open_gate);

    assert_eq!(started.take(MESSAGES).await, [false; MESSAGES]);
    app.template().convert_and_send("", "nobody", &1).allow_unroutable().await?;
    assert_eq!(cancel_after(1, events.recv()).await, None);
    app.shutdown().await?;
    runtime.shutdown_background();
    assert_eq!(depth(&template, "work").await, 0);
    Ok(())
}
