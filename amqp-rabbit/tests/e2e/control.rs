//! Starting, stopping, pausing and adding listeners while the app runs.

use amqp_rabbit::{ListenerState, ShutdownError, prelude::*, test::*};

use crate::{listening::support::*, manual_ack::manual};

/// A call that wrongly waits for the broker then fails the test.
async fn start_patient(rabbit: &Rabbit, listener: Listener) -> anyhow::Result<RunningApp> {
    Ok(app(rabbit).configure(|config| config.rpc_timeout(HOUR)).listener(listener).start().await?)
}

#[rabbit_test]
async fn a_listener_waits_to_be_started_and_can_be_restarted(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.auto_startup(false)).await?;
    let listener = app.listener(WORK).unwrap();

    for number in 0..3 {
        send(&rabbit, [number]).await;
        assert_eq!((listener.health().state, consumers(&rabbit, WORK).await), (ListenerState::Stopped, 0));
        assert!(app.health().ready);
        tokio::try_join!(listener.start(), listener.start())?;
        assert_eq!((listener.health().state, consumers(&rabbit, WORK).await), (ListenerState::Consuming, 1));
        assert_eq!(puppet.pass(1).await, [number]);
        tokio::try_join!(listener.stop(), listener.stop())?;
    }
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_stop_that_runs_out_of_time_leaves_a_listener_that_can_start(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let config = rabbit.config().listener(ListenerSettings::default().shutdown_timeout(20 * MS));
    let app = RabbitApp::new(config).listener(listener.ordered_by(|text: String| text)).start().await?;
    send(&rabbit, [1]).await;
    let hung = puppet.next().await;

    assert!(matches!(handle(&app).stop().await, Err(ShutdownError::Unfinished(_))));
    hung.cancelled().await;
    handle(&app).start().await?;
    assert_eq!(puppet.pass(1).await, [1]);
    Ok(())
}

#[rabbit_test]
async fn a_pause_hands_back_what_waits_and_a_resume_keeps_the_order(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start_patient(&rabbit, listener).await?;
    send(&rabbit, 1..=5).await;
    let running = puppet.next().await;

    soon(handle(&app).pause()).await;
    until_depth(&rabbit, WORK, 4).await;
    drop(running);
    soon(app.idle()).await;
    assert_eq!((handle(&app).health().state, app.health().ready), (ListenerState::Paused, true));
    assert!(puppet.so_far().is_empty());

    soon(handle(&app).resume()).await?;
    assert_eq!(puppet.pass(4).await, [2, 3, 4, 5]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_resume_does_not_wait_for_a_handler_from_before_the_pause(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start_patient(&rabbit, listener.concurrency(2)).await?;
    send(&rabbit, [1]).await;
    let running = puppet.next().await;

    soon(handle(&app).pause()).await;
    soon(handle(&app).resume()).await?;
    send(&rabbit, [2]).await;
    assert_eq!(puppet.pass(1).await, [2]);
    drop(running);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn nor_for_a_token(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut tokens) = manual();
    let app = start_patient(&rabbit, listener).await?;
    send(&rabbit, [1]).await;
    let held = tokens.next().await.2;

    soon(handle(&app).pause()).await;
    soon(handle(&app).resume()).await?;
    send(&rabbit, [2]).await;
    tokens.next().await.2.ack().await?;
    held.ack().await?;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_paused_anonymous_queue_keeps_its_messages(rabbit: Rabbit) -> anyhow::Result<()> {
    let (queue, (listener, mut puppet)) = (QueueBuilder::anonymous().build(), loose_puppet());
    let app = start_patient(&rabbit, listener.declare_queue(queue.clone())).await?;

    soon(handle(&app).pause()).await;
    send_to(&rabbit, &queue.name, [1, 2]).await;
    until(async || app.admin().queue_info(&queue.name).await.unwrap().unwrap().messages < 2).await;
    assert!(puppet.so_far().is_empty());
    soon(handle(&app).resume()).await?;
    assert_eq!(puppet.pass(2).await, [1, 2]);

    handle(&app).stop().await?;
    handle(&app).start().await?;
    send_to(&rabbit, &queue.name, [3]).await;
    assert_eq!(puppet.pass(1).await, [3]);
    Ok(())
}

#[rabbit_test]
async fn a_pause_in_an_outage_returns_and_outlasts_the_reconnect(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start_patient(&rabbit, listener).await?;
    let mut events = app.events();
    broker.drop_connections().await;
    until_event(&mut events, |event| matches!(event, Event::Interrupted { .. })).await;

    soon(handle(&app).pause()).await;
    until(async || app.health().ready).await;
    send(&rabbit, [1]).await;
    assert_eq!(consumers(&rabbit, WORK).await, 0);
    soon(handle(&app).resume()).await?;
    assert_eq!(puppet.pass(1).await, [1]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn the_concurrency_can_be_raised_and_lowered(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.prefetch(1)).await?;
    send(&rabbit, 0..10).await;
    let mut running = vec![puppet.next().await];

    handle(&app).set_concurrency(4);
    running.extend(puppet.take(3).await);
    handle(&app).set_concurrency(0);
    assert_eq!(handle(&app).concurrency(), 1);

    let last = running.pop();
    let mut numbers: Vec<_> = running.into_iter().map(|call| call.number).collect();
    depth(&rabbit, WORK).await;
    assert!(puppet.so_far().is_empty());
    numbers.extend(last.map(|call| call.number));
    numbers.extend(puppet.pass(6).await);
    assert_eq!(sorted(numbers), Vec::from_iter(0..10));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_listener_can_be_added_and_removed(rabbit: Rabbit) -> anyhow::Result<()> {
    let (calls, mut puppet) = probe::<Call>();
    let app = rabbit.app().state(calls).start().await?;
    let watched = app.handle();
    app.add_listener(obeying().queues("missing")).await.unwrap_err();
    assert!(app.listeners().is_empty());

    for number in 0..2 {
        let added = app.add_listener(obeying().declare_queue(QueueBuilder::durable(WORK))).await?;
        app.add_listener(obeying().queues(WORK)).await.unwrap_err();
        send(&rabbit, [number]).await;
        assert_eq!(puppet.pass(1).await, [number]);
        added.remove().await?;
        assert_eq!((app.listeners().len(), consumers(&rabbit, WORK).await), (0, 0));
    }
    finish(&rabbit, app).await?;
    let late = soon(watched.add_listener(obeying().queues(WORK))).await;
    assert_holds(late.unwrap_err().to_string(), "shut down");
    Ok(())
}

#[rabbit_test(multi_thread)]
async fn any_sequence_of_controls_handles_each_message_once(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK, prefetch = 3)]
    async fn count(Payload(number): Payload<u32>, State(to): State<Tell<u32>>) {
        tokio::time::sleep(MS * (number % 3)).await;
        to.tell(number);
    }

    let (tell, mut seen) = probe::<u32>();
    let app = start_patient(&rabbit, count::listener().state(tell)).await?;
    let listener = handle(&app);
    send(&rabbit, 0..400).await;
    let control = async |choice| match choice {
        0 => listener.pause().await,
        1 => listener.stop().await.unwrap(),
        2 | 3 => listener.start().await.unwrap(),
        handlers => listener.set_concurrency(handlers),
    };
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..150 {
        soon(futures::future::join(control(random.u16(..7)), control(random.u16(..7)))).await;
    }
    soon(listener.start()).await?;

    assert_eq!(sorted(seen.take(400).await), Vec::from_iter(0..400));
    finish(&rabbit, app).await
}
