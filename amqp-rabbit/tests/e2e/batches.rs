//! Batch listeners, and messages in Spring's batch format.

use amqp_rabbit::{batch, prelude::*, test::*};

use crate::listening::support::*;

/// 13 is fatal, and 7 fails its first attempt.
#[rabbit_listener(queues = WORK)]
async fn each(
    batch: Batch<(Payload<u32>, DeliveryInfo)>,
    State(to): State<Tell<Vec<u32>>>,
) -> Vec<Result<(), HandlerError>> {
    to.tell(batch.iter().map(|(number, _)| number.0).collect());
    let check = |(Payload(number), info): (Payload<u32>, DeliveryInfo)| match (number, info.attempt) {
        (13, _) => Err(HandlerError::fatal("unlucky")),
        (7, 1) => Err("not yet".into()),
        _ => Ok(()),
    };
    batch.into_iter().map(check).collect()
}

fn batches(size: u16, wait: Duration) -> (Listener, Seen<Vec<u32>>) {
    let (tell, seen) = probe::<Vec<u32>>();
    (each::listener().state(tell).batch_size(size).batch_wait(wait).retry(quick(3)), seen)
}

#[rabbit_test]
async fn a_full_batch_does_not_wait_even_if_it_is_larger_than_the_prefetch(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut seen) = batches(300, HOUR);
    let app = app(&rabbit).listener(listener.prefetch(1)).start().await?;
    send(&rabbit, 100..700).await;

    assert_eq!(seen.take(2).await, [Vec::from_iter(100..400), Vec::from_iter(400..700)]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_partial_batch_runs_after_its_wait_or_goes_back_at_a_shutdown(rabbit: Rabbit) -> anyhow::Result<()> {
    let waiting = app(&rabbit).listener(batches(10, HOUR).0).start().await?;
    send(&rabbit, [1]).await;
    until_in_flight(&waiting, 1).await;
    soon(waiting.shutdown()).await?;

    let ((listener, mut seen), began) = (batches(10, 50 * MS), tokio::time::Instant::now());
    let app = app(&rabbit).listener(listener.concurrency(3)).start().await?;
    assert_eq!(seen.next().await, [1]);
    assert!(began.elapsed() >= 50 * MS);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_batch_that_its_window_cannot_fill_does_not_wait(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable(WORK).quorum()).await?;
    send(&rabbit, 0..5).await;
    let returning = start(&rabbit, batches(10, HOUR).0).await?;
    until_in_flight(&returning, 5).await;
    soon(returning.shutdown()).await?;

    // A user who may not renew takes returned messages one at a time.
    let reader = rabbit.user("reader", Permissions::none().read("^work$")).await;
    let (listener, mut seen) = batches(10, HOUR);
    let app = reader.app().listener(listener).start().await?;
    assert_eq!(sorted(seen.take(5).await), [[0], [1], [2], [3], [4]]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn each_message_has_its_own_outcome_and_an_undecodable_one_is_left_out(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut seen) = batches(5, HOUR);
    let app = app(&rabbit).listener(listener).start().await?;
    send(&rabbit, [1, 7]).await;
    rabbit.template().convert_and_send("", WORK, "no number").await?;
    send(&rabbit, [13, 2]).await;

    assert_eq!(seen.take(2).await, [vec![1, 7, 13, 2], vec![7]]);
    assert_eq!([take(&rabbit, PARKED).await.body, take(&rabbit, PARKED).await.body], ["no number", "13"]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn the_error_handler_can_discard_an_undecodable_member(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut seen) = batches(2, HOUR);
    let listener = listener.on_error(|delivery, _| {
        assert_eq!(delivery.message().body, "no number");
        Err(HandlerError::discard())
    });
    let app = app(&rabbit).listener(listener).start().await?;
    send(&rabbit, [1]).await;
    rabbit.template().convert_and_send("", WORK, "no number").await?;

    assert_eq!(seen.next().await, [1]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn an_error_a_panic_or_a_wrong_count_fails_the_whole_batch(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK)]
    async fn fails(_: Batch<Bytes>) -> anyhow::Result<()> {
        anyhow::bail!("down")
    }
    #[rabbit_listener(queues = WORK)]
    async fn panics(_: Batch<Bytes>) {
        panic!("boom")
    }
    #[rabbit_listener(queues = WORK)]
    async fn miscounts(_: Batch<Bytes>) -> Vec<anyhow::Result<()>> {
        vec![Ok(())]
    }

    let cases = [(fails::listener(), "down"), (panics::listener(), "boom"), (miscounts::listener(), "1 results for 2")];
    for (listener, words) in cases {
        let app = app(&rabbit).listener(listener.batch_size(2).batch_wait(HOUR).retry(quick(2))).start().await?;
        send(&rabbit, [1, 2]).await;
        for _ in 0..2 {
            let parked = take(&rabbit, PARKED).await;
            assert_holds(reason(&parked), words);
            assert_eq!(parked.header("retry-count")?, Some(2));
        }
        finish(&rabbit, app).await?;
    }
    Ok(())
}

#[rabbit_test]
async fn members_can_be_acked_by_hand(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK, batch_size = 3, batch_wait = HOUR, retry = quick(2))]
    async fn ack_the_odd(batch: Batch<(Payload<u32>, Acknowledgment)>) -> anyhow::Result<()> {
        for (_, ack) in batch.into_iter().filter(|(number, _)| number.0 % 2 == 1) {
            ack.ack().await?;
        }
        Ok(())
    }

    let app = app(&rabbit).listener(ack_the_odd::listener()).start().await?;
    send(&rabbit, 1..=3).await;
    assert_eq!(take(&rabbit, PARKED).await.body, "2");
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_producers_batch_is_unpacked_and_a_part_that_fails_is_parked_alone(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.retry(quick(1).then_later(1, 10 * MS))).await?;
    rabbit.template().convert_and_send_batch("", WORK, [1, 2, 3]).process_with(Compress::gzip()).await?;

    assert_eq!(puppet.pass(1).await, [1]);
    assert_eq!(puppet.fail(1).await, [(2, 1)]);
    assert_eq!(puppet.pass(1).await, [3]);
    assert_eq!(puppet.fail(1).await, [(2, 2)]);
    let parked = take(&rabbit, PARKED).await;
    assert!(parked.body == "2" && !batch::is_batch(&parked));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn behind_a_post_processor_the_whole_batch_is_copied_once(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let listener = listener.after_receive(|_: &mut Message| {}).retry(quick(1).then_later(1, 10 * MS));
    let app = start(&rabbit, listener).await?;
    rabbit.template().convert_and_send_batch("", WORK, [1, 2, 3]).await?;

    assert_eq!(puppet.fail(6).await, [(1, 1), (2, 1), (3, 1), (1, 2), (2, 2), (3, 2)]);
    assert_eq!(batch::unpack(&take(&rabbit, PARKED).await)?.len(), 3);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_producers_batch_that_is_half_done_at_a_shutdown_goes_back_whole(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    rabbit.template().convert_and_send_batch("", WORK, [1, 2, 3]).await?;
    let running = puppet.next().await;

    handle(&app).pause().await;
    drop(running);
    app.shutdown().await?;
    assert_eq!(batch::unpack(&take(&rabbit, WORK).await)?.len(), 3);
    Ok(())
}

#[rabbit_test]
async fn a_producers_batch_fills_a_listeners_batch_and_a_torn_one_is_parked(rabbit: Rabbit) -> anyhow::Result<()> {
    let (listener, mut seen) = batches(2, 10 * MS);
    let app = app(&rabbit).listener(listener).start().await?;
    let packed = || rabbit.template().convert_and_send_batch("", WORK, [1, 2, 3, 4]);
    packed().await?;
    assert_eq!(seen.take(2).await, [[1, 2], [3, 4]]);

    packed().post_process(|message| message.body.truncate(7)).await?;
    assert_eq!(take(&rabbit, PARKED).await.body.len(), 7);
    assert!(seen.so_far().is_empty());
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn de_batching_can_be_turned_off(rabbit: Rabbit) -> anyhow::Result<()> {
    #[rabbit_listener(queues = WORK, de_batching = false)]
    async fn whole(message: Message, State(to): State<Tell<Message>>) {
        to.tell(message);
    }

    let (tell, mut seen) = probe::<Message>();
    let app = app(&rabbit).state(tell).listener(whole::listener()).start().await?;
    rabbit.template().convert_and_send_batch("", WORK, [1, 2]).await?;
    assert_eq!(seen.next().await.body, "\0\0\0\x011\0\0\0\x012");
    finish(&rabbit, app).await
}
