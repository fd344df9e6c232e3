//! The builder and the controls for users. What the rights mean is in the conformance scenarios.

use std::io::ErrorKind;
use std::time::Duration;

use amqp_broker::{
    Broker, BrokerBuilder, Keep, Permissions, Policy, QueueSpec, Step, TopicPermissions, UserLimit, VhostLimit,
};

use crate::client::{Client, NO_PROPERTIES, Reply, consume, publish};

async fn with_audit(builder: BrokerBuilder) -> Broker {
    let reads_work = Permissions::none().read("^work$");
    let broker =
        builder.permissions("/", "audit", reads_work).restricted_user("audit", "secret").start().await.unwrap();
    broker.declare_queue(QueueSpec::new("work")).await.unwrap();
    broker
}

async fn log_in(broker: &Broker, password: &str) -> Result<Client, Reply> {
    Client::login(broker.addr(), "audit", password, "/").await
}

#[tokio::test]
async fn a_refused_publish_is_a_step_that_names_the_right() {
    let broker = with_audit(Broker::builder().journeys(100)).await;
    let mut client = log_in(&broker, "secret").await.unwrap();
    assert_eq!(client.ask(&publish("work", NO_PROPERTIES, b"job")).await, Reply::ChannelClose(403));
    let Step::Denied { user, reason } = broker.events().await.pop().unwrap().step else { panic!("no refusal") };
    assert_eq!(user, "audit");
    assert!(reason.contains("write access to exchange 'amq.default'"), "{reason}");
}

#[tokio::test]
async fn a_change_of_rights_holds_on_open_connections() {
    let broker = with_audit(Broker::builder()).await;
    let mut client = log_in(&broker, "secret").await.unwrap();
    broker.set_permissions("audit", Permissions::none()).await.unwrap();
    assert_eq!(client.ask(&consume("work")).await, Reply::ChannelClose(403));

    broker.clear_permissions("audit").await.unwrap();
    assert_eq!(log_in(&broker, "secret").await.err(), Some(Reply::ConnectionClose(530)));
    broker.delete_user("audit").await.unwrap();
    assert_eq!(client.reply().await, Reply::ConnectionClose(320));
    assert_eq!(log_in(&broker, "secret").await.err(), Some(Reply::ConnectionClose(403)));
}

#[tokio::test]
async fn a_token_expires_on_the_brokers_clock() {
    let hour = Duration::from_secs(3600);
    let broker = with_audit(Broker::builder().token("audit", "first", hour)).await;
    let mut client = log_in(&broker, "first").await.unwrap();
    broker.advance(hour).await;
    assert_eq!(client.ask(&consume("work")).await, Reply::ChannelClose(403));
    assert_eq!(log_in(&broker, "first").await.err(), Some(Reply::ConnectionClose(403)));

    broker.add_token("audit", "second", hour).await.unwrap();
    assert_eq!(log_in(&broker, "second").await.unwrap().ask(&consume("work")).await, Reply::Other(60, 21));
}

#[tokio::test]
async fn limits_can_be_set_and_cleared() {
    let limited =
        Broker::builder().user_limit("audit", UserLimit::Connections, 1).vhost_limit("/", VhostLimit::Queues, 1);
    let broker = with_audit(limited).await;
    let _first = log_in(&broker, "secret").await.unwrap();
    assert_eq!(log_in(&broker, "secret").await.err(), Some(Reply::ConnectionClose(530)));
    assert!(broker.declare_queue(QueueSpec::new("second")).await.unwrap_err().to_string().contains("queue limit"));

    broker.set_user_limit("audit", UserLimit::Connections, None).await.unwrap();
    broker.set_vhost_limit(VhostLimit::Queues, None).await;
    assert!(log_in(&broker, "secret").await.is_ok());
    assert!(broker.declare_queue(QueueSpec::new("second")).await.is_ok());
}

#[tokio::test]
async fn what_an_operator_set_outlasts_any_restart() {
    let topic = TopicPermissions::on("amq.topic").read("^audit");
    let builder = Broker::builder().tags("audit", ["monitoring"]).topic_permissions("/", "audit", topic);
    let broker = with_audit(builder.policy("/", Policy::new("short", ".*").set("max-length", 1))).await;
    let before = (broker.user("audit").await.unwrap(), broker.policies().await);
    assert_eq!((before.0.tags.len(), before.1.len()), (1, 1));
    broker.restart(Keep::Nothing).await;
    assert_eq!((broker.user("audit").await.unwrap(), broker.policies().await), before);
}

#[tokio::test]
async fn a_setting_that_cannot_hold_fails_the_start() {
    let builder = || Broker::builder().restricted_user("audit", "secret");
    let cases = [
        (builder().permissions("/", "adit", Permissions::all()), "adit"),
        (builder().permissions("shop", "audit", Permissions::all()), "shop"),
        (builder().permissions("/", "audit", Permissions::none().read("(")), "("),
        (builder().policy("/", Policy::new("short", ".*").set("max-lenght", 1)), "max-lenght"),
        (builder().operator_policy("/", Policy::new("dead", ".*").set("dead-letter-exchange", "x")), "dead-letter"),
    ];
    for (builder, cause) in cases {
        let error = builder.start().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn guest_can_be_restricted() {
    let broker = Broker::builder().restricted_user("guest", "guest").start().await.unwrap();
    assert!(broker.user("guest").await.unwrap().tags.is_empty());
    assert_eq!(Client::login(broker.addr(), "guest", "guest", "/").await.err(), Some(Reply::ConnectionClose(530)));
}

#[cfg(feature = "definitions")]
#[tokio::test]
async fn the_builders_password_holds_over_a_files() {
    let file = r#"{"users": [{"name": "audit", "password": "theirs", "tags": ["monitoring"]}]}"#;
    let broker = with_audit(Broker::builder().definitions(file)).await;
    assert!(log_in(&broker, "secret").await.is_ok());
    assert_eq!(broker.user("audit").await.unwrap().tags, ["monitoring"]);
}
