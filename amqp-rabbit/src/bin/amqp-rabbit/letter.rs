//! How a dead letter is shown.

use amqp_rabbit::{Converters, DeadLetter, Decompress, MessagePostProcessor};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

/// Characters of a body or a reason in text output. JSON has them whole.
const SHOWN: usize = 200;

/// The body as a listener would read it: decompressed, and in its charset.
pub(crate) fn text(letter: &DeadLetter) -> Option<String> {
    let mut message = letter.message.clone();
    Decompress::default().process(&mut message).ok()?;
    Converters::default().decode_text(&message).ok()
}

pub(crate) fn name(letter: &DeadLetter) -> &str {
    letter.message.properties.message_id.as_deref().unwrap_or("(no id)")
}

pub(crate) fn lines(letter: &DeadLetter) -> [String; 4] {
    let DeadLetter { message, queue, exchange, routing_key, reason, .. } = letter;
    // A delayed message that found no route has been in no queue.
    let from = queue.as_ref().map(|queue| format!(" from '{queue}'")).unwrap_or_default();
    let body =
        text(letter).map_or_else(|| format!("({} bytes that are not text)", message.body.len()), |it| start(&it));
    [
        format!("{}{from}, sent to exchange '{exchange}' with key '{routing_key}'", name(letter)),
        format!("  reason: {}", start(reason.as_deref().unwrap_or("unknown"))),
        format!("  body:   {body}"),
        String::new(),
    ]
}

fn start(text: &str) -> String {
    match text.char_indices().nth(SHOWN) {
        Some((end, _)) => format!("{}... ({} bytes)", &text[..end], text.len()),
        None => text.into(),
    }
}

pub(crate) fn json(letter: &DeadLetter) -> Value {
    let (properties, body) = (&letter.message.properties, text(letter));
    json!({
        "message_id": properties.message_id,
        "queue": letter.queue,
        "exchange": letter.exchange,
        "routing_key": letter.routing_key,
        "reason": letter.reason,
        "content_type": properties.content_type,
        "content_encoding": properties.content_encoding,
        "correlation_id": properties.correlation_id,
        "type": properties.kind,
        "headers": properties.headers.to_json(),
        "body_base64": body.is_none().then(|| BASE64_STANDARD.encode(&letter.message.body)),
        "body": body,
    })
}
