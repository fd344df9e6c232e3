//! The methods by which a client receives and settles messages.

use std::rc::Rc;

use super::Request;
use crate::engine::QueueId;
use crate::engine::clients::Settlement;
use crate::engine::queue::{Outcome, Subscription};
use crate::engine::topology::REPLY_TO;
use crate::engine::vhost::Resource;
use crate::wire::method::{self, Method};
use crate::wire::{ConnectionError, Failure, Reader, Result, Writer, bits};
use crate::{QueueKind, QueueSpec, Table};

impl Request<'_> {
    /// The queue for a consume or a get. `misuse` is the error for a direct reply address.
    fn queue_to_read(&mut self, name: &str, misuse: fn(Resource<'_>) -> Failure) -> Result<QueueId> {
        let name = self.channel().queue_name(name)?;
        let id = self.scope.find_readable(&name)?;
        let queue = &self.scope.topology.queues[id].common;
        if queue.is_reply_queue {
            return Err(misuse(queue.resource()));
        }
        self.scope.check_owner(id)?;
        self.scope.topology.wait_for_queue(self.id, id, self.scope.cx);
        Ok(id)
    }

    pub(super) fn on_qos(&mut self, mut fields: Reader<'_>) -> Result {
        let size = fields.u32()?;
        let count = fields.u16()?;
        let [global] = bits(fields.u8()?);
        if size != 0 {
            return Err(ConnectionError::NotImplemented.because(format!("prefetch_size!=0 ({size})")));
        }
        let is_global = global && !self.scope.cx.config.rules_4_3;
        let channel = self.channel();
        if is_global {
            channel.global_prefetch = count;
        } else {
            channel.prefetch = count;
            channel.global_prefetch = 0;
        }
        let waiting = std::mem::take(&mut channel.waiting);
        self.scope.topology.resume(waiting, self.scope.cx);
        self.ok(method::BASIC_QOS_OK, false)
    }

    pub(super) fn on_consume(&mut self, mut fields: Reader<'_>) -> Result {
        let name = fields.subject()?;
        let tag = fields.text()?;
        let [_no_local, no_ack, exclusive, no_wait] = bits(fields.u8()?);
        let mut arguments = fields.table()?;
        if self.channel().consumers.contains_key(tag) {
            return Err(ConnectionError::NotAllowed.because(format!("attempt to reuse consumer tag '{tag}'")));
        }
        let tag: Rc<str> = if tag.is_empty() { self.scope.cx.random_name("amq.ctag-").into() } else { tag.into() };
        let queue = if name == REPLY_TO {
            arguments = Table::new();
            self.add_reply_queue(no_ack)?
        } else {
            self.queue_to_read(name, |it| Failure::precondition(format!("only creator channel may consume from {it}")))?
        };
        let prefetch = self.channel().prefetch;
        let wanted = Subscription { channel: self.id, tag: tag.clone(), no_ack, exclusive, prefetch, arguments };
        self.scope.topology.queues[queue].subscribe(wanted, self.scope.cx)?;
        self.answer(method::BASIC_CONSUME_OK, no_wait, |out| out.short(&*tag))
    }

    fn add_reply_queue(&mut self, no_ack: bool) -> Result<QueueId> {
        if !no_ack {
            return Err(Failure::precondition("reply consumer cannot acknowledge"));
        }
        if self.channel().reply_queue.is_some() {
            return Err(Failure::precondition("reply consumer already set"));
        }
        let name = self.scope.cx.random_name(&format!("{REPLY_TO}."));
        let spec = QueueSpec { durable: false, auto_delete: true, ..QueueSpec::new(name) };
        let queue =
            self.scope.topology.add_queue(self.scope.caller.vhost, None, QueueKind::Classic, spec, self.scope.cx);
        self.channel().reply_queue = Some(queue);
        Ok(queue)
    }

    pub(super) fn on_cancel(&mut self, mut fields: Reader<'_>) -> Result {
        let tag = fields.text()?;
        let [no_wait] = bits(fields.u8()?);
        if let Some(&(queue, consumer)) = self.channel().consumers.get(tag) {
            self.scope.topology.remove_consumer(queue, consumer, self.scope.cx);
            self.scope.topology.wait_for_queue(self.id, queue, self.scope.cx);
        }
        self.answer(method::BASIC_CANCEL_OK, no_wait, |out| out.short(tag))
    }

    pub(super) fn on_get(&mut self, mut fields: Reader<'_>) -> Result {
        let name = fields.subject()?;
        let [no_ack] = bits(fields.u8()?);
        let queue = self.queue_to_read(name, |queue| {
            ConnectionError::NotImplemented.because(format!("basic.get not supported by volatile {queue}"))
        })?;
        self.scope.topology.queues[queue].get(self.id, no_ack, self.scope.cx)
    }

    pub(super) fn on_recover(&mut self, method: Method, mut fields: Reader<'_>) -> Result {
        if bits(fields.u8()?) == [false] {
            return Err(ConnectionError::NotImplemented.because("requeue=false"));
        }
        self.ok(method::BASIC_RECOVER_OK, method == method::BASIC_RECOVER_ASYNC)?;
        self.settle_in_groups(u64::MAX, Outcome::Requeue { failed: false });
        Ok(())
    }

    #[inline]
    pub(super) fn on_settlement(&mut self, method: Method, mut fields: Reader<'_>) -> Result {
        let tag = fields.u64()?;
        let (multiple, outcome) = match (method, bits(fields.u8()?)) {
            (method::BASIC_ACK, [multiple, _]) => (multiple, Outcome::Ack),
            (method::BASIC_NACK, [multiple, true]) => (multiple, Outcome::Requeue { failed: false }),
            (method::BASIC_NACK, [multiple, false]) => (multiple, Outcome::Discard),
            (_, [true, _]) => (false, Outcome::Requeue { failed: true }),
            (_, [false, _]) => (false, Outcome::Discard),
        };
        let unknown = || Failure::precondition(format!("unknown delivery tag {tag}"));
        let channel = self.channel();
        if !multiple {
            let delivery = channel.unacked.remove(tag).ok_or_else(unknown)?;
            self.settle_or_defer(Settlement { tag, delivery, outcome }, true);
            return Ok(());
        }
        if tag != 0 && !channel.unacked.contains(tag) {
            return Err(unknown());
        }
        let last = if tag == 0 { u64::MAX } else { tag };
        // The order of acks to a single consumer changes nothing, and a transaction sorts its own at the commit.
        if outcome == Outcome::Ack && channel.consumers.len() <= 1 || channel.transaction.is_some() {
            self.settle_in_order(last, outcome);
        } else {
            self.settle_in_groups(last, outcome);
        }
        Ok(())
    }

    #[inline]
    fn settle_in_order(&mut self, last: u64, outcome: Outcome) {
        let mut last_group = None;
        while let Some((tag, delivery)) = self.channel().unacked.pop_through(last) {
            let group = delivery.group();
            self.settle_or_defer(Settlement { tag, delivery, outcome }, group.is_none() || group != last_group);
            last_group = group;
        }
    }

    fn settle_in_groups(&mut self, last: u64, outcome: Outcome) {
        let unacked = &mut self.channel().unacked;
        let taken = std::iter::from_fn(|| unacked.pop_through(last));
        let settlements = taken.map(|(tag, delivery)| Settlement { tag, delivery, outcome }).collect();
        self.scope.topology.settle_all(self.id, settlements, self.scope.cx);
    }

    #[inline]
    fn settle_or_defer(&mut self, settlement: Settlement, is_new_command: bool) {
        match &mut self.channel().transaction {
            Some(transaction) => transaction.settlements.push(settlement),
            None => self.scope.topology.settle(self.id, settlement, is_new_command, self.scope.cx),
        }
    }
}
