//! Batches and compression.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

#[rabbit_test]
async fn a_batch_is_one_message_in_springs_format(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["lines"]).await?;
    template.convert_and_send_batch("", "lines", [1, 22]).await?;
    let batch = next(&template, "lines").await?;
    assert_eq!(&*batch.body, b"\0\0\0\x011\0\0\0\x0222");
    assert_eq!(batch.header::<String>("springBatchFormat")?.as_deref(), Some("lengthHeader4"));
    assert_eq!(batch.header::<u32>("amqp_batchSize")?, Some(2));

    template.convert_and_send_batch("", "lines", [1]).await?;
    assert_eq!(&*next(&template, "lines").await?.body, b"1");
    assert_eq!(verdict(&template.convert_and_send_batch("", "lines", [0; 0]).await), "invalid");
    Ok(())
}

#[rabbit_test]
async fn a_batch_of_strings_goes_as_text(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["lines"]).await?;
    let owned = vec!["a".to_owned(), "b".to_owned()];
    template.convert_and_send_batch("", "lines", ["a", "b"]).await?;
    template.convert_and_send_batch("", "lines", &owned).await?;
    template.convert_and_send_batch("", "lines", owned).await?;
    for _ in 0..3 {
        assert_eq!(&*next(&template, "lines").await?.body, b"\0\0\0\x01a\0\0\0\x01b");
    }
    Ok(())
}

#[rabbit_test]
async fn a_listener_unpacks_a_compressed_batch(rabbit: Rabbit) -> Result<()> {
    let (listener, mut seen) = recorder("lines");
    let app = RabbitApp::new(rabbit.config()).topology(fanout("lines")).listener(listener).start().await?;
    let template = app.template().before_publish(Compress::gzip());
    template.convert_and_send_batch("lines", "", 1..=3).header("tenant", "a").await?;
    for expected in ["1", "2", "3"] {
        let (part, _) = seen.next().await;
        assert_eq!(part.body, expected);
        assert!(part.properties.headers.contains_key("tenant"));
    }
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn compressed_messages_are_small_on_the_wire_and_unpacked_when_received(rabbit: Rabbit) -> Result<()> {
    let (template, text) = (connect(rabbit.config(), &["texts"]).await?, "größe ".repeat(10_000));
    let (record, mut on_the_wire) = Seen::new();
    let template = template.after_receive(move |message: &mut Message| drop(record(message.clone())));
    for (compress, encoding) in [(Compress::gzip(), "gzip, UTF-8"), (Compress::deflate(), "deflate, UTF-8")] {
        template.convert_and_send("", "texts", &text).process_with(compress).await?;
        assert!(next_value::<String>(&template, "texts").await? == text);
        let packed = on_the_wire.next().await;
        assert!(packed.body.len() < 1000);
        assert_eq!(packed.properties.content_encoding.as_deref(), Some(encoding));
    }
    Ok(())
}

#[rabbit_test]
async fn a_message_that_unpacks_past_the_limit_stays_in_its_queue(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["zeros"]).await?;
    template.convert_and_send("", "zeros", &vec![0_u8; 100_000]).process_with(Compress::gzip()).await?;
    let refused = template.clone().with_decompression_limit(99_999).receive("zeros").await;
    assert!(matches!(refused, Err(ReceiveError::Undecodable { .. })), "{refused:?}");
    assert_eq!(next(&template, "zeros").await?.body.len(), 100_000);
    Ok(())
}
