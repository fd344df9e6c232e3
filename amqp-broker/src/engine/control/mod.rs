//! What a test or a console does to the engine, as opposed to a client.

#[cfg(feature = "console")]
mod console;
mod faults;
mod inspect;

#[cfg(feature = "console")]
pub(crate) use self::console::AfterGet;
pub(super) use self::faults::Faults;
use super::message::Head;
use super::queue::Entry;
use super::{Engine, QueueId, VhostId};
use crate::wire::properties::{self, check_short};
use crate::wire::{Result, Writer};
use crate::{Message, QueueSpec, QueuedMessage};

impl Engine {
    /// Gives the queue's name.
    pub(crate) fn declare_shared_queue(&mut self, vhost: VhostId, spec: QueueSpec) -> Result<String> {
        self.declare_queue(vhost, None, spec).map(|id| self.queues[id].spec.name.clone())
    }

    /// Publishes as no user in particular. True if the message reached a queue or a delay, and no queue refused it.
    pub(crate) fn inject(&mut self, vhost: VhostId, message: Message) -> Result<bool> {
        check_short("the exchange", &message.exchange)?;
        check_short("the routing key", &message.routing_key)?;
        self.check_size(message.body.len() as u64)?;
        let (mut address, mut encoded) = (Vec::new(), Vec::new());
        address.short(message.exchange).short(message.routing_key);
        properties::encode(&message.properties, &mut encoded)?;
        let (message, route) = self.admit(vhost, None, Head::new(&address, &encoded), message.body)?;
        let routed = route.delayed || !route.queues.is_empty();
        Ok(self.enqueue_all(route, &message) && routed)
    }

    pub(crate) fn peek(&self, vhost: VhostId, queue: &str, count: usize) -> Result<Vec<QueuedMessage>> {
        let id = self.open_queue(vhost, None, queue)?;
        Ok(self.queues[id].ready.peek(count).iter().map(|entry| self.decode(id, entry)).collect())
    }

    pub(crate) fn take_messages(&mut self, vhost: VhostId, queue: &str, count: usize) -> Result<Vec<QueuedMessage>> {
        let id = self.open_queue(vhost, None, queue)?;
        Ok(std::iter::from_fn(|| self.take(id, true).map(|entry| self.decode(id, &entry))).take(count).collect())
    }

    fn decode(&self, queue: QueueId, entry: &Entry) -> QueuedMessage {
        let counted = self.counted_head(queue, entry);
        let head = counted.as_ref().unwrap_or(&entry.message.head);
        let message = Message {
            exchange: String::from_utf8_lossy(head.exchange()).into(),
            routing_key: String::from_utf8_lossy(head.routing_key()).into(),
            properties: head.properties().decode(),
            body: entry.message.body.clone(),
        };
        QueuedMessage { serial: entry.message.serial, redelivered: self.is_redelivery(queue, entry), message }
    }
}
