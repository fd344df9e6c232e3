//! Text, bytes, JSON with its type ids, and Java serialization.

use std::collections::BTreeMap;

use amqp_rabbit::{ByType, prelude::*};
use serde_json::json;

use crate::{peer::with_spring, support::*};

const TEXT: &str = "Grüße, 世界 🐇";
const GBK_HELLO: &[u8] = b"\xc4\xe3\xba\xc3";

#[test]
fn text_from_spring_is_read_in_its_charset() {
    with_spring(async |rabbit, spring| {
        let mut inbox = Inbox::<String>::on(&rabbit, RUST).await?;
        let samples = [
            ("UTF-8", TEXT),
            ("UTF-8", ""),
            ("UTF-8", "\"quoted\""),
            ("UTF-16", TEXT),
            ("UTF-16BE", TEXT),
            ("UTF-16LE", TEXT),
            ("GBK", "你好"),
            ("GB18030", TEXT),
            ("Big5", "訂單"),
            ("Shift_JIS", "注文"),
            ("EUC-KR", "주문"),
            ("ISO-8859-1", "Grüße"),
            ("windows-1251", "Заказ"),
            ("US-ASCII", "plain"),
        ];
        for (charset, text) in samples {
            spring.send(RUST, json!({"body": java_text(text), "format": {"charset": charset}})).await?;
            let (received, Message { properties, .. }) = inbox.next().await;
            assert_eq!(received, text, "{charset}");
            assert_eq!(properties.content_type.as_deref(), Some("text/plain"));
            assert_eq!(properties.content_encoding.as_deref(), Some(charset));
            assert_eq!(properties.delivery_mode, DeliveryMode::Persistent);
        }
        Ok(())
    });
}

#[test]
fn text_reaches_a_spring_listener_with_either_converter() {
    with_spring(async |rabbit, spring| {
        let template = rabbit.template();
        for converter in ["simple", "json"] {
            spring.listen(converter, "string", json!({"format": {"converter": converter}})).await?;
            template.convert_and_send("", converter, TEXT).await?;
            let seen = spring.next(converter).await?;
            assert_eq!(seen["body"], java_text(TEXT), "{converter}");
            assert_eq!(seen["contentType"], "text/plain");
            assert_eq!(seen["contentEncoding"], "UTF-8");
            assert_eq!(seen["persistent"], true);
        }
        let gbk = Message::new(GBK_HELLO).with_content_type("text/plain").with_content_encoding("GBK");
        template.send("", "simple", gbk).await?;
        assert_eq!(spring.next("simple").await?["body"], java_text("你好"));
        Ok(())
    });
}

#[test]
fn bytes_cross_unchanged() {
    with_spring(async |rabbit, spring| {
        // Larger than a frame.
        let bytes: Vec<u8> = (0..=255).cycle().take(140_000).collect();
        let mut inbox = Inbox::<Vec<u8>>::on(&rabbit, RUST).await?;
        spring.send(RUST, json!({"body": java("bytes", &bytes)})).await?;
        let (received, message) = inbox.next().await;
        assert!(received == bytes);
        assert_eq!(message.properties.content_type.as_deref(), Some("application/octet-stream"));

        spring.listen(JAVA, "bytes", json!({})).await?;
        rabbit.template().convert_and_send("", JAVA, &bytes).await?;
        let seen = spring.next(JAVA).await?;
        assert!(seen["body"] == java("bytes", &bytes));
        assert_eq!(seen["contentType"], "application/octet-stream");
        Ok(())
    });
}

#[test]
fn json_from_spring_is_read_as_the_parameter_says() {
    with_spring(async |rabbit, spring| {
        let mut inbox = Inbox::<Payload<Order>>::on(&rabbit, RUST).await?;
        for charset in ["UTF-8", "GB18030"] {
            let format = json!({"converter": "json", "charset": charset});
            spring.send(RUST, json!({"body": java_order(i64::MAX), "format": format})).await?;
            let (Payload(received), message) = inbox.next().await;
            assert_eq!(received, order(i64::MAX));
            assert_eq!(message.properties.content_type.as_deref(), Some("application/json"));
            assert_eq!(text_header(&message, "__TypeId__").as_deref(), Some(ORDER_CLASS));
        }

        let mut lists = Inbox::<Payload<Vec<Order>>>::on(&rabbit, "lists").await?;
        spring
            .send("lists", json!({"body": java("list", [java_order(1), java_order(2)]), "format": jackson()}))
            .await?;
        let (Payload(list), message) = lists.next().await;
        assert_eq!(list, [order(1), order(2)]);
        assert_eq!(text_header(&message, "__TypeId__").as_deref(), Some("java.util.ArrayList"));
        assert_eq!(text_header(&message, "__ContentTypeId__").as_deref(), Some("java.lang.Object"));

        let mut maps = Inbox::<Payload<BTreeMap<String, Order>>>::on(&rabbit, "maps").await?;
        spring.send("maps", json!({"body": java("map", json!({"a": java_order(3)})), "format": jackson()})).await?;
        let (Payload(map), message) = maps.next().await;
        assert_eq!(map, BTreeMap::from([("a".to_owned(), order(3))]));
        assert_eq!(text_header(&message, "__KeyTypeId__").as_deref(), Some("java.lang.Object"));
        Ok(())
    });
}

