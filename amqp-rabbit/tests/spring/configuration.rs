//! One `application.yml` for both sides.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use amqp_rabbit::{prelude::*, test::Rabbit};
use anyhow::Result;
use serde_json::{Value as Json, json};

use crate::{
    peer::{Spring, with_spring},
    support::*,
};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/spring/application.yml");

/// Boots Spring from the file, and loads it here, both with the test's broker in the placeholders.
async fn load(rabbit: &Rabbit, spring: Spring) -> Result<RabbitConfig> {
    let broker = rabbit.config().connection;
    let variables = [
        ("BROKER_HOST", broker.addresses[0].host.clone()),
        ("BROKER_PORT", broker.addresses[0].port.to_string()),
        ("BROKER_USER", broker.credentials.username),
        ("BROKER_PASSWORD", broker.credentials.password),
        ("BROKER_VHOST", broker.vhost),
    ];
    let mut arguments = Vec::from_iter(variables.iter().map(|(name, value)| format!("--{name}={value}")));
    arguments.push(format!("--spring.config.additional-location=file:{FILE}"));
    spring.boot(&arguments).await?;
    Ok(RabbitConfig::from_file_and_vars(FILE, variables)?)
}

/// Our settings, under the names and in the units of Spring's fields.
fn as_spring_has_it(RabbitConfig { connection, template, listener, .. }: &RabbitConfig) -> Json {
    json!({
        "addresses": Vec::from_iter(connection.addresses.iter().map(ToString::to_string)),
        "connection": {
            "username": connection.credentials.username,
            "password": connection.credentials.password,
            "virtualHost": connection.vhost,
            "requestedHeartbeat": connection.heartbeat.as_secs(),
            "requestedChannelMax": connection.channel_max,
            "connectionTimeout": connection.connect_timeout.as_millis(),
            "channelRpcTimeout": connection.rpc_timeout.as_millis(),
        },
        "template": {
            "exchange": template.exchange,
            "routingKey": template.routing_key,
            "defaultReceiveQueue": template.receive_queue,
            "receiveTimeout": template.receive_timeout.as_millis(),
            "replyTimeout": template.reply_timeout.as_millis(),
        },
        "listener": {
            "maxConcurrentConsumers": listener.concurrency,
            "prefetchCount": listener.prefetch,
            "acknowledgeMode": listener.ack_mode.map(|mode| format!("{mode:?}").to_uppercase()),
            "autoStartup": listener.auto_startup,
            "batchSize": listener.batch_size,
            "deBatchingEnabled": listener.de_batching,
            "missingQueuesFatal": listener.missing_queues_fatal,
        },
    })
}

#[test]
fn both_sides_read_the_same_settings() {
    with_spring(async |rabbit, spring| {
        let ours = load(&rabbit, spring).await?;
        assert_eq!(as_spring_has_it(&ours), spring.ask("settings", json!({})).await?);
        assert_eq!(ours.listener.prefetch, Some(40), "the active profile counts");
        Ok(())
    });
}

#[test]
fn both_sides_try_as_often_before_they_dead_letter() {
    with_spring(async |rabbit, spring| {
        let calls = Arc::new(AtomicUsize::new(0));
        let fail = async |calls: State<Arc<AtomicUsize>>| {
            calls.fetch_add(1, Ordering::Relaxed);
            Err::<(), _>(HandlerError::retry("out of stock"))
        };
        let queues = [RUST, JAVA].map(|queue| QueueBuilder::durable(queue).with_dead_letter_queue());
        let app = RabbitApp::new(load(&rabbit, spring).await?).state(calls.clone());
        let app = queues.into_iter().fold(app, RabbitApp::topology).listener(Listener::new(fail).queues(RUST));
        let app = rabbit.start(app).await?;
        spring.ask("listen", json!({"queue": JAVA, "handler": "fail", "configured": true})).await?;

        spring.send(RUST, json!({"body": java_text("tea")})).await?;
        app.template().convert_and_send("", JAVA, "tea").await?;
        rabbit.expect_dead_letter(RUST).await;
        rabbit.expect_dead_letter(JAVA).await;

        let mut springs_calls = 0;
        while spring.next(JAVA).await.is_ok() {
            springs_calls += 1;
        }
        assert_eq!((calls.load(Ordering::Relaxed), springs_calls), (5, 5));
        Ok(())
    });
}
