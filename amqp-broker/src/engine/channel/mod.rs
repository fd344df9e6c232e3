//! Channels: their state, and how they open and close.

mod confirms;
mod consuming;
mod publishing;
mod topology;
mod transaction;
mod window;

use std::rc::Rc;

use bytes::Bytes;
use foldhash::HashMap;

use self::confirms::Confirms;
use self::publishing::Incoming;
use self::transaction::Transaction;
use self::window::Window;
use super::clock::TimerKey;
use super::message::Head;
use super::queue::{Outcome, Unacked, Waiting};
use super::{ChannelId, ConnectionId, ConsumerId, Engine, QueueId, VhostId};
use crate::Stage;
use crate::wire::method::{self, Method};
use crate::wire::{Code, Failure, Reader, Result, Writer, bits};

#[derive(Default)]
pub(super) struct Channel {
    pub(super) connection: ConnectionId,
    pub(super) vhost: VhostId,
    pub(super) number: u16,
    /// The broker has sent `channel.close`, and ignores all but the answer.
    pub(super) closing: bool,

    pub(super) incoming: Incoming,
    pub(super) published: u64,
    pub(super) confirms: Option<Confirms>,
    pub(super) transaction: Option<Transaction>,

    pub(super) consumers: HashMap<Rc<str>, ConsumerId>,
    pub(super) prefetch: u16,
    pub(super) global_prefetch: u16,
    /// Unsettled deliveries to consumers, which is what the global prefetch limits.
    pub(super) consumed: usize,
    pub(super) waiting: Waiting,
    last_delivery_tag: u64,
    pub(super) unacked: Window<Unacked>,
    pub(super) timeout_timer: Option<TimerKey>,
    pub(super) reply_queue: Option<QueueId>,
    /// What an empty queue name stands for.
    last_declared: Option<String>,
}

impl Channel {
    #[inline]
    pub(super) fn next_delivery_tag(&mut self) -> u64 {
        self.last_delivery_tag += 1;
        self.last_delivery_tag
    }

    #[inline]
    pub(super) fn has_credit(&self) -> bool {
        self.global_prefetch == 0 || self.consumed < self.global_prefetch.into()
    }
}

impl Engine {
    pub(super) fn send(&mut self, id: ChannelId, method: Method, fields: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) {
        let Channel { connection, number, .. } = self.channels[id];
        self.send_on(connection, number, method, fields);
    }

    pub(super) fn send_content(&mut self, id: ChannelId, head: &Head, body: &Bytes) {
        let channel = &self.channels[id];
        self.connections[channel.connection].send_content(channel.number, head, body);
    }

    /// Sends an answer that has no fields, unless the client asked for none.
    fn reply(&mut self, id: ChannelId, method: Method, no_wait: bool) -> Result {
        if !no_wait {
            self.send(id, method, |out| out);
        }
        Ok(())
    }

    pub(super) fn open_channel(&mut self, connection: ConnectionId, number: u16, method: Method) -> Result {
        let state = &self.connections[connection];
        if method != method::CHANNEL_OPEN {
            return Err(Code::CHANNEL_ERROR.because("expected 'channel.open'"));
        }
        let id = self.channels.insert(Channel { connection, vhost: state.vhost, number, ..Channel::default() });
        self.connections[connection].channels.insert(number, id);
        self.mute_if_at(connection, Stage::ChannelOpen);
        self.send(id, method::CHANNEL_OPEN_OK, |out| out.long(""));
        Ok(())
    }

    #[inline]
    pub(super) fn on_channel_method(&mut self, id: ChannelId, method: Method, fields: Reader<'_>) -> Result {
        let channel = &mut self.channels[id];
        channel.incoming.check_complete()?;
        match method {
            _ if channel.closing => self.on_method_while_closing(id, method),
            method::BASIC_PUBLISH => channel.incoming.start(fields),
            method::BASIC_ACK | method::BASIC_NACK | method::BASIC_REJECT => self.on_settlement(id, method, fields),
            _ => {
                // An answer must not overtake the confirms of earlier publishes.
                self.send_confirms();
                self.on_request(id, method, fields)
            }
        }
    }

