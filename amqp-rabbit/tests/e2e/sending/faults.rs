//! Sends while the broker withholds confirms, blocks, or is away.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

async fn enqueue(template: &RabbitTemplate, numbers: std::ops::Range<u32>) -> Vec<amqp_rabbit::PendingSend> {
    let mut pending = Vec::new();
    for number in numbers {
        pending.push(template.convert_and_send("", "orders", &number).enqueue().await);
    }
    pending
}

async fn verdicts(pending: Vec<amqp_rabbit::PendingSend>) -> Vec<&'static str> {
    soon(futures::future::join_all(pending)).await.iter().map(verdict).collect()
}

/// Raises the alarm, and sends the message that makes the broker block the connection.
async fn block(broker: &Broker, template: &RabbitTemplate) -> amqp_rabbit::PendingSend {
    let mut events = template.events();
    // With a channel ready, the next send is written at once.
    template.convert_and_send("", "nobody", &0).allow_unroutable().await.expect("no channel");
    broker.set_alarm(true).await;
    let first = template.convert_and_send("", "orders", &0).timeout(BRIEF).enqueue().await;
    until_event(&mut events, |event| matches!(event, Event::Blocked { .. })).await;
    first
}

#[rabbit_test]
async fn confirms_in_any_order_and_grouping_reach_their_own_sends(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    for mode in [ConfirmMode::Single, ConfirmMode::Reorder, ConfirmMode::Coalesce] {
        broker.set_confirm_mode(mode).await;
        broker.nack_next(3).await;
        let send = |n| template.convert_and_send("", if n % 7 == 6 { "nobody" } else { "orders" }, &n);
        for (number, outcome) in template.send_all((0..500).map(send)).await.iter().enumerate() {
            let routed = if number % 7 == 6 { "unroutable" } else { "ok" };
            assert_eq!(verdict(outcome), if number < 3 { "nacked" } else { routed }, "{mode:?}, send {number}");
        }
    }
    Ok(())
}

#[rabbit_test]
async fn withheld_confirms_and_a_cut_link_leave_every_send_unknown_once(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let (record, mut confirms) = Seen::new();
    let template = connect(rabbit.config(), &["orders"]).await?.on_confirm(record);
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let pending = enqueue(&template, 0..500).await;
    until_depth(&template, "orders", 500).await;
    broker.drop_connections().await;
    assert_eq!(verdicts(pending).await, ["unknown"; 500]);
    template.flush().await;
    assert_eq!(confirms.so_far().iter().map(|confirm| confirm.ack).collect::<Vec<_>>(), [false; 500]);
    assert_eq!(depth(&template, "orders").await, 500);
    Ok(())
}

#[rabbit_test]
async fn a_channel_closed_over_nobodys_fault_leaves_its_sends_unknown(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let pending = enqueue(&template, 0..5).await;
    until_depth(&template, "orders", 5).await;
    broker.close_publisher_channels(406).await;
    assert_eq!(verdicts(pending).await, ["unknown"; 5]);
    broker.set_confirm_mode(ConfirmMode::Normal).await;
    Ok(template.convert_and_send("", "orders", &5).await?)
}

#[rabbit_test]
async fn a_bad_send_spares_those_that_await_their_confirms(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let mut pending = Vec::new();
    for round in 0..10 {
        pending.extend(enqueue(&template, round..round + 1).await);
        assert_eq!(verdict(&soon(template.convert_and_send("missing", "", &0)).await), "404");
    }
    broker.set_confirm_mode(ConfirmMode::Normal).await;
    assert_eq!(verdicts(pending).await, ["ok"; 10]);
    assert_eq!(drain::<u32>(&template, "orders").await?, (0..10).collect::<Vec<_>>());
    Ok(())
}

#[rabbit_test]
async fn unconfirmed_sends_do_not_hold_back_larger_ones(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config().send_timeout(PATIENCE * 2), &["orders"]).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let mut pending = Vec::new();
    for size in 1..=20 {
        pending.push(template.convert_and_send("", "orders", &vec![0_u8; size * 1000]).enqueue().await);
    }
    until_depth(&template, "orders", 20).await;
    broker.set_confirm_mode(ConfirmMode::Normal).await;
    assert_eq!(verdicts(pending).await, ["ok"; 20]);
    Ok(())
}

#[rabbit_test]
async fn a_late_confirm_is_not_taken_for_the_next_send(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    template.convert_and_send("", "orders", &0).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let patient = enqueue(&template, 1..2).await;
    assert_eq!(verdict(&template.convert_and_send("", "orders", &2).timeout(BRIEF).await), "unknown");
    broker.set_confirm_mode(ConfirmMode::Normal).await;
    assert_eq!(verdicts(patient).await, ["ok"]);
    assert_eq!(verdict(&template.convert_and_send("", "nobody", &3).await), "unroutable");
    Ok(())
}

