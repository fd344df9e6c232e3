//! A publish: its three kinds of frame, its checks, and its way into the queues.

use std::rc::Rc;

use bytes::Bytes;

use super::Channel;
use crate::engine::message::{Head, Message, Traits};
use crate::engine::routing::{REPLY_TO, Route};
use crate::engine::{ChannelId, Engine, VhostId};
use crate::wire::properties::{Field, RawProperties};
use crate::wire::{BASIC_CLASS, Code, Failure, Reader, Result, Writer, bits, method, table};
use crate::{Step, Table};

/// The publish that a channel is in the middle of.
#[derive(Default)]
pub(in crate::engine) struct Incoming {
    expecting: Expecting,
    /// The exchange and routing key as they came. The buffer serves one publish after another.
    address: Vec<u8>,
    mandatory: bool,
}

#[derive(Default)]
enum Expecting {
    #[default]
    Method,
    Header,
    Body {
        head: Head,
        body: Vec<u8>,
        size: usize,
    },
}

impl Incoming {
    #[inline]
    pub(super) fn start(&mut self, mut fields: Reader<'_>) -> Result {
        fields.u16()?;
        let mut address = fields;
        let length = 2 + fields.short_bytes()?.len() + fields.short_bytes()?.len();
        let [mandatory, immediate] = bits(fields.u8()?);
        if immediate {
            return Err(Code::NOT_IMPLEMENTED.because("immediate=true"));
        }
        self.address.clear();
        self.address.extend_from_slice(address.take(length)?);
        (self.expecting, self.mandatory) = (Expecting::Header, mandatory);
        Ok(())
    }

    #[inline]
    pub(in crate::engine) fn is_complete(&self) -> bool {
        matches!(self.expecting, Expecting::Method)
    }

    #[inline]
    pub(super) fn check_complete(&self) -> Result {
        if self.is_complete() { Ok(()) } else { Err(self.unexpected()) }
    }

    /// The size of the body that is on its way.
    pub(super) fn reserved(&self) -> usize {
        if let Expecting::Body { size, .. } = self.expecting { size } else { 0 }
    }

    fn unexpected(&self) -> Failure {
        Code::UNEXPECTED_FRAME.because(match self.expecting {
            Expecting::Method => "expected method frame, got non method frame instead",
            Expecting::Header => "expected content header for class 60, got non content header frame instead",
            Expecting::Body { .. } => "expected content body, got non content body frame instead",
        })
    }
}

impl Engine {
    #[inline]
    pub(in crate::engine) fn on_content_header(&mut self, id: ChannelId, mut payload: Reader<'_>) -> Result {
        let Channel { incoming, connection, .. } = &mut self.channels[id];
        if !matches!(incoming.expecting, Expecting::Header) {
            return Err(incoming.unexpected());
        }
        let (class, _weight, size) = (payload.u16()?, payload.u16()?, payload.u64()?);
        if class != BASIC_CLASS {
            return Err(Code::UNEXPECTED_FRAME
                .because(format!("expected content header for class 60, got one for class {class} instead")));
        }
        let (head, connection) = (Head::new(&incoming.address, payload.0), *connection);
        let size = self.check_size(size)?;
        self.block_if_alarmed(connection);
        if size == 0 {
            self.channels[id].incoming.expecting = Expecting::Method;
            return self.publish(id, head, Bytes::new());
        }
        let unfinished = &mut self.connections[connection].unfinished;
        if *unfinished > self.config.max_message_size.saturating_mul(16) {
            return Err(Code::RESOURCE_ERROR.because("too many message bodies are unfinished on this connection"));
        }
        *unfinished += size;
        self.channels[id].incoming.expecting = Expecting::Body { head, body: self.memory.buffer(size), size };
        Ok(())
    }

    #[inline]
    pub(in crate::engine) fn check_size(&self, size: u64) -> Result<usize> {
        let limit = self.config.max_message_size;
        usize::try_from(size).ok().filter(|&size| size <= limit).ok_or_else(|| {
            Failure::precondition(format!("message size {size} is larger than configured max size {limit}"))
        })
    }

