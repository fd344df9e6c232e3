//! A slow machine only makes things later, so these tests state lower bounds alone.

use std::time::{Duration, Instant};

use amqp_broker::{Broker, Link, Message, QueueSpec};

use crate::client::{Client, NO_PROPERTIES, Reply, publish};
use crate::{broker_with, soon};

#[tokio::test]
async fn each_request_takes_a_round_trip() {
    let round_trip = Duration::from_millis(20);
    let broker = Broker::builder().link(Link::default().round_trip(round_trip)).start().await.unwrap();
    let start = Instant::now();
    Client::open(broker.addr()).await;
    assert!(start.elapsed() >= 4 * round_trip);
}

#[tokio::test]
async fn connections_share_the_bandwidth_in_each_direction() {
    let broker = broker_with(&[]).await;
    let (mut first, mut second) = (Client::confirming(broker.addr()).await, Client::confirming(broker.addr()).await);
    broker.set_link(Link::default().bytes_per_second(1_000_000)).await;
    let body: Vec<u8> = (0..50_000_u32).map(|number| number as u8).collect();
    let request = publish("work", NO_PROPERTIES, &body);

    let start = Instant::now();
    let confirms = tokio::join!(first.ask(&request), second.ask(&request));
    assert!(matches!(confirms, (Reply::Ack { .. }, Reply::Ack { .. })));
    assert!(start.elapsed() >= Duration::from_millis(100));

    let start = Instant::now();
    let mut consumer = Client::consuming(broker.addr(), "work").await;
    assert_eq!([consumer.body().await, consumer.body().await], [body.clone(), body]);
    assert!(start.elapsed() >= Duration::from_millis(100));
}

#[tokio::test]
async fn bytes_keep_their_order_when_the_link_gets_fast_again() {
    let broker = broker_with(&[]).await;
    let mut client = Client::consuming(broker.addr(), "work").await;
    for (body, round_trip) in [("slow", 100), ("fast", 0)] {
        broker.set_link(Link::default().round_trip(Duration::from_millis(round_trip))).await;
        broker.publish(Message::new("", "work", body)).await.unwrap();
    }
    assert_eq!([client.body().await, client.body().await], [b"slow", b"fast"]);
}

#[tokio::test]
async fn what_was_sent_before_a_hang_up_still_arrives() {
    let link = Link::default().round_trip(Duration::from_millis(10));
    let broker = Broker::builder().link(link).start().await.unwrap();
    broker.declare_queue(QueueSpec::new("work")).await.unwrap();
    Client::open(broker.addr()).await.send(&publish("work", NO_PROPERTIES, b"last words")).await;
    soon(broker.wait_until(|| async { broker.connections().await.is_empty() })).await.unwrap();
    assert_eq!(broker.queue("work").await.unwrap().ready, 1);
}