    fn on_request(&mut self, id: ChannelId, method: Method, mut fields: Reader<'_>) -> Result {
        match method {
            method::CHANNEL_OPEN => Err(Code::CHANNEL_ERROR.because("second 'channel.open' seen")),
            method::CHANNEL_CLOSE => {
                self.mute_if_at(self.channels[id].connection, Stage::ChannelClose);
                self.send(id, method::CHANNEL_CLOSE_OK, |out| out);
                self.release_channels(&[id]);
                self.forget_channel(id);
                Ok(())
            }
            method::CHANNEL_FLOW => match bits(fields.u8()?) {
                [true] => {
                    self.send(id, method::CHANNEL_FLOW_OK, |out| out.u8(1));
                    Ok(())
                }
                [false] => Err(Code::NOT_IMPLEMENTED.because("active=false")),
            },
            method::ACCESS_REQUEST => {
                self.send(id, method::ACCESS_REQUEST_OK, |out| out.u16(1));
                Ok(())
            }
            method::EXCHANGE_DECLARE => self.on_exchange_declare(id, fields),
            method::EXCHANGE_DELETE => self.on_exchange_delete(id, fields),
            method::EXCHANGE_BIND | method::EXCHANGE_UNBIND | method::QUEUE_BIND | method::QUEUE_UNBIND => {
                self.on_binding(id, method, fields)
            }
            method::QUEUE_DECLARE => self.on_queue_declare(id, fields),
            method::QUEUE_PURGE | method::QUEUE_DELETE => self.on_purge_or_delete(id, method, fields),
            method::BASIC_QOS => self.on_qos(id, fields),
            method::BASIC_CONSUME => self.on_consume(id, fields),
            method::BASIC_CANCEL => self.on_cancel(id, fields),
            method::BASIC_GET => self.on_get(id, fields),
            method::BASIC_RECOVER | method::BASIC_RECOVER_ASYNC => self.on_recover(id, method, fields),
            method::CONFIRM_SELECT => self.on_confirm_select(id, fields),
            method::TX_SELECT => self.on_tx_select(id),
            method::TX_COMMIT => self.on_tx_commit(id),
            method::TX_ROLLBACK => self.on_tx_rollback(id),
            // Some clients answer the broker's `basic.cancel`.
            method::BASIC_CANCEL_OK => Ok(()),
            _ => Err(Code::COMMAND_INVALID.because("unimplemented method")),
        }
    }

    fn on_method_while_closing(&mut self, id: ChannelId, method: Method) -> Result {
        match method {
            method::CHANNEL_OPEN => return Err(Code::CHANNEL_ERROR.because("second 'channel.open' seen")),
            method::CHANNEL_CLOSE => self.send(id, method::CHANNEL_CLOSE_OK, |out| out),
            method::CHANNEL_CLOSE_OK => self.forget_channel(id),
            _ => {}
        }
        Ok(())
    }

    /// Closes a channel from the broker's side.
    pub(super) fn close_channel(&mut self, id: ChannelId, failure: &Failure, cause: Method) {
        if std::mem::replace(&mut self.channels[id].closing, true) {
            return;
        }
        tracing::debug!(channel = self.channels[id].number, "closing a channel: {failure}");
        self.send_confirms();
        self.send(id, method::CHANNEL_CLOSE, |out| out.u16(failure.code.0).short(failure.reply_text()).u32(cause));
        self.release_channels(&[id]);
    }

    /// Gives up what the channels hold. Consumers go first, so that none of them gets a requeued message.
    pub(super) fn release_channels(&mut self, ids: &[ChannelId]) {
        let mut consumers: Vec<_> = ids.iter().flat_map(|&id| self.channels[id].consumers.values().copied()).collect();
        consumers.sort_unstable();
        for consumer in consumers {
            self.remove_consumer(consumer);
        }
        for &id in ids {
            self.roll_back(id);
            while let Some((_, delivery)) = self.channels[id].unacked.pop_through(u64::MAX) {
                self.settle(id, delivery, Outcome::Abandon);
            }
            let channel = &mut self.channels[id];
            self.clock.timers.cancel(&mut channel.timeout_timer);
            self.connections[channel.connection].unfinished -= std::mem::take(&mut channel.incoming).reserved();
            channel.confirms = None;
        }
    }

    pub(super) fn forget_channel(&mut self, id: ChannelId) {
        if let Some(channel) = self.channels.remove(id) {
            self.connections[channel.connection].channels.remove(&channel.number);
        }
    }
}
