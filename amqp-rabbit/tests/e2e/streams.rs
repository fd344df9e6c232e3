//! Listeners on streams.

use std::time::SystemTime;

use amqp_rabbit::{StreamOffset, prelude::*, test::*};

use crate::listening::support::*;

async fn empty_stream(rabbit: &Rabbit) {
    rabbit.admin().declare(QueueBuilder::durable(WORK).stream()).await.unwrap();
}

/// Fills the stream with the numbers 0 to 4, each at its own offset.
async fn stream_of_five(rabbit: &Rabbit) {
    empty_stream(rabbit).await;
    for number in 0..5 {
        send(rabbit, [number]).await;
    }
}

async fn read_from(rabbit: &Rabbit, offset: impl Into<StreamOffset>) -> anyhow::Result<(RunningApp, Puppet)> {
    let (listener, puppet) = loose_puppet();
    Ok((start(rabbit, listener.queues(WORK).stream_offset(offset).prefetch(2).retry(quick(2))).await?, puppet))
}

#[rabbit_test]
async fn a_listener_starts_at_its_offset(rabbit: Rabbit) -> anyhow::Result<()> {
    stream_of_five(&rabbit).await;
    let offsets: [(StreamOffset, _); 5] = [
        ("first".into(), 0),
        (3.into(), 3),
        ("last".into(), 4),
        ("1h".into(), 0),
        ((SystemTime::now() - HOUR).into(), 0),
    ];
    for (offset, first) in offsets {
        let (_app, mut puppet) = read_from(&rabbit, offset).await?;
        assert_eq!(puppet.pass(5 - first as usize).await, Vec::from_iter(first..5));
    }
    let (_app, mut puppet) = read_from(&rabbit, "next").await?;
    send(&rabbit, [5]).await;
    assert_eq!(puppet.pass(1).await, [5]);
    Ok(())
}

#[rabbit_test]
async fn after_a_pause_or_a_stop_it_goes_on_where_it_was(rabbit: Rabbit) -> anyhow::Result<()> {
    stream_of_five(&rabbit).await;
    let (app, mut puppet) = read_from(&rabbit, "first").await?;
    for (number, stops) in [(0, false), (1, true), (2, false)] {
        let running = puppet.next().await;
        assert_eq!(running.number, number);
        handle(&app).pause().await;
        drop(running);
        if stops {
            handle(&app).stop().await?;
        }
        handle(&app).start().await?;
    }
    assert_eq!(puppet.pass(2).await, [3, 4]);
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn a_failed_message_is_parked_and_the_stream_goes_on(rabbit: Rabbit) -> anyhow::Result<()> {
    stream_of_five(&rabbit).await;
    let (app, mut puppet) = read_from(&rabbit, "first").await?;
    assert_eq!(puppet.fail(2).await, [(0, 1), (0, 2)]);
    assert_eq!(puppet.pass(4).await, [1, 2, 3, 4]);
    assert_eq!(take(&rabbit, PARKED).await.body, "0");
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn a_requeued_message_comes_again(rabbit: Rabbit) -> anyhow::Result<()> {
    stream_of_five(&rabbit).await;
    let (app, mut puppet) = read_from(&rabbit, 4).await?;
    puppet.next().await.fail(HandlerError::requeue());
    assert_eq!(puppet.pass(1).await, [4]);
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn a_gap_before_the_first_message_skips_nothing(rabbit: Rabbit) -> anyhow::Result<()> {
    empty_stream(&rabbit).await;
    let (app, mut puppet) = read_from(&rabbit, "next").await?;
    handle(&app).stop().await?;
    send(&rabbit, [7]).await;
    handle(&app).start().await?;
    assert_eq!(puppet.pass(1).await, [7]);
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn idle_waits_until_a_stream_is_read_to_its_end(rabbit: Rabbit) -> anyhow::Result<()> {
    empty_stream(&rabbit).await;
    send(&rabbit, 0..200).await;
    let (record, mut seen) = Seen::new();
    let listener = Listener::new(move |Payload(number): Payload<u32>| record(number));
    rabbit.start(rabbit.app().listener(listener.queues(WORK).stream_offset("first").prefetch(2))).await?;
    rabbit.idle().await;
    assert_eq!(seen.so_far().len(), 200);

    for number in 200..250 {
        send(&rabbit, [number]).await;
        rabbit.idle().await;
        assert_eq!(seen.so_far(), [number]);
    }
    Ok(())
}

#[rabbit_test]
async fn idle_knows_a_stream_that_was_declared_elsewhere(rabbit: Rabbit) -> anyhow::Result<()> {
    stream_of_five(&rabbit).await;
    let forward = async |Payload(number): Payload<u32>, template: RabbitTemplate| {
        template.convert_and_send("", "copies", &number).await
    };
    let app = rabbit.app().topology(QueueBuilder::durable("copies")).listener(Listener::new(forward).queues(WORK));
    rabbit.start(app).await?;
    rabbit.expect_nothing("copies").await;

    send(&rabbit, [5]).await;
    rabbit.idle().await;
    assert_eq!(rabbit.template().receive_and_convert::<u32>("copies").await?, Some(5));
    Ok(())
}

#[rabbit_test]
async fn a_pause_skips_nothing_of_a_stream_that_another_service_declared(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK).stream()).await?;
    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.queues(WORK)).await?;
    send(&rabbit, 0..3).await;
    assert_eq!(puppet.pass(3).await, [0, 1, 2]);

    handle(&app).pause().await;
    send(&rabbit, 3..100).await;
    handle(&app).resume().await?;
    assert_eq!(puppet.pass(97).await, Vec::from_iter(3..100));
    Ok(())
}
