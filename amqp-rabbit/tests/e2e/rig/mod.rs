//! What the tests share. Those of listeners have more in `listening::support`.

mod proxy;
mod waiting;

use amqp_rabbit::{BrokerError, ConnectionRole, Events, prelude::*, test::Rabbit};
use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
pub(crate) use proxy::Proxy;
use serde::de::DeserializeOwned;
pub(crate) use waiting::*;

/// A deadline that a test lets pass.
pub(crate) const BRIEF: Duration = Duration::from_millis(200);

pub(crate) async fn until_connected(events: &mut Events, wanted: ConnectionRole) {
    until_event(events, |event| matches!(event, Event::Connected { role, .. } if *role == wanted)).await;
}

pub(crate) async fn until_disconnected(events: &mut Events, wanted: ConnectionRole) {
    until_event(events, |event| matches!(event, Event::Disconnected { role, .. } if *role == wanted)).await;
}

/// A template on connections of its own, with these durable queues declared.
pub(crate) async fn connect(config: RabbitConfig, queues: &[&str]) -> Result<RabbitTemplate> {
    let template = RabbitTemplate::connect(config).await?;
    template.admin().declare(queues.iter().map(|name| QueueBuilder::durable(*name)).collect::<Topology>()).await?;
    Ok(template)
}

/// A fanout exchange, and a queue of the same name that is bound to it.
pub(crate) fn fanout(name: &str) -> Topology {
    Topology::new()
        .with(ExchangeBuilder::fanout(name))
        .with(QueueBuilder::durable(name))
        .with(BindingBuilder::bind(name).to(name))
}

pub(crate) async fn depth(template: &RabbitTemplate, queue: &str) -> u32 {
    template.admin().queue_info(queue).await.expect("no queue info").expect("no such queue").messages
}

pub(crate) async fn until_depth(template: &RabbitTemplate, queue: &str, messages: u32) {
    until(|| async { depth(template, queue).await == messages }).await;
}

pub(crate) async fn next(template: &RabbitTemplate, queue: &str) -> Result<Message> {
    template.receive(queue).timeout(PATIENCE).await?.with_context(|| format!("nothing came to '{queue}'"))
}

pub(crate) async fn next_value<T: DeserializeOwned>(template: &RabbitTemplate, queue: &str) -> Result<T> {
    Ok(template.converters().decode(&next(template, queue).await?)?)
}

/// Takes all that is ready.
pub(crate) async fn drain<T: DeserializeOwned + Send + 'static>(
    template: &RabbitTemplate,
    queue: &str,
) -> Result<Vec<T>> {
    let mut values = Vec::new();
    while let Some(value) = template.receive_and_convert(queue).await? {
        values.push(value);
    }
    Ok(values)
}

/// Takes the first `count` messages and puts them back, `times` over, as RabbitMQ's page does.
pub(crate) async fn hand_back(rabbit: &Rabbit, queue: &str, count: u32, times: u32) -> Result<()> {
    let template = rabbit.template();
    until(async || depth(&template, queue).await >= count).await;
    let all = depth(&template, queue).await;
    let connections = amqp_core::connection::Connections::new(rabbit.config(), |_, _| {})?;
    for _ in 0..times {
        let channel = connections.consuming().connected().await?.channel().await?;
        for _ in 0..count {
            channel.get(queue).await?.context("the message is gone")?;
        }
        channel.close().await?;
        until_depth(&template, queue, all).await;
    }
    Ok(())
}

/// Reads the numbers that are ready, without a round trip for each. They go back to the queue.
///
/// A quorum queue gives at most 2,000 this way.
pub(crate) async fn numbers_in(template: &RabbitTemplate, queue: &str) -> Result<Vec<usize>> {
    let (count, raw) = (depth(template, queue).await, template.admin().raw_channel().await?);
    let deliveries = raw.basic_consume(queue.into(), "".into(), Default::default(), Default::default()).await?;
    let deliveries: Vec<_> = deliveries.take(count as usize).try_collect().await?;
    deliveries.iter().map(|delivery| Ok(str::from_utf8(&delivery.data)?.parse()?)).collect()
}

/// A listener that records each delivery.
pub(crate) fn recorder(queue: &str) -> (Listener, Seen<(Message, DeliveryInfo)>) {
    let (record, seen) = Seen::new();
    let handler = move |message: Message, info: DeliveryInfo| record((message, info));
    (Listener::named(queue, handler).queues(queue), seen)
}

/// An outcome in a word, so that a test can compare many at once.
pub(crate) fn verdict(outcome: &Result<(), SendError>) -> &'static str {
    match outcome {
        Ok(()) => "ok",
        Err(SendError::Unroutable(_)) => "unroutable",
        Err(SendError::Nacked { .. }) => "nacked",
        Err(SendError::Refused { code: 403, .. }) => "403",
        Err(SendError::Refused { code: 404, .. }) => "404",
        Err(SendError::Refused { code: 406, .. }) => "406",
        Err(SendError::NotSent { cause: BrokerError::Closed, .. }) => "closed",
        Err(SendError::NotSent { .. }) => "not sent",
        Err(SendError::OutcomeUnknown { .. }) => "unknown",
        Err(SendError::Invalid { .. }) => "invalid",
        Err(other) => panic!("an outcome that no test expects: {other}"),
    }
}

#[track_caller]
pub(crate) fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// Polls `future` for `turns` turns of the scheduler, then drops it.
pub(crate) async fn cancel_after<T>(turns: usize, future: impl IntoFuture<Output = T>) -> Option<T> {
    let mut future = std::pin::pin!(future.into_future());
    for _ in 0..turns {
        if let Some(output) = futures::FutureExt::now_or_never(&mut future) {
            return Some(output);
        }
        tokio::task::yield_now().await;
    }
    None
}
