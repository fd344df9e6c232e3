//! The methods by which a client receives and settles messages.

use std::rc::Rc;

use super::Channel;
use crate::engine::queue::{Outcome, Unacked};
use crate::engine::routing::REPLY_TO;
use crate::engine::{ChannelId, Engine, QueueId};
use crate::wire::method::{self, Method};
use crate::wire::{Code, Failure, Reader, Result, Writer, bits};
use crate::{QueueKind, QueueSpec, Table};

impl Engine {
    /// `misuse` is the error for a direct reply address, given how error texts name it.
    fn named_queue(&self, id: ChannelId, name: &str, misuse: fn(String) -> Failure) -> Result<QueueId> {
        let channel = &self.channels[id];
        let name = channel.queue_name(name)?;
        match self.vhosts[channel.vhost].find_queue(&name)? {
            queue if self.queues[queue].is_reply_queue => Err(misuse(self.queue_resource(queue).to_string())),
            queue => self.check_owner(queue, Some(channel.connection)).map(|()| queue),
        }
    }

    pub(super) fn on_qos(&mut self, id: ChannelId, mut fields: Reader<'_>) -> Result {
        let (size, count, [global]) = (fields.u32()?, fields.u16()?, bits(fields.u8()?));
        if size != 0 {
            return Err(Code::NOT_IMPLEMENTED.because(format!("prefetch_size!=0 ({size})")));
        }
        let channel = &mut self.channels[id];
        if global && !self.config.rules_4_3 {
            channel.global_prefetch = count;
        } else {
            (channel.prefetch, channel.global_prefetch) = (count, 0);
        }
        self.resume_channel(id);
        self.reply(id, method::BASIC_QOS_OK, false)
    }

    pub(super) fn on_consume(&mut self, id: ChannelId, mut fields: Reader<'_>) -> Result {
        let (name, tag) = (fields.subject()?, fields.text()?);
        let [_no_local, no_ack, exclusive, no_wait] = bits(fields.u8()?);
        let arguments = fields.table()?;
        if self.channels[id].consumers.contains_key(tag) {
            return Err(Code::NOT_ALLOWED.because(format!("attempt to reuse consumer tag '{tag}'")));
        }
        let tag: Rc<str> = if tag.is_empty() { self.random_name("amq.ctag-").into() } else { tag.into() };
        let (queue, arguments) = match name {
            REPLY_TO => (self.add_reply_queue(id, no_ack)?, Table::new()),
            name => {
                let misuse = |queue| Failure::precondition(format!("only creator channel may consume from {queue}"));
                (self.named_queue(id, name, misuse)?, arguments)
            }
        };
        self.add_consumer(id, queue, tag.clone(), [no_ack, exclusive], arguments)?;
        if !no_wait {
            self.send(id, method::BASIC_CONSUME_OK, |out| out.short(&*tag));
        }
        Ok(())
    }

    fn add_reply_queue(&mut self, id: ChannelId, no_ack: bool) -> Result<QueueId> {
        let Channel { vhost, reply_queue, .. } = self.channels[id];
        if !no_ack {
            return Err(Failure::precondition("reply consumer cannot acknowledge"));
        }
        if reply_queue.is_some() {
            return Err(Failure::precondition("reply consumer already set"));
        }
        let name = self.random_name(&format!("{REPLY_TO}."));
        let spec = QueueSpec { durable: false, auto_delete: true, ..QueueSpec::new(name) };
        let queue = self.add_queue(vhost, None, QueueKind::Classic, spec);
        self.queues[queue].is_reply_queue = true;
        self.channels[id].reply_queue = Some(queue);
        Ok(queue)
    }

    pub(super) fn on_cancel(&mut self, id: ChannelId, mut fields: Reader<'_>) -> Result {
        let (tag, [no_wait]) = (fields.text()?, bits(fields.u8()?));
        if let Some(&consumer) = self.channels[id].consumers.get(tag) {
            self.remove_consumer(consumer);
        }
        if !no_wait {
            self.send(id, method::BASIC_CANCEL_OK, |out| out.short(tag));
        }
        Ok(())
    }

    pub(super) fn on_get(&mut self, id: ChannelId, mut fields: Reader<'_>) -> Result {
        let (name, [no_ack]) = (fields.subject()?, bits(fields.u8()?));
        let misuse = |queue| Code::NOT_IMPLEMENTED.because(format!("basic.get not supported by volatile {queue}"));
        self.get(id, self.named_queue(id, name, misuse)?, no_ack)
    }

    pub(super) fn on_recover(&mut self, id: ChannelId, method: Method, mut fields: Reader<'_>) -> Result {
        if bits(fields.u8()?) == [false] {
            return Err(Code::NOT_IMPLEMENTED.because("requeue=false"));
        }
        self.reply(id, method::BASIC_RECOVER_OK, method == method::BASIC_RECOVER_ASYNC)?;
        self.settle_through(id, u64::MAX, Outcome::Requeue { failed: false });
        Ok(())
    }

    #[inline]
    pub(super) fn on_settlement(&mut self, id: ChannelId, method: Method, mut fields: Reader<'_>) -> Result {
        let tag = fields.u64()?;
        let (multiple, outcome) = match (method, bits(fields.u8()?)) {
            (method::BASIC_ACK, [multiple, _]) => (multiple, Outcome::Ack),
            (method::BASIC_NACK, [multiple, true]) => (multiple, Outcome::Requeue { failed: false }),
            (method::BASIC_NACK, [multiple, false]) => (multiple, Outcome::Discard),
            (_, [true, _]) => (false, Outcome::Requeue { failed: true }),
            (_, [false, _]) => (false, Outcome::Discard),
        };
        let unknown = || Failure::precondition(format!("unknown delivery tag {tag}"));
        let unacked = &mut self.channels[id].unacked;
        if !multiple {
            let delivery = unacked.remove(tag).ok_or_else(unknown)?;
            self.settle_or_defer(id, tag, delivery, outcome);
        } else if tag == 0 || unacked.contains(tag) {
            let last = if tag == 0 { u64::MAX } else { tag };
            let channel = &self.channels[id];
            // The order of acks to a single consumer changes nothing, and a transaction sorts its own at the commit.
            if outcome == Outcome::Ack && channel.consumers.len() <= 1 || channel.transaction.is_some() {
                while let Some((tag, delivery)) = self.channels[id].unacked.pop_through(last) {
                    self.settle_or_defer(id, tag, delivery, outcome);
                }
            } else {
                self.settle_through(id, last, outcome);
            }
        } else {
            return Err(unknown());
        }
        Ok(())
    }

    fn settle_through(&mut self, id: ChannelId, last: u64, outcome: Outcome) {
        let unacked = &mut self.channels[id].unacked;
        let deliveries = std::iter::from_fn(|| unacked.pop_through(last)).map(|(_, delivery)| delivery).collect();
        self.settle_all(id, deliveries, outcome);
    }

    #[inline]
    fn settle_or_defer(&mut self, id: ChannelId, tag: u64, delivery: Unacked, outcome: Outcome) {
        match &mut self.channels[id].transaction {
            Some(transaction) => transaction.settlements.push((tag, delivery, outcome)),
            None => self.settle(id, delivery, outcome),
        }
    }
}
