//! The methods of the exchange and queue classes.

use super::Request;
use crate::engine::queue::Conditions;
use crate::engine::topology::REPLY_TO;
use crate::engine::vhost::strip_line_ends;
use crate::wire::method::{self, Method};
use crate::wire::{Reader, Result, Writer, bits};
use crate::{Binding, Destination, ExchangeSpec, QueueSpec};

impl Request<'_> {
    pub(super) fn on_exchange_declare(&mut self, mut fields: Reader<'_>) -> Result {
        let name = fields.subject()?;
        let kind = fields.text()?;
        let [passive, durable, auto_delete, internal, no_wait] = bits(fields.u8()?);
        let arguments = fields.table()?;
        if passive {
            self.scope.check_exchange_exists(name)?;
        } else {
            let spec = ExchangeSpec { name: name.into(), kind: kind.into(), durable, auto_delete, internal, arguments };
            self.scope.declare_exchange(spec)?;
        }
        self.ok(method::EXCHANGE_DECLARE_OK, no_wait)
    }

    pub(super) fn on_exchange_delete(&mut self, mut fields: Reader<'_>) -> Result {
        let name = fields.subject()?;
        let [if_unused, no_wait] = bits(fields.u8()?);
        self.scope.delete_exchange(name, if_unused)?;
        self.ok(method::EXCHANGE_DELETE_OK, no_wait)
    }

    pub(super) fn on_binding(&mut self, method: Method, mut fields: Reader<'_>) -> Result {
        let name = fields.subject()?;
        let source = fields.text()?.into();
        let mut routing_key = fields.text()?.to_owned();
        let [no_wait] = if method == method::QUEUE_UNBIND { [false] } else { bits(fields.u8()?) };
        let arguments = fields.table()?;
        let destination = if matches!(method, method::QUEUE_BIND | method::QUEUE_UNBIND) {
            if name.is_empty() {
                routing_key = self.channel().queue_name(&routing_key)?;
            }
            Destination::Queue(self.channel().queue_name(name)?)
        } else {
            Destination::Exchange(name.into())
        };
        let binding = Binding { source, destination, routing_key, arguments };
        let answer = match method {
            method::QUEUE_BIND => self.scope.bind(binding).and(Ok(method::QUEUE_BIND_OK)),
            method::QUEUE_UNBIND => self.scope.unbind(binding).and(Ok(method::QUEUE_UNBIND_OK)),
            method::EXCHANGE_BIND => self.scope.bind(binding).and(Ok(method::EXCHANGE_BIND_OK)),
            _ => self.scope.unbind(binding).and(Ok(method::EXCHANGE_UNBIND_OK)),
        }?;
        self.ok(answer, no_wait)
    }

    pub(super) fn on_queue_declare(&mut self, mut fields: Reader<'_>) -> Result {
        let name = strip_line_ends(fields.subject()?);
        let [passive, durable, exclusive, auto_delete, no_wait] = bits(fields.u8()?);
        let arguments = fields.table()?;
        if name.starts_with(REPLY_TO) {
            // This is how a responder asks whether its requester is still there.
            if name != REPLY_TO {
                self.scope.host().find_queue(&name)?;
            }
            return self.declared(name, 0, 1, no_wait);
        }
        let id = if passive {
            let id = self.scope.open_queue(&name)?;
            self.scope.topology.queues[id].common.on_redeclare(self.scope.cx);
            id
        } else {
            let owner = exclusive.then_some(self.channel().connection);
            self.scope.declare_queue(QueueSpec { name, durable, auto_delete, arguments }, owner)?
        };
        let queue = &self.scope.topology.queues[id];
        let (messages, _) = queue.typed.ready();
        self.declared(queue.common.spec.name.clone(), messages, queue.typed.reported_consumers(&queue.common), no_wait)
    }

    fn declared(&mut self, name: String, messages: usize, consumers: usize, no_wait: bool) -> Result {
        self.answer(method::QUEUE_DECLARE_OK, no_wait, |out| out.short(&name).count(messages).count(consumers))?;
        self.channel().last_declared = Some(name);
        Ok(())
    }

    pub(super) fn on_purge(&mut self, mut fields: Reader<'_>) -> Result {
        let name = fields.subject()?;
        let [no_wait] = bits(fields.u8()?);
        let name = self.channel().queue_name(name)?;
        let count = self.scope.purge_queue(&name)?;
        self.answer(method::QUEUE_PURGE_OK, no_wait, |out| out.count(count))
    }

    pub(super) fn on_queue_delete(&mut self, mut fields: Reader<'_>) -> Result {
        let name = fields.subject()?;
        let [if_unused, if_empty, no_wait] = bits(fields.u8()?);
        let name = self.channel().queue_name(name)?;
        let count = self.scope.delete_queue(&name, Conditions { if_unused, if_empty })?;
        self.answer(method::QUEUE_DELETE_OK, no_wait, |out| out.count(count.unwrap_or(0)))
    }
}
