//! Stops, pauses and requeues.

use std::collections::BTreeSet;

use amqp_rabbit::ListenerState;

use super::*;

/// Lets calls succeed until each of `0..count` has.
async fn pass_all(puppet: &mut Puppet, mut handled: BTreeSet<u32>, count: u32) {
    while handled.len() < count as usize {
        assert!(handled.insert(puppet.next().await.number), "a message was handled twice");
    }
}

#[rabbit_test]
async fn restarts_with_a_wide_prefetch_lose_nothing(rabbit: Rabbit) -> anyhow::Result<()> {
    declare_elsewhere(&rabbit).await;
    send(&rabbit, 0..100).await;
    let mut handled = BTreeSet::new();
    for restart in 0..8 {
        let (listener, mut puppet) = loose_puppet();
        let app = start(&rabbit, listener.queues(WORK).prefetch(250)).await?;
        let running = puppet.next().await;
        // Only the first takes all. The others see that messages have been returned, and take one.
        until_depth(&rabbit, WORK, if restart == 0 { 0 } else { 99 - restart }).await;
        assert!(handled.insert(running.number));
        handle(&app).pause().await;
        drop(running);
        app.shutdown().await?;
    }

    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.queues(WORK)).await?;
    pass_all(&mut puppet, handled, 100).await;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_job_that_every_shutdown_interrupts_is_never_parked_and_looks_as_it_was_sent(
    rabbit: Rabbit,
) -> anyhow::Result<()> {
    let jobs = ExchangeBuilder::direct("jobs").build();
    let topology = Topology::new().with([&jobs]).with([strict_queue()]);
    rabbit.admin().declare(topology.with([BindingBuilder::bind(WORK).to(&jobs).with("long")])).await?;
    rabbit.template().convert_and_send("jobs", "long", &7).message_id("job-7").await?;

    let mut config = rabbit.config();
    config.listener.shutdown_timeout = Some(MS);
    for _ in 0..9 {
        let (listener, mut puppet) = loose_puppet();
        let app = RabbitApp::new(config.clone()).listener(listener.queues(WORK)).start().await?;
        let call = puppet.next().await;
        assert_eq!((call.info.exchange.as_str(), call.info.routing_key.as_str()), ("jobs", "long"));
        assert_eq!((call.message.properties.message_id.as_deref(), call.info.attempt), (Some("job-7"), 1));
        app.shutdown().await.expect_err("the handler is still running");
    }
    assert_eq!(depth(&rabbit, PARKED).await, 0);
    Ok(())
}

#[rabbit_test]
async fn pausing_at_any_moment_of_a_resume_loses_nothing_and_leaves_no_consumer(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    declare_elsewhere(&rabbit).await;
    send(&rabbit, 0..40).await;
    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.queues(WORK).prefetch(20)).await?;
    let running = puppet.next().await;
    handle(&app).pause().await;
    let mut handled = BTreeSet::from([running.number]);
    drop(running);

    broker.set_link(amqp_broker::Link::default().round_trip(4 * MS)).await;
    for wait in 0..12 {
        let _ = tokio::time::timeout(2 * wait * MS, handle(&app).resume()).await;
        handle(&app).pause().await;
        handled.extend(puppet.so_far().iter().map(|call| call.number));
    }
    handle(&app).resume().await?;
    pass_all(&mut puppet, handled, 40).await;
    soon(app.idle()).await;
    // A change of prefetch has two consumers for a moment. One that was left behind would stay.
    until(async || consumers(&rabbit, WORK).await == 1).await;
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn requeueing_loses_nothing_and_slows_down(rabbit: Rabbit) -> anyhow::Result<()> {
    declare_elsewhere(&rabbit).await;
    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.queues(WORK)).await?;
    send(&rabbit, [1]).await;

    let began = std::time::Instant::now();
    for _ in 0..5 {
        puppet.next().await.fail(HandlerError::requeue());
    }
    assert_eq!(puppet.pass(1).await, [1]);
    assert!(began.elapsed() >= 1000 * MS, "it is a hot loop");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn with_no_right_to_renew_it_a_requeued_message_runs_again_where_it_is(rabbit: Rabbit) -> anyhow::Result<()> {
    declare_elsewhere(&rabbit).await;
    let reader = rabbit.user("reader", Permissions::none().read("^work$")).await;
    let (listener, mut puppet) = loose_puppet();
    let app = reader.app().listener(listener.queues(WORK)).start().await?;
    send(&rabbit, [1]).await;

    for _ in 0..4 {
        puppet.next().await.fail(HandlerError::requeue());
    }
    assert_eq!(puppet.pass(1).await, [1]);
    soon(app.idle()).await;
    Ok(())
}

