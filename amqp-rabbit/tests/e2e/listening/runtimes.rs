//! Blocking handlers, and listeners on a runtime of the user's.

use std::sync::{Arc, Barrier};

use amqp_rabbit::{prelude::*, test::*};

use super::support::*;

#[rabbit_test]
async fn blocking_handlers_do_not_hold_the_async_workers(rabbit: Rabbit) -> anyhow::Result<()> {
    const HANDLERS: u32 = 64;

    #[rabbit_listener(queues = WORK, concurrency = HANDLERS)]
    fn meet(Payload(number): Payload<u32>, State(all): State<Arc<Barrier>>, State(done): State<Tell<u32>>) {
        all.wait();
        done.tell(number);
    }

    let (done, mut seen) = probe::<u32>();
    let app = app(&rabbit).state(Arc::new(Barrier::new(HANDLERS as usize))).state(done);
    let app = app.listener(meet::listener()).start().await?;
    send(&rabbit, 0..HANDLERS).await;

    assert_eq!(sorted(seen.take(HANDLERS as usize).await), Vec::from_iter(0..HANDLERS));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_blocking_handler_can_fail_panic_and_reply(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK)]
    fn third_time_lucky(info: DeliveryInfo) -> anyhow::Result<u32> {
        assert!(info.attempt > 1);
        anyhow::ensure!(info.attempt > 2);
        Ok(info.attempt)
    }

    let app = app(&rabbit).retry(quick(3)).listener(third_time_lucky::listener()).start().await?;
    assert_eq!(rabbit.template().convert_send_and_receive::<u32>("", WORK, "go").timeout(HOUR).await?, 3);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_listener_runs_on_the_runtime_that_it_is_given(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK)]
    async fn name_the_thread() -> String {
        std::thread::current().name().unwrap_or_default().to_owned()
    }

    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(1).thread_name("reports").enable_time().build()?;
    let ran = async {
        let app = app(&rabbit).listener(name_the_thread::listener().runtime(runtime.handle().clone())).start().await?;
        let thread: String = rabbit.template().convert_send_and_receive("", WORK, "where?").timeout(HOUR).await?;
        finish(&rabbit, app).await.map(|()| thread)
    };
    let thread = ran.await;
    runtime.shutdown_background();
    assert_eq!(thread?, "reports");
    Ok(())
}

#[rabbit_test]
async fn a_listener_whose_runtime_is_gone_is_not_ready(rabbit: Rabbit) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_time().build()?;
    let app = start(&rabbit, puppet().0.runtime(runtime.handle().clone())).await;
    runtime.shutdown_background();
    until_unhealthy(&*app?, "runtime").await;
    Ok(())
}

#[rabbit_test]
async fn an_app_that_outlives_its_runtime_holds_no_messages(rabbit: Rabbit) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let (listener, mut puppet) = puppet();
    // With heartbeats, the broker would give up on the connection by itself.
    let app = RabbitApp::new(rabbit.config().heartbeat(Duration::ZERO)).listener(listener);
    let _app = runtime.spawn(app.start()).await??;
    send(&rabbit, 0..3).await;
    let _running = puppet.next().await;
    runtime.shutdown_background();
    until_depth(&rabbit, WORK, 3).await;
    Ok(())
}

#[rabbit_test]
async fn a_listener_comes_back_while_the_blocking_pool_is_full(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).max_blocking_threads(1).enable_all().build()?;
    let (listener, mut puppet) = puppet();
    let _app = runtime.spawn(RabbitApp::new(rabbit.config()).listener(listener).start()).await??;
    let (_release, released) = std::sync::mpsc::channel::<()>();
    runtime.spawn_blocking(move || released.recv());
    send(&rabbit, [7]).await;
    let interrupted = puppet.next().await;
    broker.drop_connections().await;
    drop(interrupted);
    assert!(puppet.next().await.info.redelivered);
    runtime.shutdown_background();
    Ok(())
}
