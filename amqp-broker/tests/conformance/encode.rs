//! Turns a step into the frames that a client sends.

use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, FRAME_OVERHEAD};
use amq_protocol::protocol::{
    AMQPClass, BasicProperties, access, basic, channel, confirm, connection, exchange, queue, tx,
};

use crate::syntax::Command;

/// `method!(Queue queue::Purge { .. })` is the `AMQPClass` of that method, with defaults for the other fields.
macro_rules! method {
    ($class:ident $module:ident::$name:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {{
        #[allow(clippy::needless_update)]
        let fields = $module::$name { $($field $(: $value)?,)* ..Default::default() };
        amq_protocol::protocol::AMQPClass::$class($module::AMQPMethod::$name(fields))
    }};
}
pub(crate) use method;

/// Whether the broker owes this step a reply.
pub(crate) fn is_call(command: &Command) -> bool {
    !command.flag("no-wait") && !matches!(&*command.verb, "publish" | "ack" | "nack" | "reject" | "recover-async")
}

pub(crate) fn frames(command: &Command, channel: u16, frame_max: usize) -> Vec<AMQPFrame> {
    let method = method_of(command);
    let mut frames = vec![AMQPFrame::Method(if method.is_channel0_only() { 0 } else { channel }, method)];
    if command.verb == "publish" {
        let body = command.option("size").map_or_else(|| command.words[2].clone().into_bytes(), filler);
        let properties = properties(command);
        frames.push(AMQPFrame::Header(
            channel,
            AMQPContentHeader { class_id: 60, body_size: body.len() as u64, properties },
        ));
        frames.extend(body.chunks(frame_max - FRAME_OVERHEAD).map(|chunk| AMQPFrame::Body(channel, chunk.to_vec())));
    }
    frames
}

/// A body whose period is prime, so that a lost or swapped frame changes it.
pub(crate) fn filler(size: usize) -> Vec<u8> {
    let mut body = (0..251).collect::<Vec<u8>>().repeat(size.div_ceil(251));
    body.truncate(size);
    body
}

#[rustfmt::skip]
pub(crate) fn method_of(c: &Command) -> AMQPClass {
    let (nowait, arguments) = (c.flag("no-wait"), c.arguments());
    let (passive, durable, auto_delete) = (c.flag("passive"), c.flag("durable"), c.flag("auto-delete"));
    let (exclusive, no_ack, if_unused) = (c.flag("exclusive"), c.flag("no-ack"), c.flag("if-unused"));
    let (multiple, requeue, internal) = (c.flag("multiple"), c.flag("requeue"), c.flag("internal"));
    let (if_empty, no_local) = (c.flag("if-empty"), c.flag("no-local"));
    match &*c.verb {
        "exchange.declare" => method!(Exchange exchange::Declare {
            exchange: c.name(0), kind: c.name(1), passive, durable, auto_delete, internal, nowait, arguments
        }),
        "exchange.delete" => method!(Exchange exchange::Delete { exchange: c.name(0), if_unused, nowait }),
        "exchange.bind" => method!(Exchange exchange::Bind {
            destination: c.name(0), source: c.name(1), routing_key: c.name(2), nowait, arguments
        }),
        "exchange.unbind" => method!(Exchange exchange::Unbind {
            destination: c.name(0), source: c.name(1), routing_key: c.name(2), nowait, arguments
        }),
        "queue.declare" => method!(Queue queue::Declare {
            queue: c.name(0), passive, durable, exclusive, auto_delete, nowait, arguments
        }),
        "queue.bind" => method!(Queue queue::Bind {
            queue: c.name(0), exchange: c.name(1), routing_key: c.name(2), nowait, arguments
        }),
        "queue.unbind" => method!(Queue queue::Unbind {
            queue: c.name(0), exchange: c.name(1), routing_key: c.name(2), arguments
        }),
        "queue.purge" => method!(Queue queue::Purge { queue: c.name(0), nowait }),
        "queue.delete" => method!(Queue queue::Delete { queue: c.name(0), if_unused, if_empty, nowait }),
        "publish" => method!(Basic basic::Publish {
            exchange: c.name(0), routing_key: c.name(1), mandatory: c.flag("mandatory"), immediate: c.flag("immediate")
        }),
        "consume" => method!(Basic basic::Consume {
            queue: c.name(0), consumer_tag: c.name(1), no_local, no_ack, exclusive, nowait, arguments
        }),
        "cancel" => method!(Basic basic::Cancel { consumer_tag: c.name(0), nowait }),
        "get" => method!(Basic basic::Get { queue: c.name(0), no_ack }),
        "ack" => method!(Basic basic::Ack { delivery_tag: c.number(0), multiple }),
        "nack" => method!(Basic basic::Nack { delivery_tag: c.number(0), multiple, requeue }),
        "reject" => method!(Basic basic::Reject { delivery_tag: c.number(0), requeue }),
        "qos" => method!(Basic basic::Qos { prefetch_count: c.number(0), global: c.flag("global") }),
        "recover" => method!(Basic basic::Recover { requeue }),
        "recover-async" => method!(Basic basic::RecoverAsync { requeue }),
        "tx.select" => method!(Tx tx::Select {}),
        "tx.commit" => method!(Tx tx::Commit {}),
        "tx.rollback" => method!(Tx tx::Rollback {}),
        "confirm.select" => method!(Confirm confirm::Select { nowait }),
        "access.request" => method!(Access access::Request { realm: c.name(0) }),
        "channel.open" => method!(Channel channel::Open {}),
        "channel.flow" => method!(Channel channel::Flow { active: c.flag("active") }),
        "channel.close" => method!(Channel channel::Close { reply_code: 200 }),
        "connection.close" => method!(Connection connection::Close { reply_code: 200 }),
        "connection.update-secret" => method!(Connection connection::UpdateSecret {
            new_secret: c.words[0].as_str().into()
        }),
        verb => panic!("unknown step `{verb}`"),
    }
}

fn properties(command: &Command) -> BasicProperties {
    let mut properties = BasicProperties::default();
    for (name, value) in &command.options {
        let text = || value.as_str().into();
        properties = match name.as_str() {
            "content-type" => properties.with_content_type(text()),
            "content-encoding" => properties.with_content_encoding(text()),
            "delivery-mode" => properties.with_delivery_mode(value.parse().expect("an octet")),
            "priority" => properties.with_priority(value.parse().expect("an octet")),
            "correlation-id" => properties.with_correlation_id(text()),
            "reply-to" => properties.with_reply_to(text()),
            "expiration" => properties.with_expiration(text()),
            "message-id" => properties.with_message_id(text()),
            "timestamp" => properties.with_timestamp(value.parse().expect("seconds")),
            "type" => properties.with_type(text()),
            "user-id" => properties.with_user_id(text()),
            "app-id" => properties.with_app_id(text()),
            "cluster-id" => properties.with_cluster_id(text()),
            "size" => properties,
            other => panic!("unknown property `{other}`"),
        };
    }
    match &command.table {
        Some(headers) => properties.with_headers(headers.clone()),
        None => properties,
    }
}
