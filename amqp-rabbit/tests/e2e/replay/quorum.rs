//! Dead letters in a quorum queue, which drops a message that is put back too often.

use std::{collections::BTreeSet, panic::AssertUnwindSafe};

use amqp_rabbit::{DeadLetter, DeadLetters, prelude::*, test::*};
use anyhow::Result;
use futures::FutureExt;

use crate::rig::*;

const DEAD: &str = "orders.dlq";

fn letter(number: u32) -> Message {
    Message::new(number.to_string()).with_message_id(number.to_string()).with_header("x-original-queue", "orders")
}

/// Fills a queue whose delivery limit only a policy sets. The template that it returns has not declared that queue.
async fn fill(rabbit: &Rabbit, queue: QueueBuilder, letters: impl Iterator<Item = Message>) -> Result<RabbitTemplate> {
    rabbit.set_policy(Policy::new("limit", "dlq$").set("delivery-limit", 3)).await;
    rabbit.admin().declare(queue.quorum()).await?;
    for letter in letters {
        rabbit.template().send("", DEAD, letter).await?;
    }
    connect(rabbit.config(), &["orders"]).await
}

async fn numbered(rabbit: &Rabbit, count: u32) -> Result<RabbitTemplate> {
    fill(rabbit, QueueBuilder::durable(DEAD), (0..count).map(letter)).await
}

fn id(letter: &DeadLetter) -> u32 {
    letter.message.properties.message_id.as_ref().unwrap().parse().unwrap()
}

async fn ids(template: &RabbitTemplate) -> Result<Vec<u32>> {
    Ok(template.dead_letters(DEAD).list().await?.iter().map(id).collect())
}

async fn sorted_ids(template: &RabbitTemplate) -> Result<Vec<u32>> {
    let mut ids = ids(template).await?;
    ids.sort_unstable();
    Ok(ids)
}

#[rabbit_test]
async fn looking_in_any_way_loses_nothing_and_keeps_the_order(rabbit: Rabbit) -> Result<()> {
    let template = numbered(&rabbit, 20).await?;
    let before = template.dead_letters(DEAD).list().await?;
    for _ in 0..5 {
        assert_eq!(template.dead_letters(DEAD).limit(1).list().await?.len(), 1);
        assert_eq!(template.dead_letters(DEAD).dry_run().await?.movable.len(), 20);
        assert_eq!(template.dead_letters(DEAD).filter(|_| false).replay().await?.replayed, 0);
    }
    let after = template.dead_letters(DEAD).list().await?;
    assert_eq!(Vec::from_iter(after.iter().map(id)), Vec::from_iter(0..20));
    assert_eq!(after[7].message, before[7].message);
    Ok(())
}

#[rabbit_test]
async fn looks_that_are_cancelled_or_run_at_once_lose_and_repeat_nothing(rabbit: Rabbit) -> Result<()> {
    let template = numbered(&rabbit, 20).await?;
    for _ in 0..6 {
        let (tell, mut looked_at) = probe();
        let list = template.dead_letters(DEAD).filter(move |_| (tell.tell(()), true).1).list();
        tokio::select! {
            biased;
            () = looked_at.next() => {}
            listed = list => drop(listed?),
        }
    }
    let (first, second) = tokio::try_join!(ids(&template), ids(&template))?;
    assert_eq!([first, second], [Vec::from_iter(0..20), Vec::from_iter(0..20)]);
    Ok(())
}

#[rabbit_test]
async fn a_close_or_a_shutdown_during_a_look_returns_no_message(rabbit: Rabbit) -> Result<()> {
    let template = numbered(&rabbit, 40).await?;
    for shuts_down in [false, true] {
        let app = rabbit.app().start().await?;
        let (tell, mut looked_at) = probe();
        let list = tokio::spawn(app.template().dead_letters(DEAD).filter(move |_| (tell.tell(()), true).1).list());
        looked_at.next().await;
        if shuts_down {
            app.shutdown().await?;
        } else {
            app.template().close().await;
        }
        drop(list.await?);
        let letters = template.dead_letters(DEAD).list().await?;
        assert_eq!(letters.len(), 40);
        for letter in letters {
            assert_eq!(letter.message.header("x-delivery-count")?.unwrap_or(0), 0);
        }
    }
    Ok(())
}

