use std::time::Duration;

use amqp_broker::{Binding, Broker, ConfirmMode, ExchangeSpec, Keep, QueueSpec, Stage};

use crate::client::{Client, NO_PROPERTIES, PERSISTENT, Reply, handshake, method, publish};
use crate::{broker_with, soon};

fn job() -> Vec<u8> {
    publish("work", NO_PROPERTIES, b"job")
}

fn ack(tag: u64) -> Reply {
    Reply::Ack { tag, multiple: false }
}

/// A slow machine can only make this pass wrongly, never fail wrongly.
async fn expect_silence(client: &mut Client) {
    let reply = tokio::time::timeout(Duration::from_millis(50), client.reply()).await;
    assert!(reply.is_err(), "got {reply:?}");
}

#[tokio::test]
async fn a_dropped_connection_hands_its_deliveries_back() {
    let broker = broker_with(&["job"]).await;
    let mut client = Client::consuming(broker.addr(), "work").await;
    assert_eq!(client.body().await, b"job");
    assert_eq!(broker.drop_connections().await, 1);
    assert!(broker.peek("work", 1).await.unwrap()[0].redelivered);
    assert_eq!(client.reply().await, Reply::Disconnected);
}

#[tokio::test]
async fn one_connection_can_be_closed_alone() {
    let broker = Broker::start().await.unwrap();
    let (mut first, mut second) = (Client::open(broker.addr()).await, Client::open(broker.addr()).await);
    let id = broker.connections().await[0].id;
    assert!(broker.close_connection(id, 320, "maintenance").await);
    assert_eq!(first.reply().await, Reply::ConnectionClose(320));
    assert_eq!(first.ask(&method(10, 51, &[])).await, Reply::Disconnected);
    assert!(!broker.drop_connection(id).await);
    second.expect_nothing().await;
}

#[tokio::test]
async fn muting_holds_traffic_until_it_is_undone_and_spares_new_connections() {
    let broker = broker_with(&[]).await;
    let mut client = Client::confirming(broker.addr()).await;
    assert_eq!(broker.mute_connections().await, 1);
    client.send(&job()).await;
    Client::open(broker.addr()).await.expect_nothing().await;
    assert_eq!(broker.queue("work").await.unwrap().ready, 0);
    broker.unmute_connections().await;
    assert_eq!(client.reply().await, ack(1));
}

#[tokio::test]
async fn the_broker_can_fall_silent_at_each_stage() {
    let stages = [Stage::Accept, Stage::Login, Stage::Open, Stage::ChannelOpen, Stage::ChannelClose, Stage::Close];
    let broker = Broker::start().await.unwrap();
    for silent in stages {
        broker.mute_at(silent).await;
        let mut client = Client::socket(broker.addr()).await;
        let closes =
            [(method(20, 40, &[&[0; 7]]), Reply::Other(20, 41)), (method(10, 50, &[&[0; 7]]), Reply::Other(10, 51))];
        for ((request, answer), stage) in handshake("guest", "guest", "/").into_iter().chain(closes).zip(stages) {
            client.send(&request).await;
            if stage == silent {
                expect_silence(&mut client).await;
                broker.unmute_connections().await;
            }
            assert_eq!(client.reply().await, answer, "{stage:?} with {silent:?} muted");
        }
    }
}

#[tokio::test]
async fn refusing_turns_away_only_new_connections() {
    let broker = Broker::start().await.unwrap();
    let mut earlier = Client::open(broker.addr()).await;
    broker.refuse_connections().await;
    assert_eq!(Client::login(broker.addr(), "guest", "guest", "/").await.err(), Some(Reply::Disconnected));
    earlier.expect_nothing().await;
    broker.accept_connections().await;
    Client::open(broker.addr()).await;
}

#[tokio::test]
async fn channels_are_closed_by_what_they_do() {
    let broker = broker_with(&[]).await;
    let mut consumer = Client::consuming(broker.addr(), "work").await;
    let mut publisher = Client::confirming(broker.addr()).await;
    assert_eq!(publisher.ask(&job()).await, ack(1));
    consumer.body().await;

    assert_eq!(broker.close_consumer_channels("work", 406).await, 1);
    assert_eq!(consumer.reply().await, Reply::ChannelClose(406));
    assert_eq!(broker.queue("work").await.unwrap().ready, 1);
    publisher.expect_nothing().await;

    assert_eq!(broker.close_publisher_channels(404).await, 1);
    assert_eq!(publisher.reply().await, Reply::ChannelClose(404));
    assert_eq!(broker.connections().await.len(), 2);
}

