//! A handler that waits for a busy dependency.

use amqp_rabbit::{ListenerState, prelude::*, test::*};
use tokio::time::Instant;

use crate::listening::support::*;

const MINUTE: Duration = Duration::from_mins(1);

fn busy(wait: Duration) -> HandlerError {
    HandlerError::busy(wait, "429 Too Many Requests")
}

/// Answers the next call with a wait, and gives its number and attempt.
async fn postpone(puppet: &mut Puppet, wait: Duration) -> (u32, u32) {
    let call = puppet.next().await;
    let seen = (call.number, call.info.attempt);
    call.fail(busy(wait));
    seen
}

/// Any failure would park a message and open the breaker.
fn unforgiving(listener: Listener) -> Listener {
    listener.queues(WORK).retry(RetryPolicy::none()).breaker(CircuitBreaker::after(1).pauses(HOUR, HOUR))
}

async fn declare_quorum_queue(rabbit: &Rabbit) {
    rabbit.admin().declare(QueueBuilder::durable(WORK).quorum().delivery_limit(3)).await.unwrap();
}

/// It may park and renew messages, and has no right on the delay queues.
async fn user_with_no_delays(rabbit: &Rabbit) -> TestUser {
    rabbit.user("shop", Permissions::none().configure("^work").read("^work").write(r"^amq\.default$")).await
}

#[rabbit_test]
async fn a_short_wait_keeps_the_order_and_zero_is_no_hot_loop(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = rabbit.start(rabbit.app().listener(unforgiving(listener))).await?;
    let began = Instant::now();
    send(&rabbit, [1, 2]).await;

    for _ in 0..4 {
        assert_eq!(postpone(&mut puppet, Duration::ZERO).await, (1, 1));
    }
    assert_eq!(puppet.pass(2).await, [1, 2]);
    assert!(began.elapsed() >= 400 * MS);
    assert_eq!(handle(&app).health().state, ListenerState::Consuming);
    assert_holds(rabbit.report().await, "attempt 1: busy for 0ns: 429 Too Many Requests");
    Ok(())
}

