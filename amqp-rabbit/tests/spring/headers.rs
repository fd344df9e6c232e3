//! Headers with their types, and the other properties.

use amqp_rabbit::{Table, prelude::*};
use serde_json::{Value as Json, json};

use crate::{peer::with_spring, support::*};

/// Each value as Java has it and as we do.
fn pairs() -> Vec<(&'static str, Json, Value)> {
    // Above 1024 bytes, Spring keeps the client's own string type.
    let long_text = "长".repeat(1000);
    let nested = java("map", json!({"ids": java("list", [java("int", 1), java_text("二")])}));
    vec![
        ("text", java_text("Grüße 🐇"), "Grüße 🐇".into()),
        ("long-text", java_text(&long_text), long_text.into()),
        ("名字", java_text(""), "".into()),
        ("flag", java("boolean", true), true.into()),
        ("byte", java("byte", i8::MIN), Value::I8(i8::MIN)),
        ("short", java("short", i16::MIN), Value::I16(i16::MIN)),
        ("int", java("int", i32::MIN), Value::I32(i32::MIN)),
        ("long", java("long", i64::MAX), Value::I64(i64::MAX)),
        ("float", java("float", 1.5), Value::F32(1.5)),
        ("double", java("double", -0.1), Value::F64(-0.1)),
        ("price", java("decimal", 12.34), Value::Decimal { scale: 2, value: 1234 }),
        ("refund", java("decimal", -12.34), Value::Decimal { scale: 2, value: -1234 }),
        ("time", java("timestamp", 1_700_000_000), Value::Timestamp(1_700_000_000)),
        ("bytes", java("bytes", [0, 255]), Value::Bytes(vec![0, 255])),
        ("nothing", java("null", ()), Value::Void),
        ("nested", nested, Table::from([("ids", vec![Value::I32(1), "二".into()])]).into()),
    ]
}

#[test]
fn springs_headers_keep_their_types() {
    with_spring(async |rabbit, spring| {
        let mut inbox = Inbox::<String>::on(&rabbit, RUST).await?;
        let headers = Json::from_iter(pairs().into_iter().map(|(name, java, _)| (name, java)));
        spring.send(RUST, json!({"body": java_text("tea"), "properties": {"headers": headers}})).await?;
        let (_, message) = inbox.next().await;
        for (name, _, ours) in pairs() {
            assert_eq!(message.properties.headers.get(name), Some(&ours), "{name}");
        }
        for (name, number) in [("byte", -128), ("short", -32768), ("int", i32::MIN.into()), ("long", i64::MAX)] {
            assert_eq!(message.header::<i64>(name)?, Some(number));
        }
        assert_eq!(message.header::<f64>("refund")?, Some(-12.34));
        Ok(())
    });
}

#[test]
fn our_headers_keep_their_types() {
    with_spring(async |rabbit, spring| {
        spring.listen(JAVA, "string", json!({})).await?;
        let mut pairs = pairs();
        // Java has no unsigned types, and takes a wider one.
        pairs.extend([
            ("u8", java("int", u8::MAX), u8::MAX.into()),
            ("u16", java("int", u16::MAX), u16::MAX.into()),
            ("u32", java("long", u32::MAX), u32::MAX.into()),
        ]);
        let message = Message::text("tea").with_headers(pairs.iter().map(|(name, _, ours)| (*name, ours.clone())));
        rabbit.template().send("", JAVA, message).await?;
        let seen = spring.next(JAVA).await?;
        for (name, java, _) in pairs {
            assert_eq!(seen["headers"][name], java, "{name}");
        }
        Ok(())
    });
}

#[test]
fn properties_survive_a_trip_from_spring_and_back() {
    with_spring(async |rabbit, spring| {
        rabbit
            .admin()
            .declare(Topology::new().with(QueueBuilder::durable(RUST)).with(QueueBuilder::durable(JAVA)))
            .await?;
        let user = rabbit.config().connection.credentials.username;
        let properties = json!({
            "messageId": "m-1", "correlationId": "c-一", "replyTo": "shop/answers", "type": "placed", "userId": user,
            "priority": 7, "expiration": "600000",
        });
        spring.send(RUST, json!({"body": java_text("tea"), "properties": properties})).await?;
        let expected = Message::text("tea")
            .with_message_id("m-1")
            .with_correlation_id("c-一")
            .with_reply_to("shop/answers")
            .with_kind("placed")
            .with_user_id(user)
            .with_priority(7)
            .with_expiration(Duration::from_secs(600));
        assert_eq!(rabbit.expect_message(RUST).await, expected);

        rabbit.template().send("", JAVA, expected).await?;
        let seen = spring.receive(JAVA).await?;
        for (name, value) in properties.as_object().unwrap() {
            assert_eq!(&seen[name], value, "{name}");
        }
        Ok(())
    });
}
