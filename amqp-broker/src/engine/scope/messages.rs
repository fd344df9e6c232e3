//! Letting a message in, and looking at or taking messages with no channel.

use std::rc::Rc;

use bytes::Bytes;

use super::{On, Scope};
use crate::engine::ExchangeId;
use crate::engine::accounts::Right;
use crate::engine::message::{Head, Message, Traits};
use crate::engine::queue::{Delivery, Outcome, Sender};
use crate::engine::topology::{REPLY_TO, Route};
use crate::engine::vhost::text;
use crate::wire::properties::{self, Field, RawProperties, check_short};
use crate::wire::{ChannelError, Failure, Result, Writer, table};
use crate::{QueuedMessage, Step, Table};

impl Scope<'_> {
    #[inline]
    pub(in crate::engine) fn check_size(&self, size: u64) -> Result<usize> {
        let limit = self.cx.config.max_message_size;
        usize::try_from(size).ok().filter(|&size| size <= limit).ok_or_else(|| {
            Failure::precondition(format!("message size {size} is larger than configured max size {limit}"))
        })
    }

    /// Checks a message and finds its exchange. `reply_address` gives the name behind the caller's direct reply-to.
    #[inline]
    pub(in crate::engine) fn admit(
        &mut self,
        mut head: Head,
        body: Bytes,
        reply_address: impl FnOnce(&Self) -> Option<String>,
    ) -> Result<(Rc<Message>, ExchangeId)> {
        self.check(Right::Write, On::ExchangeOf(&head))?;
        let exchange = self.host().find_exchange(head.exchange())?;
        let spec = &self.topology.exchanges[exchange].spec;
        if spec.internal {
            let reason = format!("cannot publish to internal {}", self.host().exchange(&spec.name));
            return Err(ChannelError::AccessRefused.because(reason));
        }
        let properties = RawProperties::parse(head.raw_properties())?;
        let traits = Traits::read(&properties)?;
        self.check_topics(exchange, &head, &traits)?;
        if let Some(claimed) = properties.get(Field::UserId) {
            self.check_user_id(claimed)?;
        }
        if properties.get(Field::ReplyTo) == Some(REPLY_TO.as_bytes()) && self.caller.connection.is_some() {
            let address =
                reply_address(self).ok_or_else(|| Failure::precondition("fast reply consumer does not exist"))?;
            head = head.with_properties(&properties.with(Field::ReplyTo, Some(address.as_bytes())));
        }
        if traits.extras.is_some() && table::find(head.properties().headers(), "BCC").is_some() {
            head = head.with_headers(&["BCC"], &Table::new());
        }

        let message = Message::new(self.cx.next_serial(), head, body, traits, &self.cx.memory);
        Ok((message, exchange))
    }

    /// Counts a message as published, and finds its route.
    #[inline]
    pub(in crate::engine) fn route(&mut self, exchange: ExchangeId, message: &Rc<Message>) -> Route {
        self.count_published(message);
        self.topology.route(exchange, message, self.cx)
    }

    #[inline]
    pub(in crate::engine) fn count_published(&mut self, message: &Message) {
        self.topology.vhosts[self.caller.vhost].published += 1;
        self.cx.record(self.caller.vhost, message, || Step::Published);
    }

    #[inline]
    fn check_topics(&mut self, id: ExchangeId, head: &Head, traits: &Traits) -> Result {
        let exchange = &self.topology.exchanges[id];
        if !exchange.is_topic() {
            return Ok(());
        }
        let mut keys = std::iter::once(head.routing_key()).chain(traits.copy_keys());
        match keys.find_map(|key| self.topic_refusal(Right::Write, exchange, key)) {
            Some(reason) => Err(self.deny(reason, Some(head))),
            None => Ok(()),
        }
    }

    fn check_user_id(&self, claimed: &[u8]) -> Result {
        match self.user() {
            Some(user) if user.name.as_bytes() != claimed && !user.has_tag("impersonator") => {
                Err(Failure::precondition(format!(
                    "user_id property set to '{}' but authenticated user was '{}'",
                    text(claimed),
                    user.name
                )))
            }
            _ => Ok(()),
        }
    }

    /// True if the message reached a queue or a delay, and no queue refused it.
    pub(crate) fn publish(&mut self, message: crate::Message) -> Result<bool> {
        check_short("the exchange", &message.exchange)?;
        check_short("the routing key", &message.routing_key)?;
        self.check_size(message.body.len() as u64)?;
        let mut address = Vec::new();
        address.short(message.exchange).short(message.routing_key);
        let mut encoded = Vec::new();
        properties::encode(&message.properties, &mut encoded)?;
        let (message, exchange) = self.admit(Head::new(&address, &encoded), message.body, |_| None)?;
        let route = self.route(exchange, &message);
        let is_routed = route.leads_somewhere();
        Ok(self.topology.enqueue(route, &message, Sender::Listening, self.cx) && is_routed)
    }

    pub(crate) fn peek(&mut self, queue: &str, count: usize) -> Result<Vec<QueuedMessage>> {
        let id = self.open_readable(queue)?;
        Ok(self.topology.queues[id].typed.peek(count).iter().map(Delivery::decode).collect())
    }

    /// Gets up to `count` messages and then settles them. Gives each with the number that were left behind it.
    pub(crate) fn get(&mut self, queue: &str, count: usize, outcome: Outcome) -> Result<Vec<(QueuedMessage, usize)>> {
        let id = self.open_readable(queue)?;
        let queue = &mut self.topology.queues[id];
        let mut taken = Vec::new();
        while taken.len() < count
            && let Some(delivery) = queue.take(false, self.cx)?
        {
            taken.push((delivery, queue.typed.ready().0));
        }
        let settled = taken.into_iter().map(|(delivery, left)| {
            let message = delivery.decode();
            queue.settle(delivery.entry, outcome, self.cx);
            (message, left)
        });
        Ok(settled.collect())
    }
}
