//! The methods of the exchange and queue classes.

use super::Channel;
use crate::engine::routing::REPLY_TO;
use crate::engine::vhost::strip_line_ends;
use crate::engine::{ChannelId, Engine};
use crate::wire::method::{self, Method};
use crate::wire::{Code, Reader, Result, Writer, bits};
use crate::{Binding, Destination, ExchangeSpec, QueueSpec};

impl Channel {
    /// An empty name means the queue that this channel declared last.
    pub(super) fn queue_name(&self, name: &str) -> Result<String> {
        match name {
            "" => self.last_declared.clone().ok_or_else(|| Code::NOT_FOUND.because("no previously declared queue")),
            name => Ok(name.into()),
        }
    }
}

impl Engine {
    pub(super) fn on_exchange_declare(&mut self, id: ChannelId, mut fields: Reader<'_>) -> Result {
        let (name, kind) = (fields.subject()?, fields.text()?);
        let [passive, durable, auto_delete, internal, no_wait] = bits(fields.u8()?);
        let (arguments, vhost) = (fields.table()?, self.channels[id].vhost);
        if passive {
            self.check_exchange_exists(vhost, name)?;
        } else {
            let spec = ExchangeSpec { name: name.into(), kind: kind.into(), durable, auto_delete, internal, arguments };
            self.declare_exchange(vhost, spec)?;
        }
        self.reply(id, method::EXCHANGE_DECLARE_OK, no_wait)
    }

    pub(super) fn on_exchange_delete(&mut self, id: ChannelId, mut fields: Reader<'_>) -> Result {
        let (name, [if_unused, no_wait]) = (fields.subject()?, bits(fields.u8()?));
        self.delete_exchange(self.channels[id].vhost, name, if_unused)?;
        self.reply(id, method::EXCHANGE_DELETE_OK, no_wait)
    }

    pub(super) fn on_binding(&mut self, id: ChannelId, method: Method, mut fields: Reader<'_>) -> Result {
        let (name, source, key) = (fields.subject()?, fields.text()?.into(), fields.text()?);
        let [no_wait] = if method == method::QUEUE_UNBIND { [false] } else { bits(fields.u8()?) };
        let (arguments, channel) = (fields.table()?, &self.channels[id]);
        let (destination, routing_key) = if matches!(method, method::QUEUE_BIND | method::QUEUE_UNBIND) {
            let key = if name.is_empty() { channel.queue_name(key)? } else { key.into() };
            (Destination::Queue(channel.queue_name(name)?), key)
        } else {
            (Destination::Exchange(name.into()), key.into())
        };
        let binding = Binding { source, destination, routing_key, arguments };
        let (vhost, client) = (channel.vhost, Some(channel.connection));
        let answer = match method {
            method::QUEUE_BIND => self.bind(vhost, client, binding).and(Ok(method::QUEUE_BIND_OK)),
            method::QUEUE_UNBIND => self.unbind(vhost, client, binding).and(Ok(method::QUEUE_UNBIND_OK)),
            method::EXCHANGE_BIND => self.bind(vhost, client, binding).and(Ok(method::EXCHANGE_BIND_OK)),
            _ => self.unbind(vhost, client, binding).and(Ok(method::EXCHANGE_UNBIND_OK)),
        }?;
        self.reply(id, answer, no_wait)
    }

    pub(super) fn on_queue_declare(&mut self, id: ChannelId, mut fields: Reader<'_>) -> Result {
        let name = strip_line_ends(fields.subject()?);
        let [passive, durable, exclusive, auto_delete, no_wait] = bits(fields.u8()?);
        let arguments = fields.table()?;
        let Channel { vhost, connection, .. } = self.channels[id];
        let (name, messages, consumers) = if name.starts_with(REPLY_TO) {
            // This is how a responder asks whether its requester is still there.
            if name != REPLY_TO {
                self.vhosts[vhost].find_queue(&name)?;
            }
            (name, 0, 1)
        } else {
            let queue = if passive {
                self.open_queue(vhost, Some(connection), &name).inspect(|&queue| self.restart_expiry(queue))?
            } else {
                let spec = QueueSpec { name, durable, auto_delete, arguments };
                self.declare_queue(vhost, exclusive.then_some(connection), spec)?
            };
            let queue = &self.queues[queue];
            (queue.spec.name.clone(), queue.ready.len(), queue.subscribers.all.len())
        };
        if !no_wait {
            self.send(id, method::QUEUE_DECLARE_OK, |out| out.short(&name).count(messages).count(consumers));
        }
        self.channels[id].last_declared = Some(name);
        Ok(())
    }

    pub(super) fn on_purge_or_delete(&mut self, id: ChannelId, method: Method, mut fields: Reader<'_>) -> Result {
        let (name, flags, channel) = (fields.subject()?, fields.u8()?, &self.channels[id]);
        let (vhost, client, name) = (channel.vhost, Some(channel.connection), channel.queue_name(name)?);
        let (answer, count, no_wait) = if method == method::QUEUE_PURGE {
            let [no_wait] = bits(flags);
            (method::QUEUE_PURGE_OK, self.purge_queue(vhost, client, &name)?, no_wait)
        } else {
            let [if_unused, if_empty, no_wait] = bits(flags);
            (method::QUEUE_DELETE_OK, self.delete_queue(vhost, client, &name, [if_unused, if_empty])?, no_wait)
        };
        if !no_wait {
            self.send(id, answer, |out| out.count(count));
        }
        Ok(())
    }
}