#[rabbit_test]
async fn lost_connections_get_no_message_dropped_or_parked(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.declare_queue(strict_queue())).await?;
    send(&rabbit, [1]).await;

    for _ in 0..9 {
        let _interrupted = puppet.next().await;
        let mut events = app.events();
        broker.drop_connections().await;
        until_event(&mut events, |event| matches!(event, Event::Interrupted { .. })).await;
    }
    assert_eq!(puppet.pass(1).await, [1]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn with_no_right_to_renew_it_takes_one_message_at_a_time_and_says_so(rabbit: Rabbit) -> anyhow::Result<()> {
    declare_elsewhere(&rabbit).await;
    send(&rabbit, 0..10).await;
    let reader = rabbit.user("reader", Permissions::none().read("^work$")).await;
    let mut config = reader.config();
    config.listener.shutdown_timeout = Some(MS);
    let (listener, mut puppet) = loose_puppet();
    let app = RabbitApp::new(config).listener(listener.queues(WORK)).start().await?;
    for _ in 0..2 {
        let _interrupted = puppet.next().await;
        handle(&app).stop().await.expect_err("the handler is still running");
        handle(&app).start().await?;
    }

    let first = puppet.next().await;
    until_state(&app, ListenerState::Throttled).await;
    handle(&app).set_concurrency(4);
    assert_eq!(depth(&rabbit, WORK).await, 9);
    assert_holds(handle(&app).health().reason.unwrap(), "amq.default");
    assert!(puppet.so_far().is_empty());
    let handled = BTreeSet::from([first.number]);
    drop(first);
    pass_all(&mut puppet, handled, 10).await;
    assert_eq!(handle(&app).health().state, ListenerState::Consuming);
    soon(app.idle()).await;
    Ok(())
}

#[rabbit_test]
async fn many_single_acks_before_a_stop_all_count(rabbit: Rabbit) -> anyhow::Result<()> {
    declare_elsewhere(&rabbit).await;
    send(&rabbit, 0..200).await;
    let mut config = rabbit.config();
    config.listener.shutdown_timeout = Some(500 * MS);
    let (listener, mut puppet) = loose_puppet();
    let listener = listener.queues(WORK).concurrency(200).ordered_by(|Payload(number): Payload<u32>| number);
    let app = RabbitApp::new(config).listener(listener).start().await?;

    // The first stays open, so that no multiple ack can cover the rest.
    let (stuck, rest): (Vec<_>, Vec<_>) = puppet.take(200).await.into_iter().partition(|call| call.number == 0);
    let listener = handle(&app);
    let let_go = async {
        until_state(&app, ListenerState::Stopped).await;
        drop(rest);
    };
    let (stopped, ()) = tokio::join!(listener.stop(), let_go);
    stopped.expect_err("one handler is still running");
    drop(stuck);

    assert_eq!(take(&rabbit, WORK).await.body, "0");
    assert_eq!(rabbit.template().receive(WORK).await?, None);
    Ok(())
}

#[rabbit_test]
async fn exclusive_fails_the_start_and_names_the_alternative(rabbit: Rabbit) -> anyhow::Result<()> {
    declare_elsewhere(&rabbit).await;
    let error = start_error(rabbit.app().listener(loose_puppet().0.queues(WORK).exclusive(true))).await;
    assert_holds(error, "single_active_consumer()");
    Ok(())
}

#[rabbit_test]
async fn restarts_back_to_back_return_no_message_unseen(rabbit: Rabbit) -> anyhow::Result<()> {
    declare_elsewhere(&rabbit).await;
    send(&rabbit, 0..30).await;
    let mut handled = BTreeSet::new();
    for restart in 0..20 {
        let (listener, mut puppet) = loose_puppet();
        // The first leaves all of them returned once.
        let listener = listener.queues(WORK).prefetch(if restart == 0 { 30 } else { 1 });
        let app = start(&rabbit, listener).await?;
        until(async || restart > 0 || depth(&rabbit, WORK).await == 0).await;
        let passing = async {
            while let Some(call) = puppet.0.recv().await {
                handled.insert(call.number);
            }
        };
        let (stopped, ()) = tokio::join!(app.shutdown(), soon(passing));
        stopped?;
    }

    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.queues(WORK)).await?;
    pass_all(&mut puppet, handled, 30).await;
    finish(&rabbit, app).await
}