#[rabbit_test]
async fn waits_in_the_broker_use_no_attempt_and_no_delivery_limit(rabbit: Rabbit) -> anyhow::Result<()> {
    declare_quorum_queue(&rabbit).await;
    let (listener, mut puppet) = loose_puppet();
    let app = start(&rabbit, listener.queues(WORK).retry(quick(3)).max_wait(50 * MS)).await?;
    send(&rabbit, [1]).await;

    for attempt in 1..=3 {
        for _ in 0..2 {
            assert_eq!(postpone(&mut puppet, 100 * MS).await, (1, attempt));
        }
        assert_eq!(puppet.fail(1).await, [(1, attempt)]);
    }
    assert_eq!(reason(&take(&rabbit, PARKED).await), "the database is down");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_long_wait_holds_no_slot_and_outlasts_the_consumer_time_out(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, unforgiving(listener).prefetch(1)).await?;
    send(&rabbit, [1]).await;

    for (asked, waited) in [(2 * HOUR, 2 * HOUR), (Duration::MAX, amqp_rabbit::MAX_DELAY)] {
        assert_eq!(postpone(&mut puppet, asked).await, (1, 1));
        soon(app.idle()).await;
        broker.advance(waited - MINUTE).await;
        send(&rabbit, [2]).await;
        assert_eq!(puppet.pass(1).await, [2], "it is early");
        soon(app.idle()).await;
        broker.advance(MINUTE).await;
    }
    assert_eq!(puppet.pass(1).await, [1]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn short_waits_that_keep_coming_let_other_messages_pass(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, unforgiving(listener).max_wait(250 * MS)).await?;
    send(&rabbit, [1, 2]).await;

    for _ in 0..4 {
        let call = puppet.next().await;
        if call.number == 2 {
            drop(call);
            assert_eq!(puppet.pass(1).await, [1]);
            return finish(&rabbit, app).await;
        }
        call.fail(busy(100 * MS));
    }
    anyhow::bail!("message 1 has kept its slot");
}

#[rabbit_test]
async fn a_key_keeps_its_order_for_minutes(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let listener = unforgiving(listener).concurrency(2).ordered_by(|Payload(number): Payload<u32>| number % 2);
    rabbit.start(rabbit.app().listener(listener)).await?;
    send(&rabbit, [1]).await;

    postpone(&mut puppet, 2 * MINUTE).await;
    send(&rabbit, [3, 2]).await;
    assert_eq!(puppet.pass(1).await, [2]);
    rabbit.idle().await;
    broker.advance(2 * MINUTE).await;
    assert_eq!(puppet.pass(2).await, [1, 3]);
    Ok(())
}

#[rabbit_test]
async fn with_no_right_on_the_delay_queues_it_is_neither_parked_nor_dropped(rabbit: Rabbit) -> anyhow::Result<()> {
    declare_quorum_queue(&rabbit).await;
    let (listener, mut puppet) = loose_puppet();
    let shop = user_with_no_delays(&rabbit).await;
    let app = shop.app().listener(unforgiving(listener).max_wait(50 * MS)).start().await?;
    let began = Instant::now();
    send(&rabbit, [1]).await;

    for _ in 0..6 {
        assert_eq!(postpone(&mut puppet, 100 * MS).await, (1, 1));
    }
    assert_eq!(puppet.pass(1).await, [1]);
    assert!(began.elapsed() >= 600 * MS);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn with_no_such_right_it_holds_no_slot_and_is_asked_again_in_time(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    declare_quorum_queue(&rabbit).await;
    let (listener, mut puppet) = loose_puppet();
    let shop = user_with_no_delays(&rabbit).await;
    let app = shop.start(shop.app().listener(unforgiving(listener))).await?;
    let mut events = app.events();
    send(&rabbit, [1]).await;

    for _ in 0..8 {
        assert_eq!(postpone(&mut puppet, HOUR).await, (1, 1));
        send(&rabbit, [2]).await;
        assert_eq!(puppet.pass(1).await, [2]);
        rabbit.idle().await;
        broker.advance(5 * MINUTE).await;
    }
    postpone(&mut puppet, HOUR).await;
    rabbit.idle().await;
    soon(app.shutdown()).await?;
    assert_eq!((depth(&rabbit, WORK).await, depth(&rabbit, PARKED).await), (1, 0));
    let first = until_event(&mut events, |it| matches!(it, Event::Interrupted { .. } | Event::Stopped { .. })).await;
    assert_eq!(first, Event::Stopped { listener: WORK.into() });
    Ok(())
}

#[rabbit_test]
async fn a_shutdown_ends_a_wait_in_the_slot_and_hands_the_message_back(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, unforgiving(listener).max_wait(HOUR)).await?;
    send(&rabbit, [1]).await;

    postpone(&mut puppet, 4 * MINUTE).await;
    soon(app.shutdown()).await?;
    until_depth(&rabbit, WORK, 1).await;
    Ok(())
}

#[rabbit_test]
async fn a_stream_gets_no_copy(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK).stream()).await?;
    let (listener, mut puppet) = loose_puppet();
    let _app = start(&rabbit, unforgiving(listener).stream_offset("first").max_wait(50 * MS)).await?;
    send(&rabbit, [1]).await;

    postpone(&mut puppet, 100 * MS).await;
    assert_eq!(puppet.next().await.message.header("x-stream-offset")?, Some(0));
    Ok(())
}

#[rabbit_test]
async fn a_stream_is_read_again_before_the_consumer_time_out(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK).stream()).await?;
    let (listener, mut puppet) = loose_puppet();
    let app = rabbit.start(rabbit.app().listener(unforgiving(listener).stream_offset("first"))).await?;
    let mut events = app.events();
    send(&rabbit, [1, 2]).await;

    for _ in 0..8 {
        assert_eq!(postpone(&mut puppet, HOUR).await, (1, 1));
        rabbit.idle().await;
        broker.advance(5 * MINUTE).await;
    }
    assert_eq!(puppet.pass(2).await, [1, 2]);
    app.shutdown().await?;
    let first = until_event(&mut events, |it| matches!(it, Event::Interrupted { .. } | Event::Stopped { .. })).await;
    assert_eq!(first, Event::Stopped { listener: WORK.into() });
    Ok(())
}

