//! A quorum queue counts each return of a message, whoever caused it, and drops the message at a limit that a client
//! cannot read. A *renewal* replaces the message with a copy at the back of its queue, which starts a new count.

use amqp_core::{
    BrokerError, Message, Table, Value,
    time::deadline,
    wire::{self, Incoming},
};

use super::copy::{DELIVERY_COUNT, send_copy, uncounted_copy};
use crate::{RabbitTemplate, SendError, error::Failure};

/// The delivery limit that is assumed. AMQP does not tell a client the real one, and a policy can lower one that was
/// declared. One more return may drop a message that has had this many.
pub const LOWEST_LIMIT: u32 = 3;

/// A table of the keys below. It is a stored format.
pub(super) const RENEWALS: &str = "amqp-rabbit-renewals";
const QUEUE: &str = "queue";
const EXCHANGE: &str = "exchange";
const ROUTING_KEY: &str = "routing-key";
const ATTEMPT: &str = "attempt";
const STRIKES: &str = "strikes";
const REQUEUES: &str = "requeues";
const MADE_WAY: &str = "made-way";
/// The id of the scan that made the copy, if one did.
const SCAN: &str = "scan";

/// What a delivery tells of the earlier deliveries of its message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// How often its quorum queue has taken it back. Other queues do not count.
    pub returns: u32,
    /// How often it was renewed because it kept coming back, with no listener having meant it to.
    pub strikes: u32,
    /// How often handlers had requeued it when it was last renewed.
    pub requeues: u32,
    /// How often it was renewed since its last strike, only to keep it apart from another message with strikes.
    pub made_way: u32,
    /// Whether it is a renewed copy.
    pub is_renewed: bool,
}

impl History {
    /// Reads it from the headers.
    pub fn of(incoming: &Incoming) -> Self {
        let headers = &incoming.message.properties.headers;
        // On a first delivery, the count is one that a sender has copied from another message.
        let returns = if incoming.info.redelivered { count(headers, DELIVERY_COUNT) } else { None };
        let record = record(incoming);
        Self {
            returns: returns.unwrap_or(0),
            strikes: record.and_then(|record| count(record, STRIKES)).unwrap_or(0),
            requeues: record.and_then(|record| count(record, REQUEUES)).unwrap_or(0),
            made_way: record.and_then(|record| count(record, MADE_WAY)).unwrap_or(0),
            is_renewed: record.is_some(),
        }
    }
}

/// Sends a copy to the back of the message's own queue, with the strikes and requeues of `history`. After `Ok` the
/// original is to be acked.
///
/// If this is cancelled, the copy may still arrive.
pub async fn renew(template: &RabbitTemplate, incoming: Incoming, history: History) -> Result<(), SendError> {
    send_renewal(template, &incoming, history, None).await
}

/// [`renew`], with the id of the scan that does it.
pub(super) async fn send_renewal(
    template: &RabbitTemplate,
    Incoming { message, info, .. }: &Incoming,
    history: History,
    scan: Option<&str>,
) -> Result<(), SendError> {
    let mut record = Table::new();
    record.insert(QUEUE, &*info.queue);
    record.insert(EXCHANGE, info.exchange.as_str());
    record.insert(ROUTING_KEY, info.routing_key.as_str());
    record.insert(ATTEMPT, i64::from(info.attempt));
    record.insert(STRIKES, i64::from(history.strikes));
    record.insert(REQUEUES, i64::from(history.requeues));
    record.insert(MADE_WAY, i64::from(history.made_way));
    record.extend(scan.map(|id| (SCAN, id)));

    let mut copy = uncounted_copy(message);
    copy.properties.headers.insert(RENEWALS, record);
    send_copy(template, "", &info.queue, copy).await
}

/// Whether the message is a copy that this scan has made.
pub(super) fn is_renewed_by(incoming: &Incoming, scan: &str) -> bool {
    record(incoming).and_then(|record| record.get(SCAN)?.as_str()) == Some(scan)
}

/// Fails if the broker would take no copy through the default exchange now. Nothing is sent.
pub(super) async fn check_can_copy(template: &RabbitTemplate) -> Result<(), SendError> {
    let connections = template.connections();
    let ask = async {
        let give_up = deadline(connections.config().connection.rpc_timeout);
        let connection = connections.publishing().connected_by(give_up).await?;
        if let Some(reason) = connection.blocked() {
            return Err(BrokerError::Blocked(reason));
        }
        let channel = connection.channel().await?;
        // The broker checks a publish at once, and this transaction is never committed.
        channel.begin_transactions().await?;
        channel.publish(&wire::encode("", "", &Message::new(""), false)?).await?;
        // An alarm shows only after a publish, and holds up the answer.
        channel.round_trip().await.map_err(|cause| connection.blocked().map_or(cause, BrokerError::Blocked))
    };
    ask.await.map_err(|cause| Failure::Stopped(cause).at("", ""))
}

/// Whether the broker says that the user lacks the right to [`renew`]. Nothing is sent, and cancelling this is harmless.
pub async fn is_renewal_refused(template: &RabbitTemplate) -> bool {
    matches!(check_can_copy(template).await, Err(SendError::Refused { code: 403, .. }))
}

/// Gives a renewed copy the exchange, routing key and attempt of its original, which a handler may have seen.
pub(crate) fn restore_renewed(incoming: &mut Incoming) {
    let Some(record) = record(incoming) else { return };
    let text = |name| record.get(name)?.as_str().map(str::to_owned);
    if let Some(exchange) = text(EXCHANGE)
        && let Some(routing_key) = text(ROUTING_KEY)
        && let Some(attempt @ 1..) = count(record, ATTEMPT)
    {
        incoming.info.exchange = exchange;
        incoming.info.routing_key = routing_key;
        incoming.info.attempt = attempt;
        incoming.info.redelivered = true;
    }
}

fn count(table: &Table, name: &str) -> Option<u32> {
    table.get(name)?.as_i64()?.try_into().ok()
}

/// A record that names another queue was passed on with the headers, and is not about this message.
fn record(incoming: &Incoming) -> Option<&Table> {
    let record = incoming.message.properties.headers.get(RENEWALS)?.as_table()?;
    (record.get(QUEUE).and_then(Value::as_str) == Some(&incoming.info.queue)).then_some(record)
}