#[test]
fn json_needs_no_type_id_for_a_typed_spring_parameter() {
    with_spring(async |rabbit, spring| {
        let template = rabbit.template();
        for handler in ["order", "orders", "orderMap"] {
            spring.listen(handler, handler, json!({"format": jackson()})).await?;
        }
        template.convert_and_send("", "order", &order(1)).await?;
        let seen = spring.next("order").await?;
        assert_eq!(seen["body"], java_order(1));
        assert_eq!(seen["headers"].get("__TypeId__"), None);

        template.convert_and_send("", "orders", &[order(2), order(3)]).await?;
        assert_eq!(spring.next("orders").await?["body"], java("list", [java_order(2), java_order(3)]));
        template.convert_and_send("", "orderMap", &BTreeMap::from([("a", order(4))])).await?;
        assert_eq!(spring.next("orderMap").await?["body"], java("map", json!({"a": java_order(4)})));

        template.convert_and_send("", "order", &order(5)).type_id("no.such.Class").await?;
        assert_eq!(spring.next("order").await?["body"], java_order(5));
        template.send("", "order", template.converters().encode_as("application/vnd.shop+json", &order(6))?).await?;
        assert_eq!(spring.next("order").await?["body"], java_order(6));
        template.send("", "order", Message::new(serde_json::to_vec(&order(7))?)).await?;
        assert_eq!(spring.next("order").await?["body"], java_order(7));
        Ok(())
    });
}

#[test]
fn our_type_ids_pick_the_java_class_and_handler() {
    with_spring(async |rabbit, spring| {
        let template = rabbit.template().with_converters(Converters::new().with_type_id::<Order>(ORDER_CLASS));
        spring.listen(JAVA, "byType", json!({"format": jackson()})).await?;
        let refund = json!({"orderId": 2, "reason": "cold"});
        template.convert_and_send("", JAVA, &order(1)).await?;
        template.convert_and_send("", JAVA, &refund).type_id("refund").await?;
        template.convert_and_send("", JAVA, &vec![order(3)]).await?;
        template.convert_and_send("", JAVA, &BTreeMap::from([("a".to_owned(), order(4))])).await?;
        for (handler, body) in [
            ("order", java_order(1)),
            ("refund", java("refund", &refund)),
            ("default", java("list", [java_order(3)])),
            ("default", java("map", json!({"a": java_order(4)}))),
        ] {
            let seen = spring.next(JAVA).await?;
            assert_eq!((&seen["handler"], &seen["body"]), (&json!(handler), &body));
        }
        Ok(())
    });
}

#[test]
fn springs_type_ids_pick_our_handler() {
    with_spring(async |rabbit, spring| {
        let handlers = ByType::new()
            .on(ORDER_CLASS, async |order: Payload<Order>| format!("order {}", order.id))
            .on("refund", async || "refund")
            .otherwise(async || "other");
        serve(&rabbit, RUST, Listener::new(handlers).declare(QueueBuilder::durable(JAVA))).await?;
        let refund = java("refund", json!({"orderId": 2, "reason": "cold"}));
        for (body, chosen) in [(java_order(1), "order 1"), (refund, "refund"), (java("long", 3), "other")] {
            spring.send(RUST, json!({"body": body, "format": jackson(), "properties": {"replyTo": JAVA}})).await?;
            assert_eq!(rabbit.expect::<String>(JAVA).await, chosen);
        }
        Ok(())
    });
}

#[test]
fn a_json_string_loses_its_quotes_on_both_sides() {
    with_spring(async |rabbit, spring| {
        let text = "say \"茶\"\n";
        let mut inbox = Inbox::<String>::on(&rabbit, RUST).await?;
        spring.send(RUST, json!({"body": java_text(text), "format": jackson()})).await?;
        let (received, message) = inbox.next().await;
        assert_eq!(received, text);
        assert_eq!(message.body, r#""say \"茶\"\n""#);

        spring.listen(JAVA, "string", json!({"format": jackson()})).await?;
        let template = rabbit.template();
        template.send("", JAVA, template.converters().encode_as("application/json", text)?).await?;
        assert_eq!(spring.next(JAVA).await?["body"], java_text(text));
        Ok(())
    });
}

#[test]
fn a_serialized_java_object_is_parked_intact_with_advice() {
    with_spring(async |rabbit, spring| {
        let _inbox = Inbox::<Payload<Order>>::on(&rabbit, RUST).await?;
        spring.send(RUST, json!({"body": java_order(1)})).await?;
        let letter = rabbit.expect_dead_letter(RUST).await;
        assert!(letter.reason.as_deref().is_some_and(|why| why.contains("JSON message converter")), "{letter:?}");

        rabbit.admin().declare(QueueBuilder::durable(JAVA)).await?;
        rabbit.template().send("", JAVA, letter.message).await?;
        let seen = spring.receive(JAVA).await?;
        assert_eq!(seen["contentType"], "application/x-java-serialized-object");
        assert_eq!(seen["body"], java_order(1));
        Ok(())
    });
}
