use std::time::Duration;

use amqp_broker::{Broker, Message, QueueSpec};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::client::{Client, NO_PROPERTIES, Reply, announce, consume, frame, handshake, long, method, publish, short};
use crate::{broker_with, soon};

fn with_headers(table: &[u8]) -> Vec<u8> {
    [&[0x20, 0][..], &long(table)].concat()
}

fn nested(depth: usize) -> Vec<u8> {
    with_headers(&(1..depth).fold(Vec::new(), |inner, _| [&b"\x01kF"[..], &long(&inner)].concat()))
}

#[tokio::test]
async fn bad_input_ends_only_its_own_channel_or_connection() {
    let broker = broker_with(&[]).await;
    let mut bystander = Client::consuming(broker.addr(), "work").await;
    let mut unended = frame(8, 0, &[]);
    unended[7] = 0;
    for (what, input, expected) in [
        ("a frame of 4 GiB", vec![1, 0, 1, 255, 255, 255, 255], Reply::ConnectionClose(501)),
        ("no end marker", unended, Reply::ConnectionClose(501)),
        ("an unknown frame type", frame(9, 1, b"?"), Reply::ConnectionClose(501)),
        ("a cut method", method(50, 10, &[&[0, 0, 200]]), Reply::ConnectionClose(501)),
        ("a body with no publish", frame(3, 1, b"?"), Reply::ConnectionClose(505)),
        (
            "too much body",
            [announce("work", NO_PROPERTIES, 1), frame(3, 1, b"12")].concat(),
            Reply::ConnectionClose(501),
        ),
        ("a deep table", publish("work", &nested(5000), b""), Reply::ConnectionClose(501)),
        ("an unknown field type", publish("work", &with_headers(b"\x01k?"), b""), Reply::ConnectionClose(541)),
        ("a body over the limit", announce("work", NO_PROPERTIES, (16 << 20) + 1), Reply::ChannelClose(406)),
        ("a body of 16 EiB", announce("work", NO_PROPERTIES, u64::MAX), Reply::ChannelClose(406)),
    ] {
        assert_eq!(Client::open(broker.addr()).await.ask(&input).await, expected, "{what}");
        bystander.expect_nothing().await;
    }
}

#[tokio::test]
async fn odd_properties_and_large_bodies_pass_unchanged() {
    let broker = broker_with(&[]).await;
    let mut client = Client::consuming(broker.addr(), "work").await;
    let unsorted_and_not_utf8 = with_headers(b"\x01zt\x01\x02\xFF\xFES\0\0\0\x01\xC0\x01aL\0\0\0\0\0\0\0\x07");
    let mut large = vec![0; 1_000_000];
    fastrand::Rng::with_seed(4).fill(&mut large);
    for (properties, body) in [(unsorted_and_not_utf8, large), (nested(256), Vec::new())] {
        assert!(client.ask(&publish("work", &properties, &body)).await == Reply::Delivery { properties, body });
    }
}

#[tokio::test]
async fn another_protocol_is_told_which_one_is_spoken() {
    let broker = Broker::start().await.unwrap();
    let (mut client, mut answer) = (Client::socket(broker.addr()).await, Vec::new());
    client.send(b"GET / HTTP/1.1\r\n\r\n").await;
    soon(client.0.read_to_end(&mut answer)).await.unwrap();
    assert_eq!(answer, b"AMQP\0\0\x09\x01");
}

#[tokio::test]
async fn a_stalled_handshake_is_dropped() {
    let broker = Broker::builder().handshake_timeout(Duration::from_millis(20)).start().await.unwrap();
    assert_eq!(Client::socket(broker.addr()).await.ask(b"AMQ").await, Reply::Disconnected);
}

#[tokio::test]
async fn a_consumer_that_never_reads_leaves_messages_in_the_queue() {
    let broker = broker_with(&[]).await;
    let _deaf = Client::consuming(broker.addr(), "work").await;
    let message = Message::new("", "work", vec![0; 1 << 20]);
    for _ in 0..200 {
        broker.publish(message.clone()).await.unwrap();
    }
    // The kernel's buffers take a few megabytes more than the broker's.
    assert!(broker.queue("work").await.unwrap().ready > 150);
}

#[tokio::test]
async fn a_client_that_asks_without_reading_is_no_longer_read() {
    let broker = Broker::builder().max_message_size(1 << 20).start().await.unwrap();
    broker.declare_queue(QueueSpec::new("work")).await.unwrap();
    broker.publish(Message::new("", "work", vec![0; 1 << 20])).await.unwrap();
    let get_and_requeue =
        [method(60, 70, &[&[0, 0], &short("work"), &[0]]), method(60, 120, &[&[0; 8], &[3]])].concat();
    let mut client = Client::open(broker.addr()).await;
    client.send(&get_and_requeue.repeat(100)).await;
    let queue = soon(broker.wait_for_queue("work", |queue| queue.counters.delivered > 0)).await.unwrap();
    assert!(queue.counters.delivered < 60, "{queue:?}");
    for _ in 0..100 {
        assert_eq!(client.body().await.len(), 1 << 20);
    }
}

#[tokio::test]
async fn publishers_are_blocked_past_the_memory_limit_and_lose_nothing() {
    let broker = Broker::builder().memory_limit(25_000).start().await.unwrap();
    broker.declare_queue(QueueSpec::new("work")).await.unwrap();
    let mut publisher = Client::open(broker.addr()).await;
    assert_eq!(publisher.ask(&publish("work", NO_PROPERTIES, &[0; 10_000]).repeat(5)).await, Reply::Blocked);
    assert!(broker.overview().await.alarm);
    assert_eq!(broker.purge("work").await, Ok(3));
    assert_eq!(publisher.reply().await, Reply::Unblocked);
    publisher.expect_nothing().await;
    assert_eq!(broker.purge("work").await, Ok(2));
}

#[tokio::test]
async fn damaged_sessions_leave_the_broker_clean_and_working() {
    let broker = broker_with(&[]).await;
    let greeting = handshake("guest", "guest", "/").map(|(request, _)| request).concat();
    let headers =
        with_headers(&[&b"\x02CCA"[..], &long(b"S\0\0\0\x01k"), b"\x01tF", &long(b"\x01nI\0\0\0\x05")].concat());
    let ack = method(60, 80, &[&1u64.to_be_bytes(), &[0]]);
    let session =
        [greeting, method(85, 10, &[&[0]]), consume("work"), publish("work", &headers, b"body"), ack].concat();
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..400 {
        let mut damaged = session.clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..damaged.len());
            match random.u8(..4) {
                0 => _ = damaged.remove(at),
                1 => damaged.insert(at, random.u8(..)),
                _ => damaged[at] = random.u8(..),
            }
        }
        let mut client = Client::socket(broker.addr()).await;
        client.send(&damaged).await;
        _ = client.0.shutdown().await;
        _ = soon(client.0.read_to_end(&mut Vec::new())).await;
    }
    // A connection whose handling had panicked would still be listed.
    soon(broker.wait_until(|| async { broker.connections().await.is_empty() })).await.unwrap();
    assert!(broker.overview().await.published > 0);
    broker.purge("work").await.unwrap();
    assert_eq!(broker.overview().await.memory, 0);
    let mut client = Client::consuming(broker.addr(), "work").await;
    client.send(&publish("work", NO_PROPERTIES, b"well")).await;
    assert_eq!(client.body().await, b"well");
}
