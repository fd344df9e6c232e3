//! The methods that a client sends on a channel.

mod consuming;
mod publishing;
mod topology;

use super::clients::{Channel, Fields};
use super::{ChannelId, Scope};
use crate::Stage;
use crate::wire::method::{self, Method};
use crate::wire::{ConnectionError, Reader, Result, Writer, bits};

/// One frame's worth of work on a channel.
pub(super) struct Request<'a> {
    pub(super) id: ChannelId,
    pub(super) scope: Scope<'a>,
}

impl Request<'_> {
    #[inline]
    fn channel(&mut self) -> &mut Channel {
        &mut self.scope.cx.clients.channels[self.id]
    }

    /// Sends an answer, unless the client asked for none.
    fn answer(&mut self, method: Method, no_wait: bool, fields: impl Fields) -> Result {
        if !no_wait {
            self.scope.cx.clients.send(self.id, method, fields);
        }
        Ok(())
    }

    /// The same for an answer that has no fields.
    fn ok(&mut self, method: Method, no_wait: bool) -> Result {
        self.answer(method, no_wait, |out| out)
    }

    #[inline]
    pub(super) fn on_method(&mut self, method: Method, fields: Reader<'_>) -> Result {
        let channel = self.channel();
        channel.incoming.check_complete()?;
        match method {
            method::CHANNEL_OPEN => Err(ConnectionError::BadChannel.because("second 'channel.open' seen")),
            _ if channel.is_closing => self.on_method_while_closing(method),
            method::BASIC_PUBLISH => channel.incoming.take_method(fields),
            method::BASIC_ACK | method::BASIC_NACK | method::BASIC_REJECT => self.on_settlement(method, fields),
            _ => {
                // An answer must not overtake the confirms of earlier publishes.
                self.scope.cx.send_confirms();
                self.on_call(method, fields)
            }
        }
    }

    fn on_call(&mut self, method: Method, mut fields: Reader<'_>) -> Result {
        match method {
            method::CHANNEL_CLOSE => self.on_close(),
            method::CHANNEL_FLOW => match bits(fields.u8()?) {
                [true] => self.answer(method::CHANNEL_FLOW_OK, false, |out| out.u8(1)),
                [false] => Err(ConnectionError::NotImplemented.because("active=false")),
            },
            method::ACCESS_REQUEST => self.answer(method::ACCESS_REQUEST_OK, false, |out| out.u16(1)),
            method::EXCHANGE_DECLARE => self.on_exchange_declare(fields),
            method::EXCHANGE_DELETE => self.on_exchange_delete(fields),
            method::EXCHANGE_BIND | method::EXCHANGE_UNBIND | method::QUEUE_BIND | method::QUEUE_UNBIND => {
                self.on_binding(method, fields)
            }
            method::QUEUE_DECLARE => self.on_queue_declare(fields),
            method::QUEUE_PURGE => self.on_purge(fields),
            method::QUEUE_DELETE => self.on_queue_delete(fields),
            method::BASIC_QOS => self.on_qos(fields),
            method::BASIC_CONSUME => self.on_consume(fields),
            method::BASIC_CANCEL => self.on_cancel(fields),
            method::BASIC_GET => self.on_get(fields),
            method::BASIC_RECOVER | method::BASIC_RECOVER_ASYNC => self.on_recover(method, fields),
            method::CONFIRM_SELECT => self.on_confirm_select(fields),
            method::TX_SELECT => self.on_tx_select(),
            method::TX_COMMIT => self.on_tx_commit(),
            method::TX_ROLLBACK => self.on_tx_rollback(),
            // Some clients answer the broker's `basic.cancel`.
            method::BASIC_CANCEL_OK => Ok(()),
            _ => Err(ConnectionError::CommandInvalid.because("unimplemented method")),
        }
    }

    fn on_close(&mut self) -> Result {
        let connection = self.channel().connection;
        self.scope.cx.clients.mute_if_at(connection, Stage::ChannelClose);
        self.ok(method::CHANNEL_CLOSE_OK, false)?;
        self.scope.topology.release_channels(&[self.id], self.scope.cx);
        self.scope.cx.clients.forget_channel(self.id);
        Ok(())
    }

    fn on_method_while_closing(&mut self, method: Method) -> Result {
        match method {
            method::CHANNEL_CLOSE => return self.ok(method::CHANNEL_CLOSE_OK, false),
            method::CHANNEL_CLOSE_OK => self.scope.cx.clients.forget_channel(self.id),
            _ => {}
        }
        Ok(())
    }
}
