//! The controls for policies, and the production profile. What each key means is in the conformance scenarios.

use amqp_broker::{Broker, ExchangeSpec, Policy, Profile, QueueKind, QueueSpec, Source, Table, Value};

use crate::broker_with;
use crate::client::{Client, NO_PROPERTIES, Reply, publish};

#[tokio::test]
async fn a_queue_tells_where_each_setting_comes_from() {
    let broker = broker_with(&["1", "2", "3"]).await;
    broker.set_policy(Policy::new("team", "^work$").set("max-length", 9).set("message-ttl", 60_000)).await.unwrap();
    broker.set_operator_policy(Policy::new("cap", ".*").set("max-length", 2)).await.unwrap();
    let queue = broker.queue("work").await.unwrap();
    let sources: Vec<_> = queue.settings.iter().map(|setting| (setting.key, setting.source)).collect();
    assert_eq!(sources, [("max-length", Source::OperatorPolicy), ("message-ttl", Source::Policy)]);
    assert_eq!(queue.ready, 2);

    assert!(broker.clear_operator_policy("cap").await);
    assert!(!broker.clear_policy("cap").await);
    assert_eq!(broker.queue("work").await.unwrap().setting("max-length").and_then(Value::as_i64), Some(9));
}

#[tokio::test]
async fn the_production_profile_holds_in_every_virtual_host() {
    let broker = Broker::builder().vhost("early").profile(Profile::Production).start().await.unwrap();
    broker.add_vhost("late").await;
    for vhost in ["/", "early", "late"].map(|name| broker.vhost(name)) {
        vhost.declare_queue(QueueSpec::new("work")).await.unwrap();
        let queue = vhost.queue("work").await.unwrap();
        assert_eq!(queue.kind, QueueKind::Quorum);
        assert_eq!(queue.setting("delivery-limit").and_then(Value::as_i64), Some(5));
        let arguments = Table::new().with("x-delayed-type", "direct");
        let delayed = ExchangeSpec { arguments, ..ExchangeSpec::new("later", "x-delayed-message") };
        assert!(vhost.declare_exchange(delayed).await.is_err());
    }
}

#[tokio::test]
async fn under_the_production_profile_a_full_queue_of_either_type_refuses() {
    let broker = Broker::builder().profile(Profile::Production).start().await.unwrap();
    for (kind, most) in [("classic", 10_000), ("quorum", 10_001)] {
        broker.declare_queue(QueueSpec::new(kind).argument("x-queue-type", kind)).await.unwrap();
        let mut client = Client::confirming(broker.addr()).await;
        client.send(&publish(kind, NO_PROPERTIES, b"").repeat(most + 1)).await;
        let mut reply = client.reply().await;
        while matches!(reply, Reply::Ack { .. }) {
            reply = client.reply().await;
        }
        assert_eq!(reply, Reply::Nack { tag: most as u64 + 1, multiple: false });
        assert_eq!(broker.queue(kind).await.unwrap().ready, most);
    }
}
