//! A bad send fails alone.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

/// Sends 60 numbers at once, each fourth by `bad`, and checks that the others arrive once and in order.
async fn only_the_bad_fail(
    template: &RabbitTemplate,
    expected: &str,
    bad: impl Fn() -> amqp_rabbit::SendBuilder,
) -> Result<()> {
    let send = |number| if number % 4 == 1 { bad() } else { template.convert_and_send("", "good", &number) };
    for (number, outcome) in template.send_all((0..60_usize).map(send)).await.iter().enumerate() {
        assert_eq!(verdict(outcome), if number % 4 == 1 { expected } else { "ok" }, "send {number}: {outcome:?}");
    }
    assert_eq!(drain::<usize>(template, "good").await?, (0..60).filter(|n| n % 4 != 1).collect::<Vec<_>>());
    Ok(())
}

#[rabbit_test]
async fn sends_to_a_missing_exchange_fail_alone_in_turn(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["good"]).await?;
    for number in 0..10 {
        assert_mentions(template.convert_and_send("missing", "", &0).await.unwrap_err(), &["404", "missing"]);
        template.convert_and_send("", "good", &number).await?;
    }
    assert_eq!(depth(&template, "good").await, 10);
    Ok(())
}

#[rabbit_test]
async fn sends_to_a_missing_exchange_fail_alone_in_a_pipeline(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["good"]).await?;
    only_the_bad_fail(&template, "404", || template.convert_and_send("missing", "", &0)).await
}

#[rabbit_test]
async fn sends_to_a_missing_exchange_fail_alone_from_many_tasks(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config().channel_max(8), &["good"]).await?;
    let exchange_of = |number| if number % 5 == 0 { "missing" } else { "" };
    let tasks = (0..200).map(|n| tokio::spawn(template.convert_and_send(exchange_of(n), "good", &n).into_future()));
    for (number, outcome) in futures::future::try_join_all(tasks).await?.iter().enumerate() {
        assert_eq!(verdict(outcome), if number % 5 == 0 { "404" } else { "ok" }, "send {number}: {outcome:?}");
    }
    assert_eq!(depth(&template, "good").await, 160);
    Ok(())
}

#[rabbit_test]
async fn sends_to_an_exchange_that_another_client_has_deleted_fail_with_the_404(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["good"]).await?;
    rabbit.admin().declare(fanout("doomed")).await?;
    template.convert_and_send("", "doomed", &0).await?;
    template.convert_and_send("doomed", "", &0).await?;
    rabbit.admin().delete_exchange("doomed").await?;

    let send = |n| template.convert_and_send(if n % 2 == 0 { "doomed" } else { "" }, "good", &n);
    for (number, outcome) in template.send_all((0..20).map(send)).await.iter().enumerate() {
        assert_eq!(verdict(outcome), if number % 2 == 0 { "404" } else { "ok" }, "send {number}: {outcome:?}");
    }
    assert_eq!(drain::<u32>(&template, "good").await?, (1..20).step_by(2).collect::<Vec<_>>());
    Ok(())
}

#[rabbit_test]
async fn sends_to_an_internal_exchange_fail_alone(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["good"]).await?;
    template.admin().declare(ExchangeBuilder::fanout("inner").internal()).await?;
    only_the_bad_fail(&template, "403", || template.convert_and_send("inner", "", &0)).await
}

#[rabbit_test]
async fn sends_without_the_write_permission_fail_alone(rabbit: Rabbit) -> Result<()> {
    let shop = rabbit.user("shop", Permissions::all().write(r"^amq\.default$")).await;
    let template = connect(shop.config(), &["good"]).await?;
    only_the_bad_fail(&template, "403", || template.convert_and_send("amq.topic", "", &0)).await
}

#[rabbit_test]
async fn sends_with_the_user_id_of_someone_else_fail_alone(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["good"]).await?;
    only_the_bad_fail(&template, "406", || template.send("", "good", Message::new("0").with_user_id("other"))).await
}

#[rabbit_test(broker = Broker::builder().max_message_size(4096))]
async fn oversized_bodies_fail_alone(rabbit: Rabbit, _: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &["good"]).await?;
    only_the_bad_fail(&template, "406", || template.send("", "good", Message::new(vec![0; 4097]))).await
}

#[rabbit_test(broker = Broker::builder().max_message_size(5000))]
async fn bodies_that_grow_past_an_odd_limit_fail_from_there_on(rabbit: Rabbit, _: Broker) -> Result<()> {
    let template = connect(rabbit.config(), &["good"]).await?;
    let send = |size| template.send("", "good", Message::new(vec![0; size]));
    for (size, outcome) in (4800..5200).zip(template.send_all((4800..5200).map(send)).await) {
        assert_eq!(verdict(&outcome), if size <= 5000 { "ok" } else { "406" }, "size {size}");
    }
    assert_eq!(depth(&template, "good").await, 201);
    Ok(())
}

