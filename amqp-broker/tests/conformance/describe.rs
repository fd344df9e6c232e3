//! Turns what the broker sends into the lines that scenarios expect.

use amq_protocol::protocol::{AMQPClass, BasicProperties, basic, channel, connection, queue};

use crate::encode::filler;
use crate::syntax::{show_table, show_word};

pub(crate) fn method(method: &AMQPClass) -> String {
    let route = |exchange: &str, key: &str| format!("{} {}", show_word(exchange), show_word(key));
    let flag = |set: bool, text: &'static str| if set { text } else { "" };
    match method {
        AMQPClass::Connection(connection::AMQPMethod::Close(m)) => {
            format!("connection.close {} ({}/{}) {}", m.reply_code, m.class_id, m.method_id, m.reply_text)
        }
        AMQPClass::Channel(channel::AMQPMethod::Close(m)) => {
            format!("channel.close {} ({}/{}) {}", m.reply_code, m.class_id, m.method_id, m.reply_text)
        }
        AMQPClass::Queue(queue::AMQPMethod::DeclareOk(m)) => {
            format!("declare-ok {} ready={} consumers={}", m.queue, m.message_count, m.consumer_count)
        }
        AMQPClass::Queue(queue::AMQPMethod::PurgeOk(m)) => format!("purge-ok {}", m.message_count),
        AMQPClass::Queue(queue::AMQPMethod::DeleteOk(m)) => format!("delete-ok {}", m.message_count),
        AMQPClass::Basic(basic::AMQPMethod::ConsumeOk(m)) => format!("consume-ok {}", m.consumer_tag),
        AMQPClass::Basic(basic::AMQPMethod::CancelOk(m)) => format!("cancel-ok {}", m.consumer_tag),
        AMQPClass::Basic(basic::AMQPMethod::Cancel(m)) => {
            format!("cancel {}{}", m.consumer_tag, flag(m.nowait, " no-wait"))
        }
        AMQPClass::Basic(basic::AMQPMethod::GetEmpty(_)) => "get-empty".to_owned(),
        AMQPClass::Basic(basic::AMQPMethod::GetOk(m)) => {
            let (again, route) =
                (flag(m.redelivered, " redelivered"), route(m.exchange.as_str(), m.routing_key.as_str()));
            format!("get-ok {}{again} left={} {route}", m.delivery_tag, m.message_count)
        }
        AMQPClass::Basic(basic::AMQPMethod::Deliver(m)) => {
            let (again, route) =
                (flag(m.redelivered, " redelivered"), route(m.exchange.as_str(), m.routing_key.as_str()));
            format!("deliver {} {}{again} {route}", m.consumer_tag, m.delivery_tag)
        }
        AMQPClass::Basic(basic::AMQPMethod::Return(m)) => {
            format!("return {} {} {}", m.reply_code, m.reply_text, route(m.exchange.as_str(), m.routing_key.as_str()))
        }
        other => format!("{other:?}"),
    }
}

pub(crate) fn body(body: &[u8]) -> String {
    if body.len() < 100 {
        show_word(&String::from_utf8_lossy(body))
    } else if body == filler(body.len()) {
        format!("size={}", body.len())
    } else {
        format!("{} corrupt bytes", body.len())
    }
}

/// Each property that is set, with a space before it.
pub(crate) fn properties(p: &BasicProperties) -> String {
    fn option(name: &str, value: &Option<impl ToString>) -> Option<String> {
        value.as_ref().map(|value| format!(" {name}={}", show_word(&value.to_string())))
    }
    let parts = [
        option("content-type", p.content_type()),
        option("content-encoding", p.content_encoding()),
        option("delivery-mode", p.delivery_mode()),
        option("priority", p.priority()),
        option("correlation-id", p.correlation_id()),
        option("reply-to", p.reply_to()),
        option("expiration", p.expiration()),
        option("message-id", p.message_id()),
        option("timestamp", p.timestamp()),
        option("type", p.kind()),
        option("user-id", p.user_id()),
        option("app-id", p.app_id()),
        option("cluster-id", p.cluster_id()),
        p.headers().as_ref().map(|headers| format!(" {}", show_table(headers))),
    ];
    parts.into_iter().flatten().collect()
}
