//! The index that an exchange keeps of its bindings.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::rc::Rc;

use foldhash::HashMap;

use super::consistent_hash::Ring;
use super::headers::HeaderRules;
use super::local_random;
use super::topic::Trie;
use crate::Table;
use crate::engine::binding::{Binding, Target};
use crate::engine::message::Message;
use crate::wire::{Failure, Result};

/// Destinations, each with the number of bindings that lead to it.
#[derive(Default)]
pub(crate) struct Targets(BTreeMap<Target, usize>);

impl Targets {
    pub(super) fn add(&mut self, target: Target) {
        *self.0.entry(target).or_default() += 1;
    }

    pub(super) fn remove(&mut self, target: Target) {
        if let Entry::Occupied(mut bindings) = self.0.entry(target) {
            *bindings.get_mut() -= 1;
            if *bindings.get() == 0 {
                bindings.remove();
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn append_to(&self, found: &mut Vec<Target>) {
        found.extend(self.0.keys());
    }
}

pub(crate) enum Router {
    Direct(HashMap<Box<[u8]>, Targets>),
    Fanout(Targets),
    Topic(Trie),
    Headers(HeaderRules),
    ConsistentHash(Ring),
    LocalRandom(Targets, fastrand::Rng),
}

impl Router {
    pub(super) fn new(kind: &str, arguments: &Table) -> Result<Self> {
        Ok(match kind {
            "direct" => Self::Direct(HashMap::default()),
            "fanout" => Self::Fanout(Targets::default()),
            "topic" => Self::Topic(Trie::new()),
            "headers" => Self::Headers(HeaderRules::default()),
            "x-consistent-hash" => Self::ConsistentHash(Ring::new(arguments)?),
            local_random::KIND => Self::LocalRandom(Targets::default(), fastrand::Rng::with_seed(0)),
            "" => return Err(Failure::precondition("invalid exchange type ''")),
            _ => return Err(Failure::precondition(format!("unknown exchange type '{kind}'"))),
        })
    }

    pub(crate) fn add(&mut self, binding: &Rc<Binding>) -> Result {
        match self {
            Self::Direct(keys) => keys.entry(binding.key.as_bytes().into()).or_default().add(binding.target),
            Self::Fanout(targets) | Self::LocalRandom(targets, _) => targets.add(binding.target),
            Self::Topic(trie) => trie.add(&binding.key, binding.target),
            Self::Headers(rules) => rules.add(binding)?,
            Self::ConsistentHash(ring) => ring.add(binding)?,
        }
        Ok(())
    }

    pub(crate) fn remove(&mut self, binding: &Binding) {
        match self {
            Self::Direct(keys) => {
                if let Some(targets) = keys.get_mut(binding.key.as_bytes()) {
                    targets.remove(binding.target);
                    if targets.is_empty() {
                        keys.remove(binding.key.as_bytes());
                    }
                }
            }
            Self::Fanout(targets) | Self::LocalRandom(targets, _) => targets.remove(binding.target),
            Self::Topic(trie) => trie.remove(&binding.key, binding.target),
            Self::Headers(rules) => rules.remove(binding),
            Self::ConsistentHash(ring) => ring.remove(binding),
        }
    }

    /// Appends the destinations that match; one may appear more than once.
    #[inline]
    pub(crate) fn route(&mut self, message: &Message, found: &mut Vec<Target>) {
        match self {
            Self::Direct(keys) => {
                message.routing_keys().filter_map(|key| keys.get(key)).for_each(|targets| targets.append_to(found));
            }
            Self::Fanout(targets) => targets.append_to(found),
            Self::Topic(trie) => message.routing_keys().for_each(|key| trie.route(key, found)),
            Self::Headers(rules) => rules.route(message.head.properties().headers(), found),
            Self::ConsistentHash(ring) => found.extend(ring.route(message)),
            Self::LocalRandom(targets, random) => found.extend(random.choice(targets.0.keys())),
        }
    }
}