#[rabbit_test]
async fn a_filter_that_panics_loses_nothing(rabbit: Rabbit) -> Result<()> {
    let template = numbered(&rabbit, 3).await?;
    for _ in 0..5 {
        let list = template.dead_letters(DEAD).filter(|_| panic!("a bad filter")).list();
        assert!(AssertUnwindSafe(list).catch_unwind().await.is_err());
    }
    assert_eq!(ids(&template).await?, [0, 1, 2]);
    Ok(())
}

#[rabbit_test]
async fn every_ack_of_a_replay_counts_though_a_close_follows(rabbit: Rabbit) -> Result<()> {
    let template = numbered(&rabbit, 200).await?;
    assert_eq!(template.dead_letters(DEAD).replay().await?.replayed, 200);
    template.close().await;
    assert_eq!(rabbit.template().receive(DEAD).timeout(BRIEF).await?, None);
    assert_eq!(numbers_in(&rabbit.template(), "orders").await?, Vec::from_iter(0..200));
    Ok(())
}

#[rabbit_test]
async fn a_letter_with_a_priority_is_listed_once(rabbit: Rabbit) -> Result<()> {
    let letters = (0..40).map(|number| letter(number).with_priority(if number % 10 == 0 { 9 } else { 0 }));
    let template = fill(&rabbit, QueueBuilder::durable(DEAD), letters).await?;
    for _ in 0..2 {
        assert_eq!(sorted_ids(&template).await?, Vec::from_iter(0..40));
    }
    Ok(())
}

#[rabbit_test]
async fn a_look_keeps_what_the_broker_wrote_and_obeys_no_header(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    let source = QueueBuilder::durable("orders").quorum().ttl(Duration::from_millis(1));
    template.admin().declare(source.with_dead_letter_queue().with(QueueBuilder::durable("other"))).await?;
    template.convert_and_send("", "orders", &1).await?;
    until_depth(&template, DEAD, 1).await;
    template.convert_and_send("", DEAD, &2).header("CC", vec!["other"]).await?;
    for _ in 0..3 {
        let letters = template.dead_letters(DEAD).list().await?;
        assert_eq!((letters[0].queue.as_deref(), letters[0].reason.as_deref()), (Some("orders"), Some("expired")));
        assert_eq!((letters.len(), depth(&template, "other").await), (2, 1));
    }
    Ok(())
}

#[rabbit_test]
async fn a_full_queue_can_be_looked_at(rabbit: Rabbit) -> Result<()> {
    // A quorum queue takes one more than its limit, and then none until a fifth is gone.
    let full = QueueBuilder::durable(DEAD).max_length(99).overflow(Overflow::RejectPublish);
    let template = fill(&rabbit, full, (0..100).map(letter)).await?;
    for _ in 0..5 {
        until_depth(&template, DEAD, 100).await;
        assert_eq!(sorted_ids(&template).await?, Vec::from_iter(0..100));
    }
    Ok(())
}

#[rabbit_test]
async fn a_queue_far_over_its_length_limit_loses_nothing(rabbit: Rabbit) -> Result<()> {
    let template = numbered(&rabbit, 12).await?;
    let tight = Policy::new("limit", "dlq$").set("delivery-limit", 3).set("max-length", 1);
    rabbit.set_policy(tight.set("overflow", "reject-publish")).await;
    let mut found = Vec::new();
    for _ in 0..6 {
        if let Err(error) = ids(&template).await {
            assert_mentions(error, &["over its length limit", "'orders.dlq.parked'"]);
            found.extend(drain::<u32>(&template, "orders.dlq.parked").await?);
        }
    }
    // RabbitMQ may let a whole burst of copies past the limit.
    assert!(!found.is_empty() || !rabbit.is_bundled());
    while found.len() < 12 {
        found.push(next_value(&template, DEAD).await?);
    }
    found.sort_unstable();
    assert_eq!(found, Vec::from_iter(0..12));
    Ok(())
}

#[rabbit_test]
async fn a_user_who_cannot_copy_is_refused_before_anything_is_taken(rabbit: Rabbit) -> Result<()> {
    let template = numbered(&rabbit, 2).await?;
    let reader = rabbit.user("reader", Permissions::none().read(".*")).await;
    let reader = RabbitTemplate::connect(reader.config()).await?;
    for _ in 0..5 {
        assert_mentions(ids(&reader).await.unwrap_err(), &[DEAD, "write right on 'amq.default'", "403"]);
    }
    assert_eq!(ids(&template).await?, [0, 1]);
    Ok(())
}

