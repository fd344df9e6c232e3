//! One message channel: publishes, confirms, returns, deliveries, settlements and calls.
//!
//! Two invariants hold here. Once the channel has ended, it writes nothing. And a delivery that no caller will ever see
//! is handed back at once, so that a later multiple ack cannot cover it.

use std::{collections::VecDeque, task::Poll};

use bytes::{Buf, BufMut};

use super::{
    calls::{CallId, Calls, Reply},
    consumers::{ConsumerId, Consumers, needs_acks},
    decoder::Content,
    outbound::Outbound,
};
use crate::{
    BrokerError, ConsumeOptions, Delivery, Notice, Publication, QueueCounts, Return, Settlement,
    frame::{self, Malformed, method, put_short, take_short},
};

/// A call that the broker answers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Call<'a> {
    SetPrefetch(u16),
    Get { queue: &'a str },
    CountQueue { queue: &'a str },
    BeginTransactions,
    Commit,
    Rollback,
}

pub(super) struct ChannelState {
    pub(super) number: u16,
    /// Why it ended. The first reason stands.
    pub(super) end: Option<BrokerError>,
    calls: Calls,
    consumers: Consumers,
    notices: Vec<Notice>,
}

impl ChannelState {
    pub(super) fn new(number: u16) -> Self {
        Self { number, end: None, calls: Calls::default(), consumers: Consumers::default(), notices: Vec::new() }
    }
}

/// A channel together with the connection's outgoing bytes, for as long as one step takes.
pub(crate) struct MessageChannel<'a> {
    pub(super) state: &'a mut ChannelState,
    pub(super) outbound: &'a mut Outbound,
    pub(super) frame_max: usize,
}

