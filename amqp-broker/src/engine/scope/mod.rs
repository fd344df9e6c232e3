//! What one caller does in one virtual host, with its rights checked in RabbitMQ's order and words.

mod exchanges;
mod messages;
mod queues;

use super::accounts::{Accounts, Login, Right, User};
use super::context::Context;
use super::exchange::Exchange;
use super::journey::Place;
use super::message::Head;
use super::topology::Topology;
use super::vhost::{Vhost, text};
use super::{ConnectionId, VhostId};
use crate::wire::{ChannelError, Failure, Result};

#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub(crate) vhost: VhostId,
    /// `None` for the broker's own controls, which may do everything.
    pub(crate) login: Option<Login>,
    /// `None` for the controls and the HTTP API, which may touch a connection's exclusive queues.
    pub(crate) connection: Option<ConnectionId>,
}

pub(crate) struct Scope<'a> {
    pub(super) accounts: &'a Accounts,
    pub(super) topology: &'a mut Topology,
    pub(super) cx: &'a mut Context,
    pub(super) caller: Caller,
}

/// What a right is needed on.
#[derive(Clone, Copy)]
enum On<'a> {
    Queue(&'a str),
    Exchange(&'a str),
    /// The exchange that this message is published to.
    ExchangeOf(&'a Head),
}

impl<'a> On<'a> {
    /// The name that a permission has to match.
    #[inline]
    fn name(self) -> &'a [u8] {
        let exchange = match self {
            Self::Queue(name) => return name.as_bytes(),
            Self::Exchange(name) => name.as_bytes(),
            Self::ExchangeOf(head) => head.exchange(),
        };
        if exchange.is_empty() { b"amq.default" } else { exchange }
    }
}

impl<'a> Scope<'a> {
    #[inline]
    pub(super) fn host(&self) -> &Vhost {
        &self.topology.vhosts[self.caller.vhost]
    }

    /// `None` for a control, and for a user who has been deleted.
    #[inline]
    fn user(&self) -> Option<&'a User> {
        self.accounts.get(self.caller.login?.user)
    }

    #[inline]
    fn check(&mut self, right: Right, on: On<'_>) -> Result {
        let Some(login) = self.caller.login else { return Ok(()) };
        let has_right = self.user().is_some_and(|user| user.has_right(self.caller.vhost, right, on.name()));
        if has_right && self.cx.clock.now < login.expires { Ok(()) } else { Err(self.refuse(login, right, on)) }
    }

    #[cold]
    fn refuse(&mut self, login: Login, right: Right, on: On<'_>) -> Failure {
        let name = text(on.name());
        let resource = if let On::Queue(_) = on { self.host().queue(&name) } else { self.host().exchange(&name) };
        let mut reason = format!("{right} access to {resource} refused for user '{}'", self.user_name());
        let clock = &self.cx.clock;
        if login.expires <= clock.now {
            reason += &format!(
                ", backend rabbit_auth_backend_oauth2 returned an error: \
                 \"Provided JWT token has expired at timestamp {} (validated at {})\"",
                clock.unix_seconds_at(login.expires),
                clock.unix_seconds()
            );
        }
        self.deny(reason, if let On::ExchangeOf(head) = on { Some(head) } else { None })
    }

    /// Why the caller may not use a routing key on this exchange, if it may not.
    #[inline]
    fn topic_refusal(&self, right: Right, exchange: &Exchange, key: &[u8]) -> Option<String> {
        let user = self.user()?;
        if !exchange.is_topic() || self.host().topic_grants.allows(&user.name, right, &exchange.spec.name, key) {
            return None;
        }
        Some(format!(
            "{right} access to topic '{}' in exchange '{}' in vhost '{}' refused for user '{}'",
            text(key),
            exchange.spec.name,
            self.host().name,
            user.name
        ))
    }

    /// Records a refusal for want of a right, with the message that it stopped.
    #[cold]
    fn deny(&mut self, reason: String, head: Option<&Head>) -> Failure {
        let place = Place { vhost: Some(self.caller.vhost), queue: None, head };
        self.cx.record_denial(place, self.user_name(), &reason);
        ChannelError::AccessRefused.because(reason)
    }

    fn user_name(&self) -> &'a str {
        self.user().map_or("", |user| &user.name)
    }
}