#[rabbit_test]
async fn once_a_topic_permission_has_refused_a_key_other_refused_keys_fail_alone(rabbit: Rabbit) -> Result<()> {
    let shop = rabbit.user("shop", Permissions::all()).await;
    shop.set_topic_permissions(TopicPermissions::on("amq.topic").write("^shop")).await;
    let template = connect(shop.config(), &["good"]).await?;
    rabbit.admin().declare(BindingBuilder::bind("good").to("amq.topic").with("#")).await?;
    assert_eq!(verdict(&template.convert_and_send("amq.topic", "bank", &0).await), "403");

    let send =
        |n| template.convert_and_send("amq.topic", format!("{}.{n}", if n % 4 == 1 { "bank" } else { "shop" }), &n);
    for (number, outcome) in template.send_all((0..40).map(send)).await.iter().enumerate() {
        assert_eq!(verdict(outcome), if number % 4 == 1 { "403" } else { "ok" }, "send {number}: {outcome:?}");
    }
    assert_eq!(drain::<u32>(&template, "good").await?, Vec::from_iter((0..40).filter(|n| n % 4 != 1)));
    Ok(())
}

#[rabbit_test]
async fn a_header_of_200_kb_or_a_key_of_300_bytes_fails_that_send_alone(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["good"]).await?;
    let huge_header = || template.convert_and_send("", "good", &0).header("huge", "x".repeat(200_000));
    only_the_bad_fail(&template, "invalid", huge_header).await?;
    only_the_bad_fail(&template, "invalid", || template.convert_and_send("", "k".repeat(300), &0)).await
}

#[rabbit_test]
async fn what_cannot_go_on_the_wire_is_named_and_the_connection_lives(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["good"]).await?;
    let mut events = template.events();
    let (long, send) = ("é".repeat(128), |message| template.send("", "good", message));
    let nested = (0..100).fold(Value::Void, |inner, _| Value::Array(vec![inner]));
    let unconvertible = std::collections::BTreeMap::from([((1, 2), 3)]);
    for (send, named) in [
        (template.convert_and_send(&long, "good", &0), "exchange name"),
        (template.convert_and_send("", "go\0od", &0), "NUL"),
        (template.convert_and_send("", "good", &unconvertible), "key must be a string"),
        (send(Message::default().with_correlation_id(&long)), "correlation_id"),
        (send(Message::default().with_reply_to(&long)), "reply_to"),
        (send(Message::default().with_message_id(&long)), "message_id"),
        (send(Message::default().with_header(&long, 1)), "header name"),
        (send(Message::default().with_header("deep", nested)), "nested"),
        (send(Message::default().with_header("CC", "not a list")), "CC"),
        (send(Message::default().with_expiration(Duration::MAX)), "expiration"),
    ] {
        let outcome = send.await;
        assert_eq!(verdict(&outcome), "invalid", "{named}");
        assert_mentions(outcome.unwrap_err(), &[named]);
    }
    template.convert_and_send("", "good", &1).await?;
    assert_eq!(depth(&template, "good").await, 1);
    assert_eq!(cancel_after(1, events.recv()).await, None);
    Ok(())
}

#[rabbit_test]
async fn headers_around_the_frame_limit_are_either_delivered_or_refused(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config().frame_max(8192), &["good"]).await?;
    let send = |size| template.send("", "good", Message::default()).header("h", "x".repeat(size));
    let outcomes = template.send_all((8050..8200).map(send)).await;
    let fitting = outcomes.iter().take_while(|outcome| outcome.is_ok()).count();
    assert!((1..outcomes.len()).contains(&fitting));
    assert!(outcomes[fitting..].iter().all(|outcome| verdict(outcome) == "invalid"));
    assert_eq!(depth(&template, "good").await as usize, fitting);
    Ok(())
}

/// A race: a large body often takes so long to write that the channel closes meanwhile.
#[rabbit_test(multi_thread)]
async fn a_send_that_is_written_as_its_channel_closes_is_not_the_refused_one(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &[]).await?;
    let doomed = || template.convert_and_send("doomed", "", &0).allow_unroutable();
    let innocent = || template.send("amq.fanout", "", Message::new(vec![1; 4 << 20])).allow_unroutable();
    for _ in 0..20 {
        rabbit.admin().declare(fanout("doomed")).await?;
        innocent().await?;
        doomed().await?;
        rabbit.admin().delete_exchange("doomed").await?;

        let refused = doomed().enqueue().await;
        innocent().await?;
        assert_eq!(verdict(&refused.await), "404");
    }
    Ok(())
}