/// What the application asks for.
impl MessageChannel<'_> {
    pub(crate) fn is_open(&self) -> bool {
        self.state.end.is_none()
    }

    pub(crate) fn check_open(&self) -> Result<(), BrokerError> {
        match &self.state.end {
            Some(reason) => Err(reason.clone()),
            None => Ok(()),
        }
    }

    pub(crate) fn select_confirms(&mut self) {
        const NO_WAIT: u8 = 1;
        self.send(method::CONFIRM_SELECT, &[NO_WAIT]);
    }

    pub(crate) fn publish(&mut self, publication: &Publication) -> Result<(), BrokerError> {
        if let Some(reason) = &self.state.end {
            // The reason is about an earlier publish, and must not be taken for the refusal of this one.
            return Err(BrokerError::Disconnected(reason.cause()));
        }
        let size = publication.properties().len();
        let limit = self.frame_max - frame::OVERHEAD - frame::BEFORE_PROPERTIES;
        if size > limit {
            let reason = format!("the properties and headers are {size} bytes, over the frame limit of {limit}");
            return Err(BrokerError::Invalid(reason));
        }
        self.outbound.put_publication(self.state.number, publication, self.frame_max);
        Ok(())
    }

    /// On a channel that has ended, the broker has taken the delivery back, and there is nothing left to do.
    pub(crate) fn settle(&mut self, tag: u64, settlement: Settlement) {
        if self.is_open() {
            self.outbound.put_settlement(self.state.number, tag, settlement);
        }
    }

    pub(crate) fn ack_through(&mut self, tag: u64) {
        if self.is_open() {
            self.outbound.put_multiple_ack(self.state.number, tag);
        }
    }

    pub(crate) fn call(&mut self, call: Call<'_>) -> Result<CallId, BrokerError> {
        const PASSIVE: u8 = 1;
        self.check_open()?;
        let mut fields = Vec::new();
        let (method, reply) = match call {
            Call::SetPrefetch(count) => {
                fields.put_u32(0); // No limit in bytes.
                fields.put_u16(count);
                fields.put_u8(0); // For each consumer, not for the channel.
                (method::QOS, method::QOS_OK)
            }
            Call::Get { queue } => {
                put_queue(&mut fields, queue)?;
                fields.put_u8(0); // It is to be settled.
                (method::GET, method::GET_OK)
            }
            Call::CountQueue { queue } => {
                put_queue(&mut fields, queue)?;
                fields.put_u8(PASSIVE);
                fields.put_u32(0); // No arguments.
                (method::QUEUE_DECLARE, method::QUEUE_DECLARE_OK)
            }
            Call::BeginTransactions => (method::TX_SELECT, method::TX_SELECT_OK),
            Call::Commit => (method::TX_COMMIT, method::TX_COMMIT_OK),
            Call::Rollback => (method::TX_ROLLBACK, method::TX_ROLLBACK_OK),
        };
        self.send(method, &fields);
        Ok(self.state.calls.start(reply))
    }

    /// The consumer takes deliveries from now on, since they can overtake the reply.
    pub(crate) fn consume(
        &mut self,
        queue: &str,
        options: &ConsumeOptions,
    ) -> Result<(ConsumerId, CallId), BrokerError> {
        self.check_open()?;
        frame::check_arguments(&options.arguments, self.frame_max)?;
        let mut fields = Vec::new();
        put_queue(&mut fields, queue)?;
        let (consumer, tag) = self.state.consumers.add(options.no_ack);
        put_short(&mut fields, tag.as_bytes());
        fields.put_u8(u8::from(options.no_ack) << 1 | u8::from(options.exclusive) << 2);
        fields.put_u32(options.arguments.len() as u32);
        fields.extend_from_slice(&options.arguments);
        self.send(method::CONSUME, &fields);
        Ok((consumer, self.state.calls.start(method::CONSUME_OK)))
    }

    /// Asks the broker to stop deliveries, unless it has been asked or has stopped. [`Self::poll_cancelled`] tells
    /// when it has.
    pub(crate) fn cancel(&mut self, id: ConsumerId) {
        let Some(consumer) = self.state.consumers.get(id) else { return };
        if consumer.cancelling || consumer.cancelled {
            return;
        }
        consumer.cancelling = true;
        let mut fields = Vec::new();
        put_short(&mut fields, consumer.tag.as_bytes());
        fields.put_u8(0); // The broker is to answer.
        self.send(method::CANCEL, &fields);
    }

    /// Cancels a consumer whose owner is gone, and hands back what the owner has not seen, starting with `unread`.
    pub(crate) fn drop_consumer(&mut self, id: ConsumerId, unread: VecDeque<Delivery>) {
        self.cancel(id);
        let Some(consumer) = self.state.consumers.remove(id) else { return };
        if needs_acks(consumer.tag.as_bytes()) {
            for delivery in unread.iter().chain(&consumer.arrived) {
                self.settle(delivery.tag, Settlement::HandBack);
            }
        }
    }

    pub(crate) fn abandon_call(&mut self, id: CallId) {
        let unwanted = self.state.calls.abandon(id);
        self.discard(unwanted);
    }

    fn send(&mut self, method: u32, fields: &[u8]) {
        if self.is_open() {
            self.outbound.put_method(self.state.number, method, fields);
        }
    }

    fn discard(&mut self, unwanted: Option<Reply>) {
        if let Some(Reply::Fetched(delivery)) = unwanted {
            self.settle(delivery.tag, Settlement::HandBack);
        }
    }
}

