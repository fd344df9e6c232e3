//! Virtual hosts, and the names of things in error texts.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Index, IndexMut};
use std::rc::Rc;

use foldhash::HashMap;
use slotmap::SlotMap;

use super::accounts::TopicGrants;
use super::policy::Policies;
use super::{ExchangeId, QueueId, VhostId, limits};
use crate::wire::{ChannelError, Failure, Result};
use crate::{Counters, QueueKind, VhostInfo, VhostLimit};

#[derive(Default)]
pub(crate) struct Vhost {
    pub(crate) id: VhostId,
    pub(crate) name: Rc<str>,
    pub(crate) description: String,
    pub(crate) tags: Vec<String>,
    pub(crate) is_protected: bool,
    pub(crate) default_queue_type: QueueKind,
    pub(crate) limits: BTreeMap<VhostLimit, i64>,
    pub(crate) policies: Policies,
    pub(crate) topic_grants: TopicGrants,
    // Keyed by bytes, because a publish names both without being checked for UTF-8.
    pub(crate) exchanges: HashMap<Box<[u8]>, ExchangeId>,
    pub(crate) queues: HashMap<Box<[u8]>, QueueId>,
    /// How many messages each delayed exchange holds.
    pub(crate) delayed: HashMap<String, usize>,
    pub(crate) published: u64,
    pub(crate) unroutable: u64,
    pub(crate) of_deleted_queues: Counters,
}

impl Vhost {
    pub(crate) fn queue<'a>(&'a self, name: &'a str) -> Resource<'a> {
        Resource::queue(name, &self.name)
    }

    pub(crate) fn exchange<'a>(&'a self, name: &'a str) -> Resource<'a> {
        Resource { kind: "exchange", name, vhost: &self.name }
    }

    pub(crate) fn find_queue(&self, name: &str) -> Result<QueueId> {
        self.queues.get(name.as_bytes()).copied().ok_or_else(|| self.queue(name).not_found())
    }

    #[inline]
    pub(crate) fn find_exchange(&self, name: &[u8]) -> Result<ExchangeId> {
        self.exchanges.get(name).copied().ok_or_else(|| self.exchange(&text(name)).not_found())
    }

    pub(crate) fn set_limit(&mut self, limit: VhostLimit, value: Option<i64>) {
        limits::set(&mut self.limits, limit, value);
    }

    pub(crate) fn describe(&self) -> VhostInfo {
        VhostInfo {
            name: self.name.to_string(),
            description: self.description.clone(),
            tags: self.tags.clone(),
            is_protected: self.is_protected,
            default_queue_type: self.default_queue_type,
            limits: self.limits.clone(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Vhosts {
    /// A deleted virtual host keeps its slot, because closing connections and timers still refer to it.
    slots: SlotMap<VhostId, Vhost>,
    by_name: BTreeMap<Rc<str>, VhostId>,
}

impl Vhosts {
    pub(crate) fn find(&self, name: &str) -> Result<VhostId> {
        self.by_name.get(name).copied().ok_or_else(|| ChannelError::NotFound.because(format!("vhost {name} not found")))
    }

    /// By name.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Vhost> {
        self.by_name.values().map(|&id| &self.slots[id])
    }

    pub(crate) fn ids(&self) -> Vec<VhostId> {
        self.by_name.values().copied().collect()
    }

    pub(super) fn insert(&mut self, name: &str) -> VhostId {
        let id = self.slots.insert_with_key(|id| Vhost { id, name: name.into(), ..Vhost::default() });
        self.by_name.insert(name.into(), id);
        id
    }

    pub(super) fn remove(&mut self, id: VhostId) {
        let name = self.slots[id].name.clone();
        self.by_name.remove(&name);
        self.slots[id] = Vhost { id, name, ..Vhost::default() };
    }
}

impl Index<VhostId> for Vhosts {
    type Output = Vhost;

    #[inline]
    fn index(&self, id: VhostId) -> &Vhost {
        &self.slots[id]
    }
}

impl IndexMut<VhostId> for Vhosts {
    #[inline]
    fn index_mut(&mut self, id: VhostId) -> &mut Vhost {
        &mut self.slots[id]
    }
}

/// A queue or exchange, which prints as RabbitMQ names it.
#[derive(Clone, Copy)]
pub(crate) struct Resource<'a> {
    kind: &'static str,
    name: &'a str,
    vhost: &'a str,
}

impl<'a> Resource<'a> {
    pub(crate) fn queue(name: &'a str, vhost: &'a str) -> Self {
        Self { kind: "queue", name, vhost }
    }

    pub(crate) fn not_found(self) -> Failure {
        ChannelError::NotFound.because(format!("no {self}"))
    }

    pub(crate) fn check_not_reserved(self) -> Result {
        let Self { kind, name, .. } = self;
        if name.starts_with("amq.") {
            let reason = format!("{kind} name '{name}' contains reserved prefix 'amq.*'");
            return Err(ChannelError::AccessRefused.because(reason));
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

/// A name or key from a publish, which need not be UTF-8.
pub(super) fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}
