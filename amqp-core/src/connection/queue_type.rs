//! Finding out what type a queue has. A declaration need not say: a virtual host can have a default.

use amqp_transport::{Connection, ConsumeOptions, Refusal, TopologyCall};

use super::{Connections, open_connection};
use crate::{BrokerError, Queue, Table, TopologyMode, time::deadline, wire::encode_table};

/// The type of a queue on the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueType {
    /// It counts no deliveries, and puts a returned message back in its place.
    Classic,
    /// It counts each return of a message toward a delivery limit.
    Quorum,
    /// It keeps its messages whatever a consumer says.
    Stream,
}

impl QueueType {
    /// The type that a declaration settles, if it does.
    pub fn declared(queue: &Queue) -> Option<Self> {
        match queue.arguments.get("x-queue-type").and_then(|name| name.as_str()) {
            Some("quorum") => Some(Self::Quorum),
            Some("stream") => Some(Self::Stream),
            Some(_) => Some(Self::Classic),
            None if queue.exclusive || queue.auto_delete || !queue.durable => Some(Self::Classic),
            None => None,
        }
    }
}

impl Connections {
    /// The type of a queue that exists, and that the user may read. Cancelling this has no effect on the queue.
    ///
    /// Unless the app's own declaration settles it, this asks the broker, which logs a channel error for the question.
    /// The answer is kept until the next reconnect or deletion.
    pub async fn queue_type(&self, queue: &str) -> Result<QueueType, BrokerError> {
        if let Some(&(epoch, found)) = self.context().queue_types.lock().get(queue)
            && epoch == self.epoch()
        {
            return Ok(found);
        }
        self.current_queue_type(queue).await
    }

    /// As [`queue_type`](Self::queue_type), but it trusts no earlier answer: someone may have replaced the queue.
    pub async fn current_queue_type(&self, queue: &str) -> Result<QueueType, BrokerError> {
        const MOST_REMEMBERED: usize = 10_000;
        // In the other modes, the broker may never have compared the declaration with the queue.
        if self.config().topology_mode == TopologyMode::Declare
            && let Some(declared) = self.declared_queue(queue).as_ref().and_then(QueueType::declared)
        {
            return Ok(declared);
        }
        let (epoch, found) = self.ask_queue_type(queue).await?;
        let mut known = self.context().queue_types.lock();
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.insert(queue.to_owned(), (epoch, found));
        Ok(found)
    }

    /// Whether the broker shows that a durable queue, which this app has not declared, is not auto-delete.
    ///
    /// It asks with a declaration that such a queue refuses, so it takes the right to configure the queue, and the broker
    /// logs a channel error. Cancelling this has no effect on the queue.
    pub async fn outlives_its_consumers(&self, connection: &Connection, name: &str) -> bool {
        let config = self.config();
        if config.topology_mode != TopologyMode::Declare || refusal_ends_connection(name, &config.connection.vhost) {
            return false;
        }
        let mut channel = connection.topology_channel();
        // The declaration would make a queue that is missing.
        if channel.call(TopologyCall::CountQueue(name)).await.is_err() {
            return false;
        }
        let call =
            TopologyCall::DeclareQueue { name, durable: true, exclusive: false, auto_delete: true, arguments: &[] };
        let refused = channel.call(call).await.err();
        let refusal = refused.as_ref().and_then(BrokerError::refusal);
        matches!(refusal, Some(Refusal::Inequivalent { argument: "auto_delete", .. }))
    }

    async fn ask_queue_type(&self, queue: &str) -> Result<(u64, QueueType), BrokerError> {
        let settings = &self.config().connection;
        let connection = self.consuming().connected_by(deadline(settings.rpc_timeout)).await?;
        let epoch = self.epoch();
        if !refusal_ends_connection(queue, &settings.vhost) {
            return Ok((epoch, ask(&connection, queue).await?));
        }
        let opened = open_connection(settings, connection.address(), "asking").await;
        let (spare, _) = opened.map_err(|error| BrokerError::Disconnected(error.to_string()))?;
        let found = match ask(&spare, queue).await {
            // It is no stream, and quorum is the safe guess.
            Err(_) if !spare.is_open() => Ok(QueueType::Quorum),
            found => found,
        };
        spare.close(settings.connect_timeout).await;
        Ok((epoch, found?))
    }
}

/// AMQP has no call for this. But only a stream takes a consumer with an offset, and the others name their type as they
/// refuse it, before they deliver anything.
async fn ask(connection: &Connection, queue: &str) -> Result<QueueType, BrokerError> {
    let channel = connection.channel().await?;
    let mut offset = Table::new();
    offset.insert("x-stream-offset", "next");
    let arguments = encode_table(&offset).map_err(BrokerError::Invalid)?;
    let options = ConsumeOptions { arguments, ..ConsumeOptions::default() };
    channel.set_prefetch(1).await?;
    match channel.consume(queue, &options).await {
        Ok(_consumer) => {
            // Before the consumer is dropped, since a stream takes no hand-back.
            channel.close().await?;
            Ok(QueueType::Stream)
        }
        Err(BrokerError::Refused { text, .. }) if text.ends_with("rabbit_classic_queue") => Ok(QueueType::Classic),
        // A long name cuts the type off. Quorum is the safe guess, since its returns count.
        Err(error) if error.refusal() == Some(Refusal::PreconditionFailed) => Ok(QueueType::Quorum),
        Err(error) => Err(error),
    }
}

/// Whether a refusal that names this queue may end the whole connection. RabbitMQ 4.2 cuts its text to 255 characters,
/// and then crashes if those are over 255 bytes.
pub fn refusal_ends_connection(queue: &str, vhost: &str) -> bool {
    /// What the longest refusal that we provoke leaves for the two names.
    const ROOM: usize = 90;
    queue.len() + vhost.len() > ROOM && !(queue.is_ascii() && vhost.is_ascii())
}
