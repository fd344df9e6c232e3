//! Compression and batches.

use amqp_rabbit::{batch, prelude::*};
use serde_json::json;

use crate::{peer::with_spring, support::*};

#[test]
fn what_spring_compresses_is_unpacked() {
    with_spring(async |rabbit, spring| {
        let text = "你好".repeat(500);
        let mut texts = Inbox::<String>::on(&rabbit, RUST).await?;
        let mut orders = Inbox::<Payload<Order>>::on(&rabbit, "orders").await?;
        for compress in ["gzip", "deflate"] {
            for charset in ["UTF-8", "GBK"] {
                let format = json!({"compress": compress, "charset": charset});
                spring.send(RUST, json!({"body": java_text(&text), "format": format})).await?;
                assert_eq!(texts.next().await.0, text, "{format}");
            }
            let format = json!({"compress": compress, "converter": "json"});
            spring.send("orders", json!({"body": java_order(1), "format": format})).await?;
            assert_eq!(*orders.next().await.0, order(1), "{format}");
        }
        Ok(())
    });
}

#[test]
fn both_sides_mark_compression_alike() {
    with_spring(async |rabbit, spring| {
        rabbit.admin().declare(QueueBuilder::durable(RUST)).await?;
        for (name, compress) in [("gzip", Compress::gzip()), ("deflate", Compress::deflate())] {
            // Post-processors see a message before it is unpacked.
            let template = rabbit.template().after_receive(|message: &mut Message| {
                let marks = format!("{:?}", (&message.properties.content_encoding, &message.properties.headers));
                message.properties.headers.insert("marks", marks);
            });
            spring.send(RUST, json!({"body": java_text("tea"), "format": {"compress": name}})).await?;
            template.convert_and_send("", RUST, "tea").process_with(compress).await?;
            let mut marks = Vec::new();
            while let Some(message) = template.receive(RUST).await? {
                marks.extend(text_header(&message, "marks"));
            }
            let [springs, ours] = &marks[..] else { panic!("{marks:?}") };
            assert_eq!(springs, ours);
            assert!(ours.contains(&format!("{name}, UTF-8")) && ours.contains("springAutoDecompress"), "{ours}");
        }
        Ok(())
    });
}

#[test]
fn spring_unpacks_what_we_compress() {
    with_spring(async |rabbit, spring| {
        let text = "你好".repeat(500);
        spring.listen(JAVA, "string", json!({})).await?;
        spring.listen("orders", "order", json!({"format": jackson()})).await?;
        for compress in [Compress::gzip(), Compress::deflate()] {
            let template = rabbit.template().before_publish(compress);
            template.convert_and_send("", JAVA, &text).await?;
            assert_eq!(spring.next(JAVA).await?["body"], java_text(&text), "{compress:?}");
            template.convert_and_send("", "orders", &order(1)).await?;
            assert_eq!(spring.next("orders").await?["body"], java_order(1), "{compress:?}");
        }
        Ok(())
    });
}

#[test]
fn springs_batches_are_split() {
    with_spring(async |rabbit, spring| {
        let mut inbox = Inbox::<Payload<Order>>::on(&rabbit, RUST).await?;
        for (size, compress) in [(3, "none"), (1, "none"), (3, "gzip"), (3, "deflate")] {
            let parts: Vec<_> = (0..size).map(java_order).collect();
            spring.send(RUST, json!({"batch": parts, "format": {"converter": "json", "compress": compress}})).await?;
            for id in 0..size {
                assert_eq!(*inbox.next().await.0, order(id), "{size} parts, {compress}");
            }
        }
        Ok(())
    });
}

#[test]
fn both_sides_frame_a_batch_alike() {
    with_spring(async |rabbit, spring| {
        rabbit.admin().declare(QueueBuilder::durable(RUST)).await?;
        for parts in [&["one", "", "三"][..], &["alone"]] {
            spring.send(RUST, json!({"batch": Vec::from_iter(parts.iter().map(|part| java_text(part)))})).await?;
            let springs = rabbit.expect_message(RUST).await;
            let ours = batch::pack(parts.iter().map(|part| Message::text(*part)).collect())?;
            assert_eq!((springs.body, springs.properties.headers), (ours.body, ours.properties.headers));
        }
        Ok(())
    });
}

#[test]
fn spring_splits_our_batches() {
    with_spring(async |rabbit, spring| {
        spring.listen(JAVA, "order", json!({"format": jackson()})).await?;
        let plain = rabbit.template();
        let zipping = rabbit.template().before_publish(Compress::gzip());
        for (size, template) in [(3, &plain), (1, &plain), (3, &zipping)] {
            template.convert_and_send_batch("", JAVA, (0..size).map(order)).await?;
            for id in 0..size {
                assert_eq!(spring.next(JAVA).await?["body"], java_order(id));
            }
        }
        Ok(())
    });
}
