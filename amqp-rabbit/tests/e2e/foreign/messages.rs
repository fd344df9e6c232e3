//! Each such message is handled or parked, keeps its bytes, and leaves the connection alive.

use amqp_rabbit::{Events, prelude::*, test::*};
use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::client::*;
use crate::rig::*;

const BINARY: &[u8] = b"\xFF\xFE\x00id\xF4\x8F\xBC\x80\xC3";

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// A listener on "in" that fails each message whose body is "fail", and replies to the others.
struct Service {
    app: TestApp,
    events: Events,
    seen: Seen<(Message, DeliveryInfo)>,
    foreigner: Foreigner,
}

impl Service {
    async fn start(rabbit: &Rabbit, config: RabbitConfig) -> Result<Self> {
        let (record, seen) = Seen::new();
        let handler = move |message: Message, info: DeliveryInfo| {
            let fails = message.body == "fail";
            drop(record((message, info)));
            std::future::ready(if fails { Err(HandlerError::fatal("asked to")) } else { Ok("reply") })
        };
        let topology = fanout("in").with([QueueBuilder::durable("out"), QueueBuilder::durable("in.dlq")]);
        let app =
            RabbitApp::new(config).topology(topology).listener(Listener::new(handler).queues("in").send_to("out"));
        let app = rabbit.adopt(app.start().await?);
        Ok(Self { events: app.events(), app, seen, foreigner: Foreigner::connect(rabbit.config()).await? })
    }

    async fn properties_in(&mut self, queue: &str) -> Result<Vec<u8>> {
        until_depth(&self.app.template(), queue, 1).await;
        self.foreigner.get_properties(queue).await
    }

    /// An ordinary message gets through, and no connection was lost.
    async fn assert_unharmed(mut self) -> Result<()> {
        self.app.template().convert_and_send("in", "", "ordinary").await?;
        while self.seen.next().await.0.body != "ordinary" {}
        while let Some(event) = cancel_after(1, self.events.recv()).await.flatten() {
            assert!(!matches!(event, Event::Disconnected { .. } | Event::Interrupted { .. }), "{event:?}");
        }
        Ok(())
    }
}

#[rabbit_test]
async fn a_reply_carries_a_binary_correlation_id_or_message_id_back_unchanged(rabbit: Rabbit) -> Result<()> {
    let mut service = Service::start(&rabbit, rabbit.config()).await?;
    for id in [BINARY, &[0xFF; 255]] {
        for request in [
            properties(CORRELATION_ID | REPLY_TO, &[short(id), short(b"out")]),
            properties(REPLY_TO | MESSAGE_ID, &[short(b"out"), short(id)]),
        ] {
            service.foreigner.publish("in", b"", &request, b"ask").await?;
            assert!(holds(&service.properties_in("out").await?, &short(id)));
        }
    }
    service.assert_unharmed().await
}

#[rabbit_test]
async fn binary_keys_and_header_names_are_handled_and_parked_with_their_bytes(rabbit: Rabbit) -> Result<()> {
    let mut service = Service::start(&rabbit, rabbit.config()).await?;
    let header = field(BINARY, b'S', BINARY);
    for key in [b"key\0".as_slice(), BINARY, &[0xFF; 255]] {
        service.foreigner.publish("in", key, &properties(HEADERS, &[long(&header)]), b"fail").await?;
        let (message, info) = service.seen.next().await;
        assert_eq!(
            message.properties.headers.iter().map(|(_, value)| value.as_bytes()).collect::<Vec<_>>(),
            [Some(BINARY)]
        );
        assert!(info.routing_key.chars().count() >= key.len());
        assert!(holds(&service.properties_in("in.dlq").await?, &header));
    }
    service.assert_unharmed().await
}

#[rabbit_test]
async fn headers_nested_250_deep_are_parked_with_their_bytes(rabbit: Rabbit) -> Result<()> {
    let mut service = Service::start(&rabbit, rabbit.config()).await?;
    for depth in [64, 65, 250] {
        let nested = (0..depth).fold(Vec::new(), |inner, _| field(b"n", b'F', &inner));
        service.foreigner.publish("in", b"", &properties(HEADERS, &[long(&nested)]), b"fail").await?;
        assert!(holds(&service.properties_in("in.dlq").await?, &nested), "{depth} deep");
    }
    service.assert_unharmed().await
}

