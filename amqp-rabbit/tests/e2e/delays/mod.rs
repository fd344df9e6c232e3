//! Delayed sends.

mod clock;
mod delivery;
mod exit;
mod first_format;
mod format;
mod policies;
mod rights;

use amqp_rabbit::prelude::*;
use anyhow::Result;

use crate::rig::until_depth;

const SHORT: Duration = Duration::from_millis(30);
const PARKING: &str = "amqp-rabbit.delay.dlq";
const COPIES: &str = "amqp-rabbit.delay.copies";

/// Takes the next message as another client gets it, and gives it with its exchange and routing key.
async fn next_untouched(template: &RabbitTemplate, queue: &str) -> Result<(Message, String, String)> {
    use amqp_template::SharedParts;
    until_depth(template, queue, 1).await;
    let channel = template.connections().consuming().connected().await?.channel().await?;
    let delivery = channel.get(queue).await?.expect("no message");
    channel.settle(delivery.tag, amqp_transport::Settlement::Ack);
    channel.close().await?;
    let incoming = amqp_core::wire::Incoming::decode(delivery, queue.into());
    Ok((incoming.message, incoming.info.exchange, incoming.info.routing_key))
}