#[rabbit_test]
async fn a_queue_that_has_become_a_quorum_queue_is_treated_as_one(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &[DEAD]).await?;
    assert!(ids(&template).await?.is_empty());
    rabbit.admin().delete_queue(DEAD).await?;
    numbered(&rabbit, 2).await?;
    for _ in 0..6 {
        assert_eq!(ids(&template).await?, [0, 1]);
    }
    Ok(())
}

/// Runs `call`, and ends its connections for good as soon as its filter meets a letter that `is_fatal`.
async fn kill<T>(
    rabbit: &Rabbit,
    is_fatal: fn(&DeadLetter) -> bool,
    call: impl AsyncFnOnce(DeadLetters) -> T,
) -> Result<()> {
    let proxy = Proxy::start(rabbit.config()).await?;
    let doomed = connect(proxy.config(), &[]).await?;
    let (tell, mut killed) = probe();
    let letters = doomed.dead_letters(DEAD).filter(move |letter| {
        if is_fatal(letter) {
            proxy.shut();
            tell.tell(());
        }
        true
    });
    tokio::select! {
        biased;
        () = killed.next() => Ok(()),
        _ = call(letters) => anyhow::bail!("the call ended before it was killed"),
    }
}

#[rabbit_test]
async fn looks_and_replays_that_are_killed_before_their_copy_lose_nothing(rabbit: Rabbit) -> Result<()> {
    let template = numbered(&rabbit, 1).await?;
    for _ in 0..5 {
        kill(&rabbit, |_| true, DeadLetters::list).await?;
        until_depth(&template, DEAD, 1).await;
    }
    for _ in 0..5 {
        kill(&rabbit, |_| true, DeadLetters::replay).await?;
        until_depth(&template, DEAD, 1).await;
    }
    assert_eq!(ids(&template).await?, [0]);
    Ok(())
}

#[rabbit_test]
async fn letters_that_have_been_returned_are_listed_and_replayed_once(rabbit: Rabbit) -> Result<()> {
    let template = numbered(&rabbit, 4).await?;
    hand_back(&rabbit, DEAD, 2, 2).await?;
    assert_eq!(sorted_ids(&template).await?, [0, 1, 2, 3]);

    hand_back(&rabbit, DEAD, 2, 3).await?;
    assert_eq!(template.dead_letters(DEAD).replay().await?.replayed, 4);
    until_depth(&template, "orders", 4).await;
    assert!(ids(&template).await?.is_empty());
    Ok(())
}

#[rabbit_test]
async fn a_letter_that_has_been_returned_waits_for_no_other(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = numbered(&rabbit, 5).await?;
    hand_back(&rabbit, DEAD, 5, 1).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let copied = broker.wait_for_queue(DEAD, |queue| queue.counters.enqueued > 5);
    tokio::select! {
        listed = ids(&template) => panic!("it ended without a confirm: {listed:?}"),
        copied = soon(copied) => drop(copied?),
    }
    assert_eq!(broker.queue(DEAD).await.unwrap().unacked, 1);
    Ok(())
}

#[rabbit_test]
async fn a_letter_at_its_limit_does_not_wait_for_room_in_a_full_queue(rabbit: Rabbit) -> Result<()> {
    let full = QueueBuilder::durable(DEAD).max_length(19).overflow(Overflow::RejectPublish);
    let template = fill(&rabbit, full, (0..20).map(letter)).await?;
    hand_back(&rabbit, DEAD, 1, 3).await?;
    kill(&rabbit, |letter| id(letter) == 1, DeadLetters::list).await?;

    let mut found = BTreeSet::new();
    until(async || {
        for queue in [DEAD, "orders.dlq.parked"] {
            found.extend(drain::<u32>(&template, queue).await.unwrap_or_default());
        }
        found.len() == 20
    })
    .await;
    Ok(())
}

#[rabbit_test]
async fn during_an_alarm_a_look_takes_nothing_and_says_why(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let template = numbered(&rabbit, 2).await?;
    broker.set_alarm(true).await;
    let waiting = tokio::spawn(template.dead_letters(DEAD).list());
    until(async || template.health().connections.iter().any(|connection| connection.blocked)).await;
    let mut config = rabbit.config();
    config.connection.rpc_timeout = Duration::from_secs(2);
    assert_mentions(ids(&connect(config, &[]).await?).await.unwrap_err(), &[DEAD, "low on memory"]);
    assert_eq!(broker.queue(DEAD).await.unwrap().counters.delivered, 0);

    broker.set_alarm(false).await;
    assert_eq!(soon(waiting).await??.len(), 2);
    Ok(())
}