#[rabbit_test]
async fn after_10_000_timed_out_or_cancelled_sends_8_channels_suffice(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config().channel_max(8), &["orders"]).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let send = || template.convert_and_send("", "orders", &0).timeout(Duration::from_millis(5));
    for _ in 0..50 {
        futures::future::join_all((0..100).map(|_| cancel_after(1, send()))).await;
        let outcomes = template.send_all((0..100).map(|_| send())).await;
        assert!(outcomes.iter().all(|outcome| matches!(verdict(outcome), "unknown" | "not sent")));
    }
    soon(template.flush()).await;
    until(|| async { broker.channels().await.iter().all(|channel| channel.unconfirmed == 0) }).await;
    broker.set_confirm_mode(ConfirmMode::Normal).await;
    Ok(template.convert_and_send("", "orders", &1).await?)
}

#[rabbit_test]
async fn the_window_bounds_what_is_unconfirmed_by_count_and_by_bytes(rabbit: Rabbit, broker: Broker) -> Result<()> {
    for config in [rabbit.config().max_pending(4), rabbit.config().max_pending_bytes(4500)] {
        let template = connect(config, &["orders"]).await?;
        broker.set_confirm_mode(ConfirmMode::Withhold).await;
        let (send, mut pending) = (|| template.send("", "orders", Message::new(vec![0; 1000])), Vec::new());
        for _ in 0..4 {
            pending.push(send().enqueue().await);
        }
        assert_eq!(verdict(&send().timeout(BRIEF).await), "not sent");
        broker.set_confirm_mode(ConfirmMode::Normal).await;
        assert_eq!(verdicts(pending).await, ["ok"; 4]);
        assert_eq!(template.admin().purge_queue("orders").await?, 4);
    }
    Ok(())
}

#[rabbit_test]
async fn send_retry_repeats_a_nack_as_often_as_it_may(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let policy = RetryPolicy::attempts(3).backoff(Duration::from_millis(1), 1.0, Duration::from_millis(1));
    let template = connect(rabbit.config().send_retry(policy), &["orders"]).await?;
    broker.nack_next(2).await;
    template.convert_and_send("", "orders", &1).await?;
    broker.nack_next(3).await;
    assert_eq!(verdict(&template.convert_and_send("", "orders", &2).await), "nacked");
    assert_eq!(verdict(&template.convert_and_send("", "nobody", &3).await), "unroutable");
    assert_eq!(broker.overview().await.unroutable, 1);
    assert_eq!(drain::<u32>(&template, "orders").await?, [1]);
    Ok(())
}

#[rabbit_test]
async fn send_retry_after_a_cut_duplicates_with_the_same_id(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config().send_retry(RetryPolicy::attempts(3)), &["orders"]).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let pending = enqueue(&template, 0..1).await;
    until_depth(&template, "orders", 1).await;
    broker.drop_connections().await;
    broker.set_confirm_mode(ConfirmMode::Normal).await;
    assert_eq!(verdicts(pending).await, ["ok"]);
    assert_eq!(next(&template, "orders").await?, next(&template, "orders").await?);
    Ok(())
}

#[rabbit_test]
async fn a_retry_that_cannot_leave_is_still_unknown(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config().send_retry(RetryPolicy::attempts(3)), &["orders"]).await?;
    template.convert_and_send("", "orders", &0).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let pending = template.convert_and_send("", "orders", &1).timeout(BRIEF * 5).enqueue().await;
    until_depth(&template, "orders", 2).await;
    broker.refuse_connections().await;
    broker.drop_connections().await;
    assert_eq!(verdict(&pending.await), "unknown");
    Ok(())
}

#[rabbit_test]
async fn a_send_that_arrived_before_its_exchange_was_deleted_is_not_called_refused_or_not_sent(
    rabbit: Rabbit,
    broker: Broker,
) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    rabbit.admin().declare(fanout("doomed")).await?;
    template.convert_and_send("doomed", "", &0).await?;
    template.convert_and_send("", "orders", &0).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let mut pending = vec![template.convert_and_send("doomed", "", &1).enqueue().await];
    pending.extend(enqueue(&template, 1..2).await);
    until_depth(&template, "orders", 2).await;
    // Only sends of one moment cannot be told apart.
    tokio::time::sleep(BRIEF / 4).await;

    rabbit.admin().delete_exchange("doomed").await?;
    pending.push(template.convert_and_send("doomed", "", &2).enqueue().await);
    assert_eq!(verdicts(pending).await, ["unknown", "unknown", "404"]);
    assert_eq!(drain::<u32>(&template, "orders").await?, [0, 1]);
    Ok(())
}

