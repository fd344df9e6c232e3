//! A quorum queue counts each return of a message, whoever caused it, and drops the message at a limit that a client
//! cannot read. A *renewal* replaces the message with a copy at the back of its queue, which starts a new count.

use amqp_core::{
    Message, Refusal, Table, Value,
    wire::{self, Incoming},
};

use super::copy::{DELIVERY_COUNT, send_copy, uncounted_copy};
use crate::{RabbitTemplate, SendError};

/// The delivery limit that is assumed. AMQP does not tell a client the real one, and a policy can lower one that was
/// declared. One more return may drop a message that has had this many.
pub const LOWEST_LIMIT: u32 = 3;

/// A table of the five keys below. It is a stored format.
pub(super) const RENEWALS: &str = "amqp-rabbit-renewals";
const QUEUE: &str = "queue";
const EXCHANGE: &str = "exchange";
const ROUTING_KEY: &str = "routing-key";
const STRIKES: &str = "strikes";
const REQUEUES: &str = "requeues";

/// What a delivery tells of the earlier deliveries of its message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// How often its quorum queue has taken it back. Other queues do not count.
    pub returns: u32,
    /// How often it was renewed because it kept coming back, with no listener having meant it to.
    pub strikes: u32,
    /// How often handlers had requeued it when it was last renewed.
    pub requeues: u32,
    /// Whether it is a renewed copy.
    pub is_renewed: bool,
}

impl History {
    /// Reads it from the headers.
    pub fn of(incoming: &Incoming) -> Self {
        let count = |table: &Table, name| table.get(name)?.as_i64()?.try_into().ok();
        let headers = &incoming.message.properties.headers;
        // On a first delivery, the count is one that a sender has copied from another message.
        let returns = if incoming.info.redelivered { count(headers, DELIVERY_COUNT) } else { None };
        let record = record(incoming);
        Self {
            returns: returns.unwrap_or(0),
            strikes: record.and_then(|record| count(record, STRIKES)).unwrap_or(0),
            requeues: record.and_then(|record| count(record, REQUEUES)).unwrap_or(0),
            is_renewed: record.is_some(),
        }
    }
}

/// Sends a copy to the back of the message's own queue, with the strikes and requeues of `history`. After `Ok` the
/// original is to be acked.
///
/// If this is cancelled, the copy may still arrive.
pub async fn renew(template: &RabbitTemplate, incoming: Incoming, history: History) -> Result<(), SendError> {
    let Incoming { message, info, .. } = incoming;
    let mut record = Table::new();
    record.insert(QUEUE, &*info.queue);
    record.insert(EXCHANGE, info.exchange);
    record.insert(ROUTING_KEY, info.routing_key);
    record.insert(STRIKES, i64::from(history.strikes));
    record.insert(REQUEUES, i64::from(history.requeues));

    let mut copy = uncounted_copy(&message);
    copy.properties.headers.insert(RENEWALS, record);
    send_copy(template, "", &info.queue, copy).await
}

/// Whether the broker says that the user lacks the right to [`renew`]. Nothing is sent, and cancelling this is harmless.
pub async fn is_renewal_refused(template: &RabbitTemplate) -> bool {
    let ask = async {
        let channel = template.connections().publishing().connected().await?.channel().await?;
        // The broker checks a publish at once, and this transaction is never committed.
        channel.begin_transactions().await?;
        channel.publish(&wire::encode("", "", &Message::new(""), false)?).await?;
        channel.round_trip().await
    };
    ask.await.is_err_and(|error| error.refusal() == Some(Refusal::AccessRefused))
}

/// Gives a renewed copy the exchange and routing key of its original, which a handler may have seen.
pub(crate) fn restore_renewed(incoming: &mut Incoming) {
    let text = |name| Some(record(incoming)?.get(name)?.as_str()?.to_owned());
    if let Some(exchange) = text(EXCHANGE)
        && let Some(routing_key) = text(ROUTING_KEY)
    {
        incoming.info.exchange = exchange;
        incoming.info.routing_key = routing_key;
        incoming.info.redelivered = true;
    }
}

/// A record that names another queue was passed on with the headers, and is not about this message.
fn record(incoming: &Incoming) -> Option<&Table> {
    let record = incoming.message.properties.headers.get(RENEWALS)?.as_table()?;
    (record.get(QUEUE).and_then(Value::as_str) == Some(&incoming.info.queue)).then_some(record)
}
