//! What a send puts on the wire: bodies, properties, headers and the work of post-processors.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

#[rabbit_test]
async fn every_property_arrives_as_it_was_sent(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    let message = Message::new("body")
        .with_content_type("application/x-order")
        .with_content_encoding("identity")
        .with_correlation_id("相关")
        .with_reply_to("replies/key")
        .with_message_id("id-1")
        .with_kind("order.placed")
        .with_user_id(rabbit.config().connection.credentials.username)
        .with_app_id("shop")
        .with_cluster_id("east")
        .with_delivery_mode(DeliveryMode::Transient)
        .with_priority(7)
        .with_expiration(Duration::from_secs(3600))
        .with_timestamp(std::time::UNIX_EPOCH + Duration::from_secs(1_700_000_000));
    template.send("", "orders", message.clone()).await?;
    assert_eq!(next(&template, "orders").await?, message);
    Ok(())
}

#[rabbit_test]
async fn every_header_type_arrives_as_it_was_sent(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    let values = vec![
        Value::Bool(true),
        Value::I8(i8::MIN),
        Value::U8(u8::MAX),
        Value::I16(i16::MIN),
        Value::U16(u16::MAX),
        Value::I32(i32::MIN),
        Value::U32(u32::MAX),
        Value::I64(i64::MIN),
        Value::F32(1.5),
        Value::F64(-2.25),
        Value::Decimal { scale: 2, value: 1999 },
        Value::String("naïve\0".into()),
        Value::BinaryString(vec![0xFF, 0]),
        Value::Bytes(vec![0, 0xFE]),
        Value::Timestamp(1_700_000_000),
        Value::Table([("inner", 1)].into()),
        Value::Void,
    ];
    let headers = values.iter().enumerate().map(|(index, value)| (format!("h{index}"), value.clone()));
    let message = Message::default().with_headers(headers).with_header("all", values).with_message_id("1");
    template.send("", "orders", message.clone()).await?;
    assert_eq!(next(&template, "orders").await?, message);
    Ok(())
}

#[rabbit_test]
async fn values_go_as_json_text_or_bytes_persistent_and_with_unique_ids(rabbit: Rabbit) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Order {
        id: u32,
    }
    let template = connect(rabbit.config(), &["orders"]).await?;
    template.convert_and_send("", "orders", &Order { id: 1 }).await?;
    template.convert_and_send("", "orders", "héllo").await?;
    template.convert_and_send("", "orders", &vec![1_u8, 2, 3]).await?;

    let mut ids = std::collections::HashSet::new();
    for (content_type, body) in [
        ("application/json", &br#"{"id":1}"#[..]),
        ("text/plain", "héllo".as_bytes()),
        ("application/octet-stream", &[1, 2, 3]),
    ] {
        let Message { body: arrived, properties } = next(&template, "orders").await?;
        assert_eq!((properties.content_type.as_deref(), &*arrived), (Some(content_type), body));
        assert_eq!(properties.delivery_mode, DeliveryMode::Persistent);
        assert!(properties.headers.is_empty());
        assert!(ids.insert(properties.message_id.expect("no id")));
    }
    Ok(())
}

#[rabbit_test]
async fn the_options_of_a_send_reach_the_wire_and_its_correlation_data_does_not(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["orders"]).await?;
    let send = template.send("", "orders", Message::new("1")).type_id("com.shop.Order").message_id("id").priority(3);
    send.expiration(Duration::from_secs(60)).transient().correlation("private").await?;
    let expected = Message::new("1").with_header("__TypeId__", "com.shop.Order").with_message_id("id").with_priority(3);
    let expected = expected.with_expiration(Duration::from_secs(60)).with_delivery_mode(DeliveryMode::Transient);
    assert_eq!(next(&template, "orders").await?, expected);
    Ok(())
}

#[rabbit_test]
async fn an_expired_message_is_dead_lettered(rabbit: Rabbit) -> Result<()> {
    let template = rabbit.template();
    template.admin().declare(QueueBuilder::durable("offers").with_dead_letter_queue()).await?;
    template.convert_and_send("", "offers", &1).expiration(Duration::from_micros(1)).await?;
    let death = next(&template, "offers.dlq").await?.deaths().remove(0);
    assert_eq!((&*death.reason, death.original_expiration), ("expired", Some(Duration::from_millis(1))));
    Ok(())
}

#[rabbit_test]
async fn cc_and_bcc_route_copies(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["cc", "bcc"]).await?;
    template.convert_and_send("", "nobody", &1).header("CC", vec!["cc"]).header("BCC", vec!["bcc"]).await?;
    assert_eq!((depth(&template, "cc").await, depth(&template, "bcc").await), (1, 1));
    assert_eq!(verdict(&template.convert_and_send("", "nobody", &1).header("BCC", vec!["none"]).await), "unroutable");
    Ok(())
}

fn append(step: &'static str) -> impl Fn(&mut Message) + Send + Sync + 'static {
    move |message| message.body = [&message.body[..], step.as_bytes()].concat().into()
}

#[rabbit_test]
async fn post_processors_run_in_order_and_only_for_their_template(rabbit: Rabbit) -> Result<()> {
    let plain = connect(rabbit.config(), &["steps"]).await?;
    let template = plain.clone().before_publish(append("c")).before_publish(append("d"));
    let template = template.after_receive(append("e")).after_receive(append("f"));
    template.convert_and_send("", "steps", ">").post_process(append("a")).process_with(append("b")).await?;
    assert_eq!(drain::<String>(&template, "steps").await?, [">abcdef"]);
    plain.convert_and_send("", "steps", ">").await?;
    assert_eq!(drain::<String>(&plain, "steps").await?, [">"]);
    Ok(())
}

#[rabbit_test]
async fn a_failing_post_processor_stops_the_send_and_puts_a_received_message_back(rabbit: Rabbit) -> Result<()> {
    struct NoKey;
    impl amqp_rabbit::MessagePostProcessor for NoKey {
        fn process(&self, _: &mut Message) -> Result<(), BoxError> {
            Err("no signing key".into())
        }
    }
    let plain = connect(rabbit.config(), &["signed"]).await?;
    let failing = plain.clone().before_publish(NoKey).after_receive(NoKey);
    assert_mentions(failing.convert_and_send("", "signed", &1).await.unwrap_err(), &["no signing key"]);
    assert_eq!(verdict(&plain.convert_and_send("", "signed", &2).process_with(NoKey).await), "invalid");
    plain.convert_and_send("", "signed", &3).await?;
    assert_mentions(failing.receive("signed").await.unwrap_err(), &["no signing key", "put back"]);
    assert_eq!(drain::<u32>(&plain, "signed").await?, [3]);
    Ok(())
}