/// Brokers refuse such a type from a publisher, so a proxy writes it into the delivery.
#[rabbit_test]
async fn a_header_of_an_unknown_type_is_parked_with_its_bytes(rabbit: Rabbit) -> Result<()> {
    let proxy = Proxy::relaying(rabbit.config(), async |client, broker| {
        let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) =
            (client.into_split(), broker.into_split());
        let rewrite = async {
            let mut previous = [0; 4];
            loop {
                let mut bytes = Vec::with_capacity(1 << 16);
                anyhow::ensure!(from_broker.read_buf(&mut bytes).await? > 0);
                for byte in &mut bytes {
                    *byte = if previous == *b"\x03odd" { b'Z' } else { *byte };
                    previous = [previous[1], previous[2], previous[3], *byte];
                }
                to_client.write_all(&bytes).await?;
            }
        };
        tokio::select! {
            copied = tokio::io::copy(&mut from_client, &mut to_broker) => Ok(copied.map(drop)?),
            rewritten = rewrite => rewritten,
        }
    });
    let proxy = proxy.await?;
    let mut service = Service::start(&rabbit, proxy.config()).await?;
    service.foreigner.publish("in", b"", &properties(HEADERS, &[long(&field(b"odd", b'S', b"value"))]), b"any").await?;
    assert!(holds(&service.properties_in("in.dlq").await?, &field(b"odd", b'Z', b"value")));
    let app = service.app.clone();
    service.assert_unharmed().await?;
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn headers_that_fill_a_frame_are_handled_parked_and_replayed(rabbit: Rabbit) -> Result<()> {
    for config in [rabbit.config(), rabbit.config().frame_max(8192)] {
        let mut service = Service::start(&rabbit, config).await?;
        let (template, value) = (service.app.template(), vec![b'x'; FRAME_MAX - 36]);
        service
            .foreigner
            .publish("in", b"", &properties(HEADERS, &[long(&field(b"full", b'x', &value))]), b"fail")
            .await?;
        for _ in 0..2 {
            let (message, _) = service.seen.next().await;
            assert!(message.body == "fail" && message.header::<Bytes>("full")?.is_some_and(|it| it == value));
            until_depth(&template, "in.dlq", 1).await;
            assert_eq!(template.dead_letters("in.dlq").replay().await?.replayed, 1);
        }
        assert_eq!(next(&template, "in.dlq").await?.body, "fail");
        let app = service.app.clone();
        service.assert_unharmed().await?;
        app.shutdown().await?;
    }
    Ok(())
}

#[rabbit_test]
async fn a_polled_message_with_odd_properties_is_forwarded_with_its_bytes(rabbit: Rabbit) -> Result<()> {
    let template = connect(rabbit.config(), &["in", "out"]).await?;
    let mut foreigner = Foreigner::connect(rabbit.config()).await?;
    let in_microseconds = 1_700_000_000_000_000_u64.to_be_bytes().to_vec();
    let fields = [short(BINARY), short(b""), in_microseconds];
    foreigner.publish("", b"in", &properties(CORRELATION_ID | MESSAGE_ID | TIMESTAMP, &fields), b"body").await?;
    template.send("", "out", next(&template, "in").await?).await?;
    assert!(foreigner.get_properties("out").await?.ends_with(&fields.concat()));

    foreigner.publish("", b"in", &properties(0, &[]), b"7").await?;
    assert_eq!(next_value::<u32>(&template, "in").await?, 7);
    Ok(())
}

#[rabbit_test]
async fn a_copy_with_a_binary_key_that_has_no_route_is_seen_to_come_back(rabbit: Rabbit) -> Result<()> {
    let source = QueueBuilder::durable("in").dead_letter_exchange("amq.direct");
    let topology = Topology::new().with(source).with(BindingBuilder::bind("in").to("amq.fanout"));
    let fails = async |_: Message| Err::<(), _>(HandlerError::fatal("asked to"));
    rabbit.start(rabbit.app().topology(topology).listener(Listener::new(fails).queues("in"))).await?;

    let mut foreigner = Foreigner::connect(rabbit.config()).await?;
    foreigner.publish("amq.fanout", b"k\xFF", &properties(0, &[]), b"kept").await?;
    assert_eq!(rabbit.expect_dead_letter("in").await.message.body, "kept");
    Ok(())
}
