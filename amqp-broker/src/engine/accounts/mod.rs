//! Users, and the passwords and tokens that they log in with.

mod password;
mod rights;
mod topics;
mod user;

use std::collections::BTreeMap;
use std::net::IpAddr;

use foldhash::HashMap;
use slotmap::SlotMap;

#[cfg(feature = "definitions")]
pub(crate) use self::password::Hashing;
pub(crate) use self::password::Password;
pub(crate) use self::rights::Right;
pub(crate) use self::topics::TopicGrants;
pub(crate) use self::user::User;
use super::UserId;
use super::clock::{Micros, NEVER};
use crate::config::GUEST;
use crate::wire::{ChannelError, Result};

/// Who a client is, and until when.
#[derive(Clone, Copy)]
pub(crate) struct Login {
    pub(crate) user: UserId,
    /// On the broker's clock. Only a login with a token ever expires.
    pub(crate) expires: Micros,
}

#[derive(Default)]
pub(crate) struct Accounts {
    users: SlotMap<UserId, User>,
    by_name: BTreeMap<String, UserId>,
    tokens: HashMap<Box<[u8]>, Login>,
}

impl Accounts {
    /// `None` once the user has been deleted.
    #[inline]
    pub(crate) fn get(&self, id: UserId) -> Option<&User> {
        self.users.get(id)
    }

    pub(crate) fn find(&self, name: &str) -> Result<UserId> {
        self.by_name.get(name).copied().ok_or_else(|| ChannelError::NotFound.because(format!("no user '{name}'")))
    }

    pub(crate) fn named(&self, name: &str) -> Option<&User> {
        self.get(*self.by_name.get(name)?)
    }

    pub(crate) fn named_mut(&mut self, name: &str) -> Result<&mut User> {
        let id = self.find(name)?;
        Ok(&mut self.users[id])
    }

    /// By name.
    pub(crate) fn all(&self) -> impl Iterator<Item = &User> {
        self.by_name.values().map(|&id| &self.users[id])
    }

    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = (UserId, &mut User)> {
        self.users.iter_mut()
    }

    /// The user of this name. A new one has no password, tag or permission.
    pub(crate) fn ensure(&mut self, name: &str) -> &mut User {
        let id = *self.by_name.entry(name.into()).or_insert_with(|| self.users.insert(User::new(name)));
        &mut self.users[id]
    }

    pub(super) fn remove(&mut self, id: UserId) {
        self.users.remove(id);
        self.by_name.retain(|_, other| *other != id);
        self.tokens.retain(|_, login| login.user != id);
    }

    pub(super) fn add_token(&mut self, token: &str, login: Login) {
        self.tokens.insert(token.as_bytes().into(), login);
    }

    /// As with OAuth 2, a token says who the user is, and the name beside it is ignored.
    pub(crate) fn log_in(&self, name: &str, secret: &[u8], from: IpAddr, now: Micros) -> Option<Login> {
        let with_token = self.tokens.get(secret).copied().filter(|login| now < login.expires);
        let login = with_token.or_else(|| {
            let user = *self.by_name.get(name)?;
            self.users[user].password.accepts(secret).then_some(Login { user, expires: NEVER })
        })?;
        let is_remote_guest = self.users[login.user].name == GUEST && !from.to_canonical().is_loopback();
        (!is_remote_guest).then_some(login)
    }

    /// The login after `update-secret`, or RabbitMQ's words for a refusal. A login that never expires ignores it.
    pub(super) fn refresh(&self, login: Login, secret: &[u8]) -> Result<Login, &'static str> {
        match self.tokens.get(secret) {
            _ if login.expires == NEVER => Ok(login),
            Some(refreshed) if refreshed.user == login.user => Ok(*refreshed),
            Some(_) => Err("New secret was refused by one of the backends"),
            None => Err("Secret update failed"),
        }
    }
}
