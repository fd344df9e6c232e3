//! Messages that other clients can send and lapin cannot read. None may stop a listener.

use amqp_rabbit::{prelude::*, test::*};
use tokio::{io::AsyncWriteExt, net::TcpStream};

use super::support::*;

fn short(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&[bytes.as_ref().len() as u8], bytes.as_ref()].concat()
}

fn long(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&(bytes.as_ref().len() as u32).to_be_bytes(), bytes.as_ref()].concat()
}

fn frame(kind: u8, channel: u8, parts: &[&[u8]]) -> Vec<u8> {
    [&[kind, 0, channel], &long(parts.concat())[..], &[0xce]].concat()
}

/// Publishes the body `1` to `amq.fanout` byte by byte. Keep the socket until the message has arrived.
async fn publish_raw(rabbit: &Rabbit, key: &[u8], headers: &[u8], correlation_id: &[u8]) -> anyhow::Result<TcpStream> {
    let settings = rabbit.config().connection;
    let login = format!("\0{}\0{}", settings.credentials.username, settings.credentials.password);
    let start_ok = frame(1, 0, &[&[0, 10, 0, 11], &long(""), &short("PLAIN"), &long(login), &short("en_US")]);
    let tune_ok = frame(1, 0, &[&[0, 10, 0, 31], &[0, 1], &131_072_u32.to_be_bytes(), &[0, 0]]);
    let open = frame(1, 0, &[&[0, 10, 0, 40], &short(&settings.vhost), &[0, 0]]);
    let open_channel = frame(1, 1, &[&[0, 20, 0, 10], &[0]]);
    let publish = frame(1, 1, &[&[0, 60, 0, 40], &[0, 0], &short("amq.fanout"), &short(key), &[0]]);
    let header =
        frame(2, 1, &[&[0, 60, 0, 0], &1_u64.to_be_bytes(), &[0x24, 0], &long(headers), &short(correlation_id)]);
    let body = frame(3, 1, &[b"1"]);

    let mut socket = TcpStream::connect((&*settings.addresses[0].host, settings.addresses[0].port)).await?;
    let frames = [b"AMQP\0\0\x09\x01".to_vec(), start_ok, tune_ok, open, open_channel, publish, header, body];
    socket.write_all(&frames.concat()).await?;
    Ok(socket)
}

async fn on_fanout(rabbit: &Rabbit) -> anyhow::Result<(RunningApp, Puppet)> {
    let (listener, puppet) = puppet();
    Ok((start(rabbit, listener.declare(BindingBuilder::bind(WORK).to("amq.fanout").build())).await?, puppet))
}

#[rabbit_test]
async fn a_key_a_header_name_and_a_correlation_id_that_are_not_utf_8(rabbit: Rabbit) -> anyhow::Result<()> {
    let (app, mut puppet) = on_fanout(&rabbit).await?;
    let _socket = publish_raw(&rabbit, b"k\xff", b"\x02h\xfet\x01", b"\xff\0\x80").await?;

    let call = puppet.next().await;
    assert_eq!((&*call.info.routing_key, call.info.redelivered), ("k\u{10FFFF}", false));
    call.fail(HandlerError::fatal("no"));
    let parked = take(&rabbit, PARKED).await;
    assert_eq!(parked.properties.correlation_id.as_deref(), Some("\u{10FFFF}\0\u{10FF80}"));
    assert_eq!(parked.header("h\u{10FFFE}")?, Some(true));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn headers_nested_too_deep_are_parked_with_their_bytes(rabbit: Rabbit) -> anyhow::Result<()> {
    let (app, mut puppet) = on_fanout(&rabbit).await?;
    let nested = (0..100).fold(b"V".to_vec(), |inner, _| [&b"A"[..], &long(inner)].concat());
    let headers = [short("deep"), nested].concat();
    let _socket = publish_raw(&rabbit, b"", &headers, b"id").await?;

    let parked = take(&rabbit, PARKED).await;
    assert_holds(reason(&parked), "nested too deep");
    assert_eq!(parked.properties.headers.get("x-unreadable-headers"), Some(&Value::Bytes(headers)));
    send(&rabbit, [2]).await;
    assert_eq!(puppet.pass(1).await, [2]);
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn header_values_of_every_type_are_handled_and_parked_and_the_connection_lives(
    rabbit: Rabbit,
) -> anyhow::Result<()> {
    // Each of these characters stands for one byte that is not UTF-8.
    let binary = "\u{10FFFF}\0\u{10FF80}id";
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener.declare(BindingBuilder::bind(WORK).to("amq.fanout").build())).await?;
    let mut events = app.events();
    let values = [
        Value::Bytes(vec![0, 0xff]),
        Value::BinaryString(vec![0xc3, 0x28]),
        Value::I8(-1),
        Value::U8(255),
        Value::I16(-1),
        Value::U16(u16::MAX),
        Value::U32(u32::MAX),
        Value::I64(i64::MIN),
        Value::Decimal { scale: 2, value: 150 },
        Value::Timestamp(u64::MAX),
        Value::Void,
    ];
    let sent = json(1).with_correlation_id(binary).with_header("\u{10FFFE}", Value::Array(values.into()));
    rabbit.template().send("amq.fanout", "key", sent.clone()).await?;

    let call = puppet.next().await;
    assert_eq!(call.message.properties.headers, sent.properties.headers);
    call.fail(HandlerError::fatal("no"));
    let parked = take(&rabbit, PARKED).await.properties;
    assert_eq!(parked.correlation_id.as_deref(), Some(binary));
    assert_eq!(parked.headers.get("\u{10FFFE}"), sent.properties.headers.get("\u{10FFFE}"));
    assert!(matches!(until_event(&mut events, |_| true).await, Event::Parked { .. }));
    finish(&rabbit, app).await
}

#[rabbit_test]
async fn a_header_of_200_kb_from_the_broker_is_handled_and_parked(
    rabbit: Rabbit,
    broker: Broker,
) -> anyhow::Result<()> {
    let (listener, mut puppet) = puppet();
    let app = start(&rabbit, listener).await?;
    let (huge, mut message) = ("x".repeat(200_000), amqp_broker::Message::new("", WORK, "1"));
    message.properties.headers = amqp_broker::Table::new().with("huge", &*huge);
    broker.publish(message).await?;

    puppet.next().await.fail(HandlerError::fatal("no"));
    assert!(text(&take(&rabbit, PARKED).await, "huge") == huge);
    finish(&rabbit, app).await
}
