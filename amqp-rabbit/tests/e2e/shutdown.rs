//! Shutdown: running handlers finish, and the rest goes back.

use amqp_rabbit::{AckError, ListenerState, ShutdownError, prelude::*, test::*};

use crate::{listening::support::*, manual_ack::manual};

fn impatient(rabbit: &Rabbit) -> RabbitApp {
    app(rabbit).configure(|config| config.listener(ListenerSettings::default().shutdown_timeout(100 * MS)))
}

#[rabbit_test]
async fn the_running_handler_finishes_and_the_rest_goes_back_in_order(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    let watched = app.handle();
    send(&rabbit, 1..=5).await;
    let running = puppet.next().await;

    let shutdown = tokio::spawn(app.shutdown());
    until_depth(&rabbit, WORK, 4).await;
    assert_eq!(consumers(&rabbit, WORK).await, 0);
    assert!(!shutdown.is_finished() && !watched.health().ready);
    drop(running);
    shutdown.await??;

    assert!(puppet.so_far().is_empty());
    for number in 2..=5 {
        assert_eq!(take(&rabbit, WORK).await.body, number.to_string());
    }
    assert_eq!(depth(&rabbit, WORK).await, 0);
    Ok(())
}

#[rabbit_test(multi_thread)]
async fn under_load_each_message_is_either_handled_once_or_still_queued(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK, concurrency = 8)]
    async fn count(Payload(number): Payload<u32>, State(to): State<Tell<u32>>) {
        tokio::task::yield_now().await;
        to.tell(number);
    }

    rabbit.admin().declare(QueueBuilder::durable(WORK)).await?;
    send(&rabbit, 0..3000).await;
    let ((tell, mut seen), mut handled) = (probe::<u32>(), Vec::new());
    while handled.len() < 3000 {
        let app = start(&rabbit, count::listener().state(tell.clone())).await?;
        handled.extend(seen.take(200.min(3000 - handled.len())).await);
        app.shutdown().await?;
        handled.extend(seen.so_far());
    }
    assert_eq!(sorted(handled), Vec::from_iter(0..3000));
    assert_eq!(depth(&rabbit, WORK).await, 0);
    Ok(())
}

#[rabbit_test]
async fn at_the_deadline_handlers_are_cancelled_and_nothing_is_dead_lettered(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = loose_puppet();
    let config = rabbit.config().listener(ListenerSettings::default().shutdown_timeout(100 * MS));
    let app = RabbitApp::new(config).topology(QueueBuilder::durable(WORK).with_dead_letter_queue());
    let app = app.listener(listener.queues(WORK).concurrency(2).retry(RetryPolicy::none())).start().await?;
    send(&rabbit, 1..=3).await;
    let running = puppet.take(2).await;

    assert!(matches!(app.shutdown().await, Err(ShutdownError::Unfinished(ids)) if ids == [WORK]));
    for call in running {
        call.cancelled().await;
    }
    until_depth(&rabbit, WORK, 3).await;
    assert_eq!(depth(&rabbit, PARKED).await, 0);
    Ok(())
}

#[rabbit_test]
async fn a_message_between_two_attempts_goes_back_at_once(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.retry(RetryPolicy::attempts(2).backoff(HOUR, 1.0, HOUR))).await?;
    send(&rabbit, [1]).await;
    puppet.fail(1).await;

    soon(app.shutdown()).await?;
    until_depth(&rabbit, WORK, 1).await;
    Ok(())
}

#[rabbit_test]
async fn a_last_failure_during_the_shutdown_is_still_parked(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    send(&rabbit, [1]).await;
    let running = puppet.next().await;

    let shutdown = tokio::spawn(app.shutdown());
    until(async || consumers(&rabbit, WORK).await == 0).await;
    running.fail(HandlerError::fatal("no"));
    shutdown.await??;
    assert_eq!((depth(&rabbit, WORK).await, depth(&rabbit, PARKED).await), (0, 1));
    Ok(())
}

#[rabbit_test]
async fn a_token_in_another_task_gets_a_moment_and_is_then_revoked(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut tokens) = manual();
    let app = app(&rabbit).listener(listener).start().await?;
    let watched = app.handle();
    send(&rabbit, [1, 2]).await;
    let (prompt, late) = (tokens.next().await.2, tokens.next().await.2);

    let shutdown = tokio::spawn(app.shutdown());
    until_state(&watched, ListenerState::Stopped).await;
    prompt.ack().await?;
    soon(shutdown).await??;
    assert_eq!(late.ack().await, Err(AckError::Stale));
    assert_eq!(take(&rabbit, WORK).await.body, "2");
    assert_eq!(depth(&rabbit, WORK).await, 0);
    Ok(())
}

