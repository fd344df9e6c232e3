//! Short-lived OAuth 2 tokens on RabbitMQ. `.ci/oauth` starts the node, and names it and its signing key.

use std::time::{SystemTime, UNIX_EPOCH};

use amqp_rabbit::{Credentials, Events, prelude::*};
use anyhow::Result;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use futures::FutureExt;
use ring::hmac;
use serde_json::json;
use tokio::{sync::mpsc, time::timeout};

const LIFETIME: Duration = Duration::from_secs(4);

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run .ci/oauth"))
}

fn config() -> Result<RabbitConfig> {
    Ok(RabbitConfig::from_url(variable("AMQP_TEST_OAUTH_URL"))?)
}

/// A JWT with every right, which expires one lifetime from now.
fn token() -> String {
    let encode = |part: serde_json::Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let expiry = (SystemTime::now() + LIFETIME).duration_since(UNIX_EPOCH).expect("the clock is before 1970");
    let claims = json!({
        "sub": "orders",
        "aud": ["rabbitmq"],
        "exp": expiry.as_secs(),
        "scope": ["rabbitmq.configure:*/*", "rabbitmq.write:*/*", "rabbitmq.read:*/*"],
    });
    let signed = format!("{}.{}", encode(json!({ "alg": "HS256", "kid": "test" })), encode(claims));
    let key = hmac::Key::new(hmac::HMAC_SHA256, variable("AMQP_TEST_OAUTH_KEY").as_bytes());
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&key, signed.as_bytes())))
}

fn lost_connections(mut events: Events) -> Vec<Event> {
    let so_far = std::iter::from_fn(|| events.recv().now_or_never().flatten());
    so_far.filter(|event| matches!(event, Event::Disconnected { .. })).collect()
}

/// Sends numbers to a listener for four lifetimes. Every send must succeed, and every number arrive once.
/// Returns the connections that were lost meanwhile.
async fn work_past_three_expiries(config: RabbitConfig, queue: &str) -> Result<Vec<Event>> {
    let (tell, mut seen) = mpsc::unbounded_channel();
    let handler = move |Payload(number): Payload<u32>| std::future::ready(tell.send(number).map_err(BoxError::from));
    let app = RabbitApp::new(config).topology(QueueBuilder::durable(queue));
    let app = app.listener(Listener::named(queue, handler).queues(queue)).start().await?;
    let (template, events) = (app.template(), app.template().events());

    let (end, mut sent) = (SystemTime::now() + LIFETIME * 4, 0);
    while SystemTime::now() < end {
        template.convert_and_send("", queue, &sent).await?;
        assert_eq!(timeout(Duration::from_secs(30), seen.recv()).await?, Some(sent));
        assert!(template.admin().queue_info(queue).await?.is_some());
        sent += 1;
    }
    println!("{queue}: {sent} sends, none failed");
    let lost = lost_connections(events);
    app.shutdown().await?;
    Ok(lost)
}

#[tokio::test]
async fn tokens_from_a_provider_are_refreshed_on_the_live_connections() -> Result<()> {
    let config = config()?.credentials_provider(async || Ok(Credentials::new("", token())));
    assert_eq!(work_past_three_expiries(config, "provided").await?, []);
    Ok(())
}

#[tokio::test]
async fn tokens_in_a_password_file_are_too() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, draft) = (folder.path().join("token"), folder.path().join("draft"));
    std::fs::write(&path, token())?;
    // As an agent beside the service does it.
    let renew_for_ever = async {
        loop {
            tokio::time::sleep(LIFETIME / 8).await;
            std::fs::write(&draft, token() + "\n")?;
            std::fs::rename(&draft, &path)?;
        }
    };
    let lost = tokio::select! {
        lost = work_past_three_expiries(config()?.password_file(&path), "mounted") => lost,
        failed = renew_for_ever => failed,
    };
    assert_eq!(lost?, []);
    Ok(())
}

/// It also shows that this broker does turn an expired token away, so the tests above can fail.
#[tokio::test]
async fn a_token_that_expires_unforeseen_costs_a_connection_and_no_send() -> Result<()> {
    let hour = Duration::from_secs(3600);
    let config =
        config()?.credentials_provider(move || async move { Ok(Credentials::new("", token()).expires_in(hour)) });
    let template = RabbitTemplate::connect(config).await?;
    let events = template.events();
    template.admin().declare(QueueBuilder::durable("unforeseen")).await?;

    tokio::time::sleep(LIFETIME + Duration::from_secs(1)).await;
    template.convert_and_send("", "unforeseen", &1).await?;

    let lost = lost_connections(events);
    assert!(format!("{lost:?}").contains("expired"), "{lost:?}");
    assert_eq!(template.admin().purge_queue("unforeseen").await?, 1);
    Ok(())
}
