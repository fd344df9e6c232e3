//! A publish on a channel: its content, and its confirm or transaction.

use std::rc::Rc;

use bytes::Bytes;

use super::Request;
use crate::QueueKind;
use crate::engine::clients::Transaction;
use crate::engine::clock::Micros;
use crate::engine::message::{Head, Message};
use crate::engine::queue::{Sender, check_fits_stream};
use crate::engine::topology::{Route, Topology};
use crate::wire::{ConnectionError, Failure, NO_ROUTE, Reader, Result, Writer, bits, method, reply_name};

impl Request<'_> {
    #[inline]
    pub(in crate::engine) fn on_content_header(&mut self, payload: Reader<'_>) -> Result {
        let (head, size) = self.channel().incoming.take_header(payload)?;
        let size = self.scope.check_size(size)?;
        let connection = self.channel().connection;
        let cx = &mut *self.scope.cx;
        cx.clients.block_if_alarmed(connection);
        if size == 0 {
            return self.publish(head, Bytes::new());
        }
        let unfinished = &mut cx.clients.connections[connection].unfinished;
        if *unfinished > cx.config.max_message_size.saturating_mul(16) {
            let reason = "too many message bodies are unfinished on this connection";
            return Err(ConnectionError::OutOfResources.because(reason));
        }
        *unfinished += size;
        cx.clients.channels[self.id].incoming.expect_body(head, size, cx.memory.buffer(size));
        Ok(())
    }

    #[inline]
    pub(in crate::engine) fn on_content_body(&mut self, part: &[u8]) -> Result {
        let channel = self.channel();
        let Some((head, body)) = channel.incoming.take_body(part)? else { return Ok(()) };
        let connection = channel.connection;
        self.scope.cx.clients.connections[connection].unfinished -= body.len();
        self.publish(head, body)
    }

    fn publish(&mut self, head: Head, body: Bytes) -> Result {
        let channel = self.channel();
        channel.published += 1;
        let mandatory = channel.incoming.mandatory;
        let reply_queue = channel.reply_queue;
        if channel.confirms.is_some() && self.scope.cx.clients.confirming.takes_nack() {
            self.scope.cx.clients.confirm(self.id, false);
            return Ok(());
        }
        let (message, exchange) =
            self.scope.admit(head, body, |scope| Some(scope.topology.queues[reply_queue?].common.spec.name.clone()))?;
        if self.channel().transaction.is_some() {
            // It is routed now, and counts as published only once it is committed.
            let route = self.scope.topology.find_route(exchange, &message, self.scope.cx);
            self.transaction()?.publishes.push((message, exchange, route, mandatory));
            return Ok(());
        }
        let route = self.scope.route(exchange, &message);
        let write_time = self.slow_write_time(&route);
        let is_accepted = self.place(&message, route, mandatory)?;
        match write_time {
            Some(write_time) if is_accepted => Topology::confirm_when_written(self.id, write_time, self.scope.cx),
            _ => self.scope.cx.clients.confirm(self.id, is_accepted),
        }
        Ok(())
    }

    /// How long the confirm has to wait for a quorum queue on a slow disk.
    #[inline]
    fn slow_write_time(&self, route: &Route) -> Option<Micros> {
        if !self.scope.cx.config.slow_quorum {
            return None;
        }
        route.queues.iter().find_map(|&id| self.scope.topology.queues[id].typed.write_time())
    }

    /// Enqueues a routed message, or returns it. False if a queue refused it.
    #[inline]
    fn place(&mut self, message: &Rc<Message>, route: Route, mandatory: bool) -> Result<bool> {
        if route.queues.iter().any(|&id| self.scope.topology.queues[id].common.kind == QueueKind::Stream) {
            check_fits_stream(message)?;
        }
        if mandatory && route.is_returnable() {
            self.scope.cx.clients.send_message(self.id, method::BASIC_RETURN, &message.head, &message.body, |out| {
                out.u16(NO_ROUTE).short(reply_name(NO_ROUTE)).raw(message.head.address())
            });
        }
        Ok(self.scope.topology.enqueue(route, message, Sender::Channel(self.id), self.scope.cx))
    }

    pub(super) fn on_confirm_select(&mut self, mut fields: Reader<'_>) -> Result {
        let [no_wait] = bits(fields.u8()?);
        let channel = self.channel();
        if channel.transaction.is_some() {
            return Err(Failure::precondition("cannot switch from tx to confirm mode"));
        }
        channel.confirms.get_or_insert_default();
        self.ok(method::CONFIRM_SELECT_OK, no_wait)
    }

    pub(super) fn on_tx_select(&mut self) -> Result {
        let channel = self.channel();
        if channel.confirms.is_some() {
            return Err(Failure::precondition("cannot switch from confirm to tx mode"));
        }
        channel.transaction.get_or_insert_default();
        self.ok(method::TX_SELECT_OK, false)
    }

    fn transaction(&mut self) -> Result<&mut Transaction> {
        self.channel().transaction.as_mut().ok_or_else(|| Failure::precondition("channel is not transactional"))
    }

    pub(super) fn on_tx_commit(&mut self) -> Result {
        let mut is_accepted = true;
        for (message, exchange, route, mandatory) in std::mem::take(&mut self.transaction()?.publishes) {
            // The settlements are still in the transaction, so the close requeues their deliveries.
            if !route.queues.iter().all(|&queue| self.scope.topology.queues.contains_key(queue)) {
                let reason = "failed to deliver message: its queue has been deleted";
                return Err(ConnectionError::OutOfResources.because(reason));
            }
            self.scope.count_published(&message);
            self.scope.topology.count_route(exchange, &message, &route, self.scope.cx);
            is_accepted &= self.place(&message, route, mandatory)?;
        }
        let mut settlements = std::mem::take(&mut self.transaction()?.settlements).into_iter().peekable();
        while let Some(outcome) = settlements.peek().map(|next| next.outcome) {
            let mut alike: Vec<_> =
                std::iter::from_fn(|| settlements.next_if(|next| next.outcome == outcome)).collect();
            alike.sort_by_key(|settlement| settlement.tag);
            self.scope.topology.settle_all(self.id, alike, self.scope.cx);
        }
        if !is_accepted {
            return Err(Failure::precondition("partial tx completion"));
        }
        self.ok(method::TX_COMMIT_OK, false)
    }

    pub(super) fn on_tx_rollback(&mut self) -> Result {
        self.transaction()?;
        self.channel().roll_back();
        self.ok(method::TX_ROLLBACK_OK, false)
    }
}