#[rabbit_test]
async fn a_blocking_handler_past_the_deadline_does_not_hold_the_shutdown(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK)]
    fn stall(State(to): State<Tell<std::sync::mpsc::Sender<()>>>) {
        let (release, released) = std::sync::mpsc::channel();
        to.tell(release);
        let _ = released.recv();
    }

    let (tell, mut running) = probe::<std::sync::mpsc::Sender<()>>();
    let app = impatient(&rabbit).state(tell).listener(stall::listener()).start().await?;
    send(&rabbit, [1]).await;
    let _release = running.next().await;

    soon(app.shutdown()).await.unwrap_err();
    until_depth(&rabbit, WORK, 1).await;
    Ok(())
}

#[rabbit_test]
async fn a_memory_alarm_does_not_hold_the_shutdown_or_the_acks(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = impatient(&rabbit).listener(listener).start().await?;
    send(&rabbit, [1, 2]).await;
    broker.set_alarm(true).await;

    let blocked = app.template().convert_and_send("", WORK, &3).enqueue().await;
    until(async || app.health().connections.iter().any(|connection| connection.blocked)).await;
    puppet.pass(1).await;
    soon(broker.wait_for_queue(WORK, |queue| queue.counters.acked == 1)).await?;
    puppet.next().await.fail(HandlerError::fatal("its copy is blocked too"));

    soon(app.shutdown()).await.unwrap_err();
    soon(blocked).await.unwrap_err();
    soon(broker.wait_for_queue(WORK, |queue| queue.ready >= 1 && queue.counters.acked == 1)).await?;
    Ok(())
}

#[rabbit_test]
async fn a_broker_that_is_mute_or_down_does_not_hold_the_shutdown(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    let start = async || impatient(&rabbit).configure(|it| it.rpc_timeout(HOUR)).listener(puppet().0).start().await;

    let app = start().await?;
    broker.mute_connections().await;
    soon(app.shutdown()).await?;

    for stage in [Stage::ChannelClose, Stage::Close] {
        broker.unmute_connections().await;
        let app = start().await?;
        broker.mute_at(stage).await;
        soon(app.shutdown()).await?;
    }

    broker.unmute_connections().await;
    let app = self::start(&rabbit, puppet().0).await?;
    broker.refuse_connections().await;
    broker.drop_connections().await;
    until_state(&app, ListenerState::Recovering).await;
    Ok(soon(app.shutdown()).await?)
}

#[rabbit_test]
async fn nothing_is_left_running_after_a_shutdown_or_a_drop(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let before = tasks();
    for shuts_down in [true, false] {
        let (listener, mut puppet) = puppet();
        let app = start(&rabbit, listener.concurrency(4)).await?;
        app.template().convert_and_send("", WORK, &1).await?;
        let running = puppet.next().await;
        let shutdown = shuts_down.then_some(app).map(|app| tokio::spawn(app.shutdown()));
        drop((running, shutdown));

        soon(broker.wait_until(|| async { broker.connections().await.is_empty() })).await?;
        until(async || tasks() <= before).await;
        assert_eq!(broker.queue(WORK).await.unwrap().ready, 0);
    }
    Ok(())
}

#[cfg(unix)]
mod sigterm {
    use std::{
        io::{BufRead, BufReader},
        process::{Command, Stdio},
    };

    use super::*;

    const SERVICE_URL: &str = "SIGTERM_TEST_SERVICE_URL";

    /// Goes on only when the shutdown has cancelled its consumer.
    #[rabbit_listener(queues = WORK)]
    async fn ship(Payload(order): Payload<u32>, template: RabbitTemplate) -> anyhow::Result<()> {
        println!("handling");
        while template.admin().queue_info(WORK).await?.is_some_and(|queue| queue.consumers > 0) {
            tokio::time::sleep(5 * MS).await;
        }
        Ok(template.convert_and_send("", "shipped", &order).await?)
    }

    async fn service(url: String) -> anyhow::Result<()> {
        let app = RabbitApp::new(RabbitConfig::from_url(&url)?).topology(QueueBuilder::durable(WORK));
        let app = app.listener(ship::listener()).start().await?;
        Ok(app.run_until_signal().await?)
    }

    #[rabbit_test]
    async fn a_handler_that_publishes_finishes_and_nothing_is_redelivered(rabbit: Rabbit) -> anyhow::Result<()> {
        if let Ok(url) = std::env::var(SERVICE_URL) {
            return service(url).await;
        }
        rabbit.admin().declare([WORK, "shipped"].map(QueueBuilder::durable)).await?;
        send(&rabbit, [1, 2]).await;

        let mut command = test_command(module_path!(), "a_handler_that_publishes_finishes_and_nothing_is_redelivered");
        let mut child =
            command.env(SERVICE_URL, rabbit.url()).env_remove("AMQP_TEST_URL").stdout(Stdio::piped()).spawn()?;
        let ended = tokio::task::spawn_blocking(move || {
            let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
            assert!(lines.any(|line| line.ends_with("handling")));
            Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status()?;
            lines.for_each(drop);
            child.wait()
        });
        assert!(ended.await??.success());

        assert_eq!([take(&rabbit, "shipped").await.body, take(&rabbit, WORK).await.body], ["1", "2"]);
        assert_eq!([depth(&rabbit, "shipped").await, depth(&rabbit, WORK).await], [0, 0]);
        Ok(())
    }
}
