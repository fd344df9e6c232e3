//! `amqp-rabbit publish`.

use std::time::UNIX_EPOCH;

use amqp_rabbit::{prelude::*, test::*};
use serde_json::json;

use super::{command, file, finish, run};

#[rabbit_test]
async fn the_body_comes_from_an_argument_a_file_or_a_pipe(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable("orders")).await?;
    let sent = run(&rabbit.url(), &["publish", "orders", "[1, 2]", "--json"]).await.json(0);
    let message = rabbit.expect_message("orders").await;
    assert_eq!(sent["message_id"], json!(message.properties.message_id));
    assert_eq!(message.properties.delivery_mode, DeliveryMode::Persistent);
    assert_eq!(Converters::default().decode::<Vec<u32>>(&message)?, [1, 2]);

    let bytes = b"\xff\x00line\r\n";
    run(&rabbit.url(), &["publish", "orders", "--file", &file("body.bin", bytes)]).await.says(0, "(8 bytes)");
    finish(command(&rabbit.url(), &["publish", "orders"]), bytes).await.says(0, "(8 bytes)");
    for _ in 0..2 {
        assert_eq!(*rabbit.expect_message("orders").await.body, *bytes);
    }
    Ok(())
}

#[rabbit_test]
async fn headers_and_properties_arrive(rabbit: Rabbit) {
    let (tap, user) = (rabbit.subscribe("amq.topic", "order.*").await, rabbit.config().connection.credentials.username);
    let arguments = format!(
        "publish -e amq.topic order.placed -5 -t application/json -H zip=007 -H sum=a=b -H count:=7 -H tags:={{\"a\":[true,1.5]}} \
         --content-encoding UTF-8 --message-id m --correlation-id c --reply-to r --type k --app-id a --user-id {user} \
         --priority 3 --expiration 1h --timestamp 1970-01-01T00:01:00Z --transient"
    );
    run(&rabbit.url(), &Vec::from_iter(arguments.split(' '))).await.says(0, "sent m ");

    let mut message = tap.expect_message().await;
    let headers = std::mem::take(&mut message.properties.headers).to_json();
    assert_eq!(headers, json!({ "zip": "007", "sum": "a=b", "count": 7, "tags": { "a": [true, 1.5] } }));
    let expected = Message::new("-5")
        .with_content_type("application/json")
        .with_content_encoding("UTF-8")
        .with_message_id("m")
        .with_correlation_id("c")
        .with_reply_to("r")
        .with_kind("k")
        .with_app_id("a")
        .with_user_id(user)
        .with_priority(3)
        .with_expiration(Duration::from_secs(3600))
        .with_timestamp(UNIX_EPOCH + Duration::from_secs(60))
        .with_delivery_mode(DeliveryMode::Transient);
    assert_eq!(message, expected);
}

#[rabbit_test]
async fn a_delayed_message_outlives_the_command(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable("orders")).await?;
    run(&rabbit.url(), &["publish", "orders", "later", "--delay", "1h"]).await.says(0, "due in 1h");
    broker.advance(Duration::from_secs(50 * 60)).await;
    rabbit.expect_nothing("orders").await;
    broker.advance(Duration::from_secs(10 * 60)).await;
    assert_eq!(rabbit.expect::<String>("orders").await, "later");
    Ok(())
}

#[rabbit_test]
async fn each_failure_has_its_code(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable("full").max_length(0).overflow(Overflow::RejectPublish)).await?;
    let long = "k".repeat(256);
    let runs: [(&[&str], _, _); 8] = [
        (&["nowhere", "one"], 6, "unroutable"),
        (&["key", "one", "-e", "missing"], 6, "not_found"),
        (&["full", "one"], 6, "rejected"),
        (&[&long, "one"], 2, "usage"),
        (&["full", "--file", "missing.json"], 2, "usage"),
        (&["full", "one", "-H", "count:=seven"], 2, "usage"),
        (&["full", "one", "--delay", "15"], 2, "usage"),
        (&["full", "one", "--delay", "31d"], 2, "usage"),
    ];
    for (arguments, code, problem) in runs {
        let ended = run(&rabbit.url(), &[&["publish", "--json"], arguments].concat()).await;
        assert_eq!(ended.json(code)["problem"], problem, "{ended:?}");
    }
    run(&rabbit.url(), &["publish", "nowhere", "one", "--allow-unroutable"]).await.says(0, "sent");
    Ok(())
}

#[rabbit_test]
async fn a_lost_confirm_is_code_7(rabbit: Rabbit, broker: Broker) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable("orders")).await?;
    broker.set_confirm_mode(ConfirmMode::Withhold).await;
    let cut = async {
        broker.wait_for_queue("orders", |queue| queue.ready == 1).await.unwrap();
        broker.drop_connections().await
    };
    let url = rabbit.url();
    let (ended, _) = tokio::join!(run(&url, &["publish", "orders", "one"]), cut);
    ended.says(7, "may or may not have arrived");
    Ok(())
}
