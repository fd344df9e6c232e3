//! Policies and operator policies: which one a queue or an exchange gets, and what the two say together.

mod keys;

use std::cmp::Reverse;
use std::rc::Rc;

use super::pattern::Pattern;
use super::queue;
use crate::wire::Result;
use crate::{Policy, QueueKind, Source, Table, Value};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Level {
    Regular,
    Operator,
}

/// What a policy is matched against.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'a> {
    Exchange(&'a str),
    Queue(&'a str, QueueKind),
}

/// A policy that has been checked, with its pattern compiled.
pub(crate) struct Checked {
    policy: Policy,
    pattern: Pattern,
}

impl Checked {
    pub(crate) fn new(policy: Policy, level: Level) -> Result<Rc<Self>> {
        let pattern = Pattern::new(&policy.pattern)
            .map_err(|why| keys::invalid(&format!("pattern should be regular expression but is invalid: {why}")))?;
        if !policy.priority.is_finite() {
            return Err(keys::invalid(&format!("priority should be a number, actually was {}", policy.priority)));
        }
        keys::check(&policy.definition, level)?;
        Ok(Rc::new(Self { policy, pattern }))
    }

    pub(crate) fn matches(&self, subject: Subject<'_>) -> bool {
        let Policy { apply_to, definition, .. } = &self.policy;
        match subject {
            Subject::Exchange(name) => apply_to.includes_exchanges() && self.pattern.matches(name.as_bytes()),
            Subject::Queue(name, kind) => {
                let unsupported = queue::describe(kind).unsupported_policy_keys;
                apply_to.includes_queues_of(kind)
                    && self.pattern.matches(name.as_bytes())
                    && definition.iter().all(|(key, _)| !unsupported.contains(&key))
            }
        }
    }

    /// RabbitMQ promises nothing about equal priorities. Here the name decides.
    fn rank(&self) -> impl PartialOrd {
        (Reverse(self.policy.priority), &self.policy.name)
    }
}

/// The policies of one virtual host, for each level in the order in which they are tried.
#[derive(Default)]
pub(crate) struct Policies([Vec<Rc<Checked>>; 2]);

impl Policies {
    /// By name.
    pub(crate) fn list(&self, level: Level) -> Vec<Policy> {
        let mut policies: Vec<_> = self.0[level as usize].iter().map(|checked| checked.policy.clone()).collect();
        policies.sort_by(|left, right| left.name.cmp(&right.name));
        policies
    }

    /// True if it replaced one of the same name.
    pub(crate) fn insert(&mut self, level: Level, new: Rc<Checked>) -> bool {
        let replaced = self.remove(level, &new.policy.name);
        let policies = &mut self.0[level as usize];
        let place = policies.partition_point(|other| other.rank() < new.rank());
        policies.insert(place, new);
        replaced
    }

    /// True if there was one.
    pub(crate) fn remove(&mut self, level: Level, name: &str) -> bool {
        let policies = &mut self.0[level as usize];
        let before = policies.len();
        policies.retain(|checked| checked.policy.name != name);
        policies.len() < before
    }

    pub(crate) fn matching(&self, subject: Subject<'_>) -> Matched {
        Matched(self.0.each_ref().map(|policies| policies.iter().find(|policy| policy.matches(subject)).cloned()))
    }
}

/// The policy and the operator policy of one queue or exchange.
#[derive(Clone, Default)]
pub(crate) struct Matched([Option<Rc<Checked>>; 2]);

impl Matched {
    fn policy(&self, level: Level) -> Option<&Policy> {
        self.0[level as usize].as_ref().map(|checked| &checked.policy)
    }

    pub(crate) fn name(&self, level: Level) -> Option<&str> {
        self.policy(level).map(|policy| policy.name.as_str())
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        [Level::Regular, Level::Operator].into_iter().all(|level| self.policy(level) == other.policy(level))
    }

    /// What the two say about a key.
    pub(crate) fn get(&self, key: &str) -> Option<(&Value, Source)> {
        let own = self.policy(Level::Regular).and_then(|policy| policy.definition.get(key));
        let imposed = self.policy(Level::Operator).and_then(|policy| policy.definition.get(key));
        let own = own.map(|value| (value, Source::Policy));
        let imposed = imposed.map(|value| (value, Source::OperatorPolicy));
        keys::with_operator(key).choose(own, imposed)
    }

    /// What the two say about all their keys.
    pub(crate) fn effective(&self) -> Table {
        let policies = self.0.iter().flatten();
        let keys = policies.flat_map(|checked| checked.policy.definition.iter().map(|(key, _)| key));
        let settings = keys.filter_map(|key| Some((key, self.get(key)?.0.clone())));
        settings.fold(Table::new(), |table, (key, value)| table.with(key, value)).sorted()
    }
}
