use std::time::Duration;

use amqp_broker::{
    Binding, Broker, ControlError, DeathReason, ExchangeSpec, Message, Profile, Properties, QueueSpec, Step, Table,
    Value,
};

use crate::client::{Client, Reply, method};
use crate::{broker_with, soon};

fn code<T: std::fmt::Debug>(result: Result<T, ControlError>) -> u16 {
    match result {
        Err(ControlError::Refused { code, .. }) => code,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

fn with(properties: Properties, exchange: &str, key: &str) -> Message {
    Message { properties, ..Message::new(exchange, key, "body") }
}

#[tokio::test]
async fn every_property_and_field_type_comes_back_as_published() {
    let broker = broker_with(&[]).await;
    let values = vec![
        Value::I8(-1),
        Value::U8(255),
        Value::I16(-2),
        Value::U16(2),
        Value::U32(3),
        Value::I64(-4),
        Value::F32(0.5),
        Value::F64(0.25),
        Value::Decimal { scale: 2, digits: 314 },
        Value::Timestamp(9),
        Value::Bytes(vec![0xFF]),
        Value::Void,
    ];
    let text = |text: &str| Some(text.to_owned());
    let properties = Properties {
        content_type: text("text/plain"),
        content_encoding: text("gzip"),
        headers: Table::new().with("z", values).with("a", Table::new().with("nested", true).with("n", 1)),
        delivery_mode: Some(2),
        priority: Some(3),
        correlation_id: text("c"),
        reply_to: text("r"),
        expiration: text("600000"),
        message_id: text("m"),
        timestamp: Some(1),
        kind: text("t"),
        user_id: text("u"),
        app_id: text("a"),
        cluster_id: text(""),
    };
    let message = with(properties, "", "work");
    broker.publish(message.clone()).await.unwrap();
    let peeked = broker.peek("work", 5).await.unwrap();
    assert_eq!(peeked[0].message, message);
    assert_eq!(broker.get("work", 5).await.unwrap(), peeked);
    assert_eq!(broker.purge("work").await, Ok(0));
}

#[tokio::test]
async fn controls_refuse_what_a_client_could_not_do() {
    let broker = Broker::builder().profile(Profile::WithoutDelayPlugin).max_message_size(3).start().await.unwrap();
    let delayed = ExchangeSpec {
        arguments: Table::new().with("x-delayed-type", "topic"),
        ..ExchangeSpec::new("later", "x-delayed-message")
    };
    assert_eq!(code(broker.declare_exchange(delayed).await), 406);
    assert_eq!(code(broker.declare_queue(QueueSpec::new("q".repeat(256))).await), 406);
    assert_eq!(code(broker.declare_queue(QueueSpec::new("log").argument("x-queue-type", "mqtt")).await), 406);
    assert_eq!(code(broker.publish(Message::new("", "work", "four")).await), 406);
    assert_eq!(code(broker.publish(Message::new("missing", "", "")).await), 404);
    assert_eq!(code(broker.vhost("missing").declare_queue(QueueSpec::new("work")).await), 404);
    assert_eq!(broker.publish(Message::new("", "missing", "")).await, Ok(false));
}

#[tokio::test]
async fn users_and_virtual_hosts_are_kept_apart() {
    let builder = Broker::builder().user("app", "hunter2").vhost("a/b");
    assert!(!format!("{builder:?}").contains("hunter2"));
    let broker = builder.start().await.unwrap();
    let other = broker.vhost("a/b");
    assert_eq!(other.url(), format!("amqp://guest:guest@{}/a%2Fb", broker.addr()));
    other.declare_queue(QueueSpec::new("work")).await.unwrap();
    assert!(broker.queue("work").await.is_none());

    assert_eq!(Client::login(broker.addr(), "app", "wrong", "a/b").await.err(), Some(Reply::ConnectionClose(403)));
    assert_eq!(Client::login(broker.addr(), "app", "hunter2", "c").await.err(), Some(Reply::ConnectionClose(530)));
    let _client = Client::login(broker.addr(), "app", "hunter2", "a/b").await.unwrap();
    let connections = broker.connections().await;
    let listed: Vec<_> = connections.iter().map(|c| (&*c.user, &*c.vhost, c.name.as_deref(), c.channels)).collect();
    assert_eq!(listed, [("app", "a/b", Some("probe"), 1)]);
    assert_eq!((broker.channels().await.len(), other.channels().await.len()), (0, 1));
}

#[tokio::test]
async fn a_journey_follows_a_message_through_delay_expiry_and_rejection() {
    let broker = Broker::builder().journeys(11).start().await.unwrap();
    let arguments = Table::new().with("x-delayed-type", "fanout");
    broker
        .declare_exchange(ExchangeSpec { arguments, ..ExchangeSpec::new("later", "x-delayed-message") })
        .await
        .unwrap();
    let first = QueueSpec::new("first").argument("x-message-ttl", 60_000).argument("x-dead-letter-exchange", "");
    broker.declare_queue(first).await.unwrap();
    broker.declare_queue(QueueSpec::new("second")).await.unwrap();
    broker.bind(Binding::queue("later", "first", "")).await.unwrap();
    let headers = Table::new().with("x-delay", 900_000);
    let properties = Properties { message_id: Some("order-1".into()), headers, ..Properties::default() };
    broker.publish(with(properties, "later", "second")).await.unwrap();
    broker.advance(Duration::from_secs(960)).await;
    let mut client = Client::consuming(broker.addr(), "second").await;
    client.body().await;
    client.send(&method(60, 90, &[&1u64.to_be_bytes(), &[0]])).await;
    soon(broker.wait_until_idle()).await.unwrap();

    let journey = broker.journey("order-1").await;
    let steps: Vec<_> = journey.iter().map(|event| (event.step.clone(), event.queue.as_deref())).collect();
    let expected = [
        (Step::Published, None),
        (Step::Delayed(Duration::from_secs(900)), None),
        (Step::Routed, Some("first")),
        (Step::Expired, Some("first")),
        (Step::DeadLettered(DeathReason::Expired), Some("first")),
        (Step::Routed, Some("second")),
        (Step::Delivered { consumer: Some("tag".into()), redelivered: false }, Some("second")),
        (Step::Rejected, Some("second")),
        (Step::Dropped(DeathReason::Rejected), Some("second")),
    ];
    assert_eq!(steps, expected);
    assert_eq!(journey[5].at - journey[0].at, Duration::from_secs(960));

    for _ in 0..2 {
        broker.publish(Message::new("", "nowhere", "")).await.unwrap();
    }
    let events = broker.events().await;
    assert_eq!((events.len(), events[0].index), (11, 3), "the oldest events make room");
    assert_eq!(events[10].to_string(), r#"message 3 matched no queue from exchange "" with key "nowhere""#);
    let overview = broker.overview().await;
    assert_eq!((overview.published, overview.unroutable, overview.counters.dead_lettered), (3, 2, 1));
}

#[tokio::test]
async fn waiting_ends_with_the_last_ack() {
    let broker = broker_with(&["one", "two"]).await;
    assert!(broker.is_idle().await, "a queue that nobody consumes does not count");
    let mut client = Client::consuming(broker.addr(), "work").await;
    let handle = broker.handle();
    let waiting = tokio::spawn(async move { handle.wait_until_idle().await });
    assert_eq!([client.body().await, client.body().await], [b"one", b"two"]);
    assert_eq!(broker.consumers().await[0].unacked, 2);
    assert!(!waiting.is_finished());
    client.send(&method(60, 80, &[&2u64.to_be_bytes(), &[1]])).await;
    assert_eq!(soon(waiting).await.unwrap(), Ok(()));
}

#[tokio::test]
async fn a_timer_wakes_a_waiter_in_real_time() {
    let broker = Broker::start().await.unwrap();
    broker.declare_queue(QueueSpec::new("brief").argument("x-message-ttl", 30)).await.unwrap();
    let start = std::time::Instant::now();
    broker.publish(Message::new("", "brief", "")).await.unwrap();
    soon(broker.wait_for_queue("brief", |queue| queue.counters.expired == 1)).await.unwrap();
    assert!(start.elapsed() >= Duration::from_micros(29_999), "never early");
}

#[tokio::test]
#[should_panic(expected = r#"no virtual host "shpo", only ["/", "shop"]"#)]
async fn a_mistyped_virtual_host_does_not_look_empty() {
    let broker = Broker::builder().vhost("shop").start().await.unwrap();
    broker.vhost("shpo").queues().await;
}
