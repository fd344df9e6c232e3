//! Virtual hosts, users, and the names of things in error texts.

use std::fmt;
use std::rc::Rc;

use foldhash::HashMap;

use super::{Engine, ExchangeId, QueueId, VhostId};
use crate::config::{GUEST, PasswordCheck};
use crate::wire::{Code, Failure, Result};
use crate::{Counters, ExchangeSpec};

const BUILT_IN_EXCHANGES: [(&str, &str); 7] = [
    ("", "direct"),
    ("amq.direct", "direct"),
    ("amq.fanout", "fanout"),
    ("amq.headers", "headers"),
    ("amq.match", "headers"),
    ("amq.rabbitmq.trace", "topic"),
    ("amq.topic", "topic"),
];

#[derive(Default)]
pub(super) struct Vhost {
    pub(super) name: Rc<str>,
    // Keyed by bytes, because a publish names both without being checked for UTF-8.
    pub(super) exchanges: HashMap<Box<[u8]>, ExchangeId>,
    pub(super) queues: HashMap<Box<[u8]>, QueueId>,
    /// How many messages each delayed exchange holds.
    pub(super) delayed: HashMap<String, usize>,
    pub(super) published: u64,
    pub(super) unroutable: u64,
    pub(super) of_deleted_queues: Counters,
}

/// A queue or exchange, which prints as RabbitMQ names it.
#[derive(Clone, Copy)]
pub(super) struct Resource<'a> {
    kind: &'static str,
    name: &'a str,
    vhost: &'a str,
}

impl Resource<'_> {
    pub(super) fn not_found(self) -> Failure {
        Code::NOT_FOUND.because(format!("no {self}"))
    }

    pub(super) fn check_not_reserved(self) -> Result {
        let Self { kind, name, .. } = self;
        if name.starts_with("amq.") {
            return Err(Code::ACCESS_REFUSED.because(format!("{kind} name '{name}' contains reserved prefix 'amq.*'")));
        }
        Ok(())
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} '{}' in vhost '{}'", self.kind, self.name, self.vhost)
    }
}

/// RabbitMQ drops line ends from the names that it declares, binds and deletes.
pub(super) fn strip_line_ends(name: &str) -> String {
    name.replace(['\r', '\n'], "")
}

impl Vhost {
    pub(super) fn queue<'a>(&'a self, name: &'a str) -> Resource<'a> {
        Resource { kind: "queue", name, vhost: &self.name }
    }

    pub(super) fn exchange<'a>(&'a self, name: &'a str) -> Resource<'a> {
        Resource { kind: "exchange", name, vhost: &self.name }
    }

    pub(super) fn find_queue(&self, name: &str) -> Result<QueueId> {
        self.queues.get(name.as_bytes()).copied().ok_or_else(|| self.queue(name).not_found())
    }

    #[inline]
    pub(super) fn find_exchange(&self, name: &[u8]) -> Result<ExchangeId> {
        self.exchanges.get(name).copied().ok_or_else(|| self.exchange(&String::from_utf8_lossy(name)).not_found())
    }
}

impl Engine {
    pub(crate) fn vhost(&self, name: &str) -> Result<VhostId> {
        self.vhost_names.get(name).copied().ok_or_else(|| Code::NOT_FOUND.because(format!("vhost {name} not found")))
    }

    pub(crate) fn vhost_names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.vhost_names.keys().cloned().collect();
        names.sort();
        names
    }

    pub(crate) fn add_vhost(&mut self, name: &str) {
        if !self.vhost_names.contains_key(name) {
            let id = self.vhosts.insert(Vhost { name: name.into(), ..Vhost::default() });
            self.vhost_names.insert(name.into(), id);
            self.add_built_in_exchanges(id);
        }
    }

    pub(super) fn add_built_in_exchanges(&mut self, vhost: VhostId) {
        for (name, kind) in BUILT_IN_EXCHANGES {
            let spec = ExchangeSpec { internal: name == "amq.rabbitmq.trace", ..ExchangeSpec::new(name, kind) };
            // Only arguments can make this fail, and these have none.
            _ = self.add_exchange(vhost, spec);
        }
    }

    pub(crate) fn add_user(&mut self, name: String, password: PasswordCheck) {
        self.config.users.0.insert(name, password);
    }

    pub(crate) fn user_names(&self) -> Vec<String> {
        self.config.users.0.keys().cloned().collect()
    }

    pub(crate) fn accepts_login(&self, user: &str, password: &[u8], from: std::net::IpAddr) -> bool {
        let allowed_from_there = user != GUEST || from.to_canonical().is_loopback();
        allowed_from_there && self.config.users.0.get(user).is_some_and(|is_right| is_right(password))
    }
}