/// What the application is told. Whatever came before the channel's end is told before that end.
impl MessageChannel<'_> {
    pub(crate) fn poll_reply(&mut self, id: CallId) -> Poll<Result<Reply, BrokerError>> {
        match self.state.calls.take_reply(id) {
            Some(reply) => Poll::Ready(Ok(reply)),
            None => self.pending_unless_ended(),
        }
    }

    pub(crate) fn poll_notices(&mut self) -> Poll<Result<Vec<Notice>, BrokerError>> {
        if self.state.notices.is_empty() {
            return self.pending_unless_ended();
        }
        Poll::Ready(Ok(std::mem::take(&mut self.state.notices)))
    }

    /// Swaps all that has arrived into `empty`, which stays empty only if the consumer is cancelled.
    pub(crate) fn poll_deliveries(
        &mut self,
        id: ConsumerId,
        empty: &mut VecDeque<Delivery>,
    ) -> Poll<Result<(), BrokerError>> {
        if let Some(consumer) = self.state.consumers.get(id)
            && !consumer.arrived.is_empty()
        {
            std::mem::swap(&mut consumer.arrived, empty);
            return Poll::Ready(Ok(()));
        }
        self.poll_cancelled(id)
    }

    pub(crate) fn poll_cancelled(&mut self, id: ConsumerId) -> Poll<Result<(), BrokerError>> {
        match self.state.consumers.get(id) {
            Some(consumer) if !consumer.cancelled => self.pending_unless_ended(),
            _ => Poll::Ready(Ok(())),
        }
    }

    fn pending_unless_ended<T>(&self) -> Poll<Result<T, BrokerError>> {
        self.check_open()?;
        Poll::Pending
    }
}

/// What the broker says.
impl MessageChannel<'_> {
    pub(super) fn on_method(&mut self, mut payload: &[u8]) -> Result<(), Malformed> {
        let method = payload.try_get_u32()?;
        match method {
            method::ACK | method::NACK => {
                let confirm = Notice::read_confirm(payload, method == method::ACK)?;
                self.state.notices.push(confirm);
            }
            method::CANCEL_OK => self.on_cancelled(take_short(&mut payload)?),
            method::CANCEL => {
                let tag = take_short(&mut payload)?;
                self.on_cancelled(tag);
                let wants_reply = payload.try_get_u8()? & 1 == 0;
                if wants_reply {
                    let mut fields = Vec::new();
                    put_short(&mut fields, tag);
                    self.send(method::CANCEL_OK, &fields);
                }
            }
            method::QUEUE_DECLARE_OK => {
                take_short(&mut payload)?;
                let counts = QueueCounts { messages: payload.try_get_u32()?, consumers: payload.try_get_u32()? };
                self.answer(method, Reply::Counts(counts));
            }
            method::GET_EMPTY => self.answer(method::GET_OK, Reply::Done),
            _ => self.answer(method, Reply::Done),
        }
        Ok(())
    }

    pub(super) fn on_content(&mut self, content: Content) -> Result<(), Malformed> {
        let Content { method: mut fields, properties, body, .. } = content;
        match fields.try_get_u32()? {
            method::RETURN => {
                let returned = Return::read(&fields, properties, body)?;
                self.state.notices.push(Notice::Returned(Box::new(returned)));
            }
            method::GET_OK => {
                let delivery = Delivery::read(fields, properties, body)?;
                self.answer(method::GET_OK, Reply::Fetched(Box::new(delivery)));
            }
            _deliver => {
                let consumer_tag = take_short(&mut &fields[..])?;
                let needs_acks = needs_acks(consumer_tag);
                let consumer = self.state.consumers.with_tag(consumer_tag);
                fields.advance(1 + consumer_tag.len());
                let delivery = Delivery::read(fields, properties, body)?;
                match consumer {
                    Some(consumer) if !consumer.cancelled => consumer.arrived.push_back(delivery),
                    _ if needs_acks => self.settle(delivery.tag, Settlement::HandBack),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Our cancel and the broker's can cross. Whichever word comes first ends the consumer.
    fn on_cancelled(&mut self, tag: &[u8]) {
        if let Some(consumer) = self.state.consumers.with_tag(tag) {
            consumer.cancelled = true;
        }
    }

    fn answer(&mut self, method: u32, reply: Reply) {
        let unwanted = self.state.calls.answer(method, reply);
        self.discard(unwanted);
    }
}

/// Appends how every call about a queue starts: an unused field, and the name.
fn put_queue(fields: &mut Vec<u8>, queue: &str) -> Result<(), BrokerError> {
    frame::check_queue_name(queue)?;
    fields.put_u16(0);
    put_short(fields, queue.as_bytes());
    Ok(())
}