    #[inline]
    pub(in crate::engine) fn on_content_body(&mut self, id: ChannelId, part: &[u8]) -> Result {
        let Channel { incoming, connection, .. } = &mut self.channels[id];
        let Expecting::Body { body, size, .. } = &mut incoming.expecting else { return Err(incoming.unexpected()) };
        if part.len() > *size - body.len() {
            return Err(Code::FRAME_ERROR.because("a content body is longer than its header said"));
        }
        body.extend_from_slice(part);
        if body.len() == *size
            && let Expecting::Body { head, body, size } = std::mem::take(&mut incoming.expecting)
        {
            self.connections[*connection].unfinished -= size;
            return self.publish(id, head, body.into());
        }
        Ok(())
    }

    fn publish(&mut self, id: ChannelId, head: Head, body: Bytes) -> Result {
        let channel = &mut self.channels[id];
        channel.published += 1;
        let (vhost, mandatory) = (channel.vhost, channel.incoming.mandatory);
        if channel.confirms.is_some() && self.faults.takes_nack() {
            self.confirm(id, false);
            return Ok(());
        }
        let (message, route) = self.admit(vhost, Some(id), head, body)?;
        match &mut self.channels[id].transaction {
            Some(transaction) => transaction.publishes.push((message, route, mandatory)),
            None => {
                let accepted = self.place(id, &message, route, mandatory);
                self.confirm(id, accepted);
            }
        }
        Ok(())
    }

    /// Checks a message and finds its route. `from` is `None` for the broker's own controls.
    #[inline]
    pub(in crate::engine) fn admit(
        &mut self,
        vhost: VhostId,
        from: Option<ChannelId>,
        mut head: Head,
        body: Bytes,
    ) -> Result<(Rc<Message>, Route)> {
        let host = &self.vhosts[vhost];
        let exchange = host.find_exchange(head.exchange())?;
        if let spec = &self.exchanges[exchange].spec
            && spec.internal
        {
            let exchange = host.exchange(&spec.name);
            return Err(Code::ACCESS_REFUSED.because(format!("cannot publish to internal {exchange}")));
        }
        let properties = RawProperties::parse(head.raw_properties())?;
        let traits = Traits::read(&properties)?;
        if let Some(readdressed) = from.map_or(Ok(None), |id| self.check_sender(id, &head, properties))? {
            head = readdressed;
        }
        if traits.extras.is_some() && table::find(head.properties().headers(), "BCC").is_some() {
            head = head.with_headers(&["BCC"], &Table::new());
        }
        self.last_message += 1;
        let message = Message::new(self.last_message, head, body, traits, &self.memory);
        self.record(vhost, &message, || Step::Published);

        let route = self.route(vhost, exchange, &message);
        let (host, exchange) = (&mut self.vhosts[vhost], &mut self.exchanges[exchange]);
        host.published += 1;
        host.unroutable += u64::from(route.queues.is_empty() && !route.delayed);
        exchange.published += 1;
        exchange.routed += u64::from(!route.queues.is_empty());
        Ok((message, route))
    }

    /// Checks what a message claims about its sender. Gives a new head if it asks for a direct reply.
    #[inline]
    fn check_sender(&self, id: ChannelId, head: &Head, properties: RawProperties<'_>) -> Result<Option<Head>> {
        if let Some(claimed) = properties.get(Field::UserId)
            && let user = &self.connections[self.channels[id].connection].user
            && claimed != user.as_bytes()
        {
            let claimed = String::from_utf8_lossy(claimed);
            return Err(Failure::precondition(format!(
                "user_id property set to '{claimed}' but authenticated user was '{user}'"
            )));
        }
        if properties.get(Field::ReplyTo) != Some(REPLY_TO.as_bytes()) {
            return Ok(None);
        }
        let queue = self.channels[id].reply_queue;
        let queue = &self.queues[queue.ok_or_else(|| Failure::precondition("fast reply consumer does not exist"))?];
        Ok(Some(head.with_properties(&properties.with(Field::ReplyTo, Some(queue.spec.name.as_bytes())))))
    }

    /// Enqueues a routed message, or returns it. False if a queue refused it.
    #[inline]
    pub(super) fn place(&mut self, id: ChannelId, message: &Rc<Message>, route: Route, mandatory: bool) -> bool {
        if mandatory && route.is_returnable() {
            let code = Code::NO_ROUTE;
            self.send(id, method::BASIC_RETURN, |out| out.u16(code.0).short(code.name()).raw(message.head.address()));
            self.send_content(id, &message.head, &message.body);
        }
        self.enqueue_all(route, message)
    }
}