#[rabbit_test]
async fn a_flush_that_waits_for_a_slow_confirm_holds_up_no_new_send(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config().send_timeout(PATIENCE * 2), &["orders"]).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let mut pending = enqueue(&template, 0..1).await;
    let mut flush = std::pin::pin!(template.flush());
    assert_eq!(cancel_after(10, &mut flush).await, None);

    pending.extend(soon(enqueue(&template, 1..3)).await);
    until_depth(&template, "orders", 3).await;
    assert_eq!(cancel_after(10, &mut flush).await, None);
    broker.set_confirm_mode(ConfirmMode::Normal).await;
    soon(flush).await;
    assert_eq!(verdicts(pending).await, ["ok"; 3]);
    Ok(())
}

#[rabbit_test]
async fn withheld_confirms_are_not_taken_for_a_slow_link(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config().send_timeout(PATIENCE * 2), &["orders"]).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let sends = (0..100).map(|_| template.send("", "orders", Message::new(vec![0; 100_000])));
    let release = async {
        until_depth(&template, "orders", 100).await;
        broker.set_confirm_mode(ConfirmMode::Normal).await;
    };
    let (outcomes, ()) = tokio::join!(template.send_all(sends), release);
    Ok(outcomes.into_iter().collect::<Result<(), _>>()?)
}

#[rabbit_test]
async fn under_an_alarm_a_send_and_a_close_end_by_their_deadlines(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    let first = block(&broker, &template).await;
    let health = template.health();
    assert!(!health.ready && health.connections.iter().any(|it| it.blocked && it.connected), "{health:?}");

    let second = template.convert_and_send("", "orders", &1).timeout(BRIEF).await;
    assert_eq!(verdict(&second), "not sent");
    assert_mentions(second.unwrap_err(), &["blocking"]);
    assert_eq!(verdict(&first.await), "unknown");
    soon(template.close()).await;
    Ok(())
}

#[rabbit_test]
async fn sends_wait_out_an_alarm_while_receives_go_on(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &["orders", "other"]).await?;
    template.convert_and_send("", "other", &7).await?;
    let mut events = template.events();
    assert_eq!(verdict(&block(&broker, &template).await.await), "unknown");
    let pending = enqueue(&template, 1..4).await;
    assert_eq!(drain::<u32>(&template, "other").await?, [7]);
    broker.set_alarm(false).await;
    until_event(&mut events, |event| *event == Event::Unblocked).await;
    assert_eq!(verdicts(pending).await, ["ok"; 3]);
    assert_eq!(drain::<u32>(&template, "orders").await?, [0, 1, 2, 3]);
    assert!(template.health().ready);
    Ok(())
}

#[rabbit_test]
async fn an_alarm_that_outlasts_the_deadlines_of_calls_uses_up_no_channels(
    rabbit: Rabbit,
    broker: Broker,
) -> Result<()> {
    let template = connect(rabbit.config().channel_max(2).rpc_timeout(BRIEF * 5), &[]).await?;
    broker.declare_queue(amqp_broker::QueueSpec::new("orders")).await?;
    assert_eq!(verdict(&block(&broker, &template).await.await), "unknown");
    assert_eq!(verdict(&template.convert_and_send("", "orders", &1).timeout(BRIEF * 11).await), "not sent");
    broker.set_alarm(false).await;
    template.convert_and_send("", "orders", &2).await?;
    until(|| async { broker.channels().await.len() == 1 }).await;
    Ok(())
}

#[rabbit_test]
async fn sends_that_wait_for_a_channel_outlast_an_internal_error(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    broker.mute_connections().await;
    let pending = enqueue(&template, 0..3).await;
    broker.close_connections(541, "a process crashed").await;
    broker.unmute_connections().await;
    assert_eq!(verdicts(pending).await, ["ok"; 3]);
    Ok(())
}

#[rabbit_test]
async fn a_send_does_not_change_channel_ahead_of_pending_confirms(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let started = std::time::Instant::now();
    let mut pending = enqueue(&template, 0..1).await;
    // It is too large for a dry run, so it needs a channel to itself.
    pending.push(template.convert_and_send("", "orders", &vec![0_u8; 1 << 20]).enqueue().await);
    until_depth(&template, "orders", 2).await;
    assert!(started.elapsed() >= Duration::from_secs(1), "the larger send did not wait for the confirm");
    broker.set_confirm_mode(ConfirmMode::Normal).await;
    assert_eq!(verdicts(pending).await, ["ok"; 2]);
    Ok(())
}