#[tokio::test]
async fn a_cancelled_consumer_can_still_ack() {
    let broker = broker_with(&["job"]).await;
    let mut client = Client::consuming(broker.addr(), "work").await;
    client.body().await;
    assert!(!broker.cancel_consumer("work", "another").await);
    assert_eq!(broker.cancel_consumers("work").await, 1);
    assert_eq!(client.reply().await, Reply::Cancel);
    client.send(&method(60, 80, &[&1u64.to_be_bytes(), &[0]])).await;
    let queue = soon(broker.wait_for_queue("work", |queue| queue.unacked == 0)).await.unwrap();
    assert_eq!((queue.consumers, queue.counters.acked), (0, 1));
}

#[tokio::test]
async fn an_alarm_blocks_publishers_and_lets_consumers_work() {
    let broker = broker_with(&["earlier"]).await;
    broker.set_alarm(true).await;
    let mut publisher = Client::confirming(broker.addr()).await;
    assert_eq!(publisher.ask(&job()).await, Reply::Blocked);
    let mut consumer = Client::consuming(broker.addr(), "work").await;
    assert_eq!(consumer.body().await, b"earlier");
    consumer.expect_nothing().await;
    broker.set_alarm(false).await;
    assert_eq!([publisher.reply().await, publisher.reply().await], [Reply::Unblocked, ack(1)]);
    assert_eq!(consumer.body().await, b"job");
}

#[tokio::test]
async fn nacked_publishes_are_not_stored() {
    let broker = broker_with(&[]).await;
    let mut client = Client::confirming(broker.addr()).await;
    broker.nack_next(1).await;
    assert_eq!(client.ask(&job().repeat(2)).await, Reply::Nack { tag: 1, multiple: false });
    assert_eq!(client.reply().await, ack(2));
    broker.set_confirm_mode(ConfirmMode::Nack).await;
    assert_eq!(client.ask(&job()).await, Reply::Nack { tag: 3, multiple: false });
    assert_eq!(broker.queue("work").await.unwrap().ready, 1);
}

#[tokio::test]
async fn withheld_confirms_are_sent_in_the_manner_of_the_next_mode() {
    for (mode, expected) in [
        (ConfirmMode::Single, vec![ack(1), ack(2), ack(3)]),
        (ConfirmMode::Reorder, vec![ack(3), ack(2), ack(1)]),
        (ConfirmMode::Coalesce, vec![Reply::Ack { tag: 3, multiple: true }]),
    ] {
        let broker = broker_with(&[]).await;
        let mut client = Client::confirming(broker.addr()).await;
        broker.set_confirm_mode(ConfirmMode::Withhold).await;
        client.send(&job().repeat(3)).await;
        client.expect_nothing().await;
        assert_eq!((broker.channels().await[0].unconfirmed, broker.queue("work").await.unwrap().ready), (3, 3));
        broker.set_confirm_mode(mode).await;
        for reply in expected {
            assert_eq!(client.reply().await, reply, "{mode:?}");
        }
        assert_eq!(client.ask(&job()).await, ack(4), "{mode:?} goes on confirming by itself");
    }
}

#[tokio::test]
async fn a_restart_keeps_what_is_durable_and_persistent_or_nothing() {
    let broker = broker_with(&["transient"]).await;
    broker.declare_queue(QueueSpec { durable: false, ..QueueSpec::new("scratch") }).await.unwrap();
    broker.declare_exchange(ExchangeSpec::new("kept", "direct")).await.unwrap();
    broker.declare_exchange(ExchangeSpec { durable: false, ..ExchangeSpec::new("lost", "direct") }).await.unwrap();
    for (exchange, queue) in [("kept", "work"), ("kept", "scratch"), ("lost", "work")] {
        broker.bind(Binding::queue(exchange, queue, "")).await.unwrap();
    }
    let mut client = Client::confirming(broker.addr()).await;
    assert_eq!(client.ask(&publish("work", PERSISTENT, b"persistent")).await, ack(1));

    broker.restart(Keep::Durable).await;
    assert_eq!([client.reply().await, client.reply().await], [Reply::ConnectionClose(320), Reply::Disconnected]);
    assert_eq!(broker.bindings().await, [Binding::queue("kept", "work", "")]);
    let mut client = Client::consuming(broker.addr(), "work").await;
    assert_eq!(client.body().await, b"persistent");
    client.expect_nothing().await;

    broker.restart(Keep::Nothing).await;
    assert_eq!(
        (broker.queues().await.len(), broker.exchanges().await.len(), broker.overview().await.memory),
        (0, 7, 0)
    );
}