#[rabbit_test]
async fn in_ack_mode_none_the_message_is_not_lost(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let shop = user_with_no_delays(&rabbit).await;
    let app = shop.app().listener(listener.ack_mode(AckMode::None).max_wait(50 * MS)).start().await?;
    send(&rabbit, [1]).await;

    postpone(&mut puppet, 100 * MS).await;
    assert_eq!(puppet.pass(1).await, [1]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn in_ack_mode_none_a_long_wait_or_a_stop_moves_it_to_the_broker(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = rabbit.start(rabbit.app().listener(listener.ack_mode(AckMode::None).max_wait(HOUR))).await?;
    send(&rabbit, [1, 2]).await;

    assert_eq!(postpone(&mut puppet, HOUR).await, (1, 1));
    assert_eq!(postpone(&mut puppet, MINUTE).await, (2, 1));
    rabbit.idle().await;
    handle(&app).stop().await?;
    broker.advance(2 * HOUR).await;
    handle(&app).start().await?;
    assert_eq!(puppet.pass(2).await, [2, 1]);
    Ok(())
}

#[rabbit_test]
async fn the_waits_of_one_key_do_not_add_up_to_the_consumer_time_out(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    let handler = async || Err::<(), _>(busy(4 * MINUTE));
    let listener = Listener::new(handler).declare_queue(QueueBuilder::durable(WORK)).ordered_by(|_: Message| 0);
    rabbit.start(rabbit.app().listener(unforgiving(listener).concurrency(20))).await?;
    send(&rabbit, 0..20).await;

    for _ in 0..10 {
        rabbit.idle().await;
        broker.advance(4 * MINUTE).await;
    }
    rabbit.idle().await;
    assert_eq!((broker.queue(WORK).await.unwrap().counters.redelivered, depth(&rabbit, PARKED).await), (0, 0));
    Ok(())
}

#[rabbit_test]
async fn only_the_busy_members_of_a_batch_run_again(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK, batch_size = 3)]
    async fn each(batch: Batch<Payload<u32>>, State(to): State<Tell<Vec<u32>>>) -> Vec<Result<(), HandlerError>> {
        to.tell(batch.iter().map(|number| number.0).collect());
        let is_first_call = batch.len() == 3;
        let check = |Payload(number)| match number {
            2 if is_first_call => Err(busy(100 * MS)),
            3 if is_first_call => Err(busy(HOUR)),
            _ => Ok(()),
        };
        batch.into_iter().map(check).collect()
    }

    let (tell, mut seen) = probe::<Vec<u32>>();
    let app = app(&rabbit).state(tell).listener(unforgiving(each::listener())).start().await?;
    rabbit.template().convert_and_send_batch("", WORK, 1..=3).await?;

    assert_eq!(seen.take(2).await, [vec![1, 2, 3], vec![2]]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_request_with_manual_acks_is_answered_after_its_waits(rabbit: Rabbit) -> anyhow::Result<()> {
    type Calls = std::sync::Arc<std::sync::atomic::AtomicU32>;
    #[rabbit_listener(queues = WORK, reply_errors, max_wait = 150 * MS)]
    async fn count(ack: Acknowledgment, State(calls): State<Calls>) -> Result<u32, HandlerError> {
        let earlier = calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        // The first wait is in the slot, and the second in the broker.
        if earlier < 2 {
            return Err(busy(100 * MS));
        }
        ack.ack().await?;
        Ok(earlier)
    }

    let config = rabbit.config().reply_timeout(MINUTE);
    let app = RabbitApp::new(config).topology(QueueBuilder::durable(WORK)).state(Calls::default());
    let app = app.listener(unforgiving(count::listener())).start().await?;
    let answer: u32 = app.template().convert_send_and_receive("", WORK, &0).await?;
    assert_eq!(answer, 2);
    finish(&rabbit, app).await
}
