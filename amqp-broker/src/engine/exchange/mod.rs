//! One exchange. Each type's matching has a file of its own.

mod consistent_hash;
mod delayed;
mod headers;
mod local_random;
mod router;
mod topic;

use std::rc::Rc;

pub(crate) use self::delayed::{Held, delay};
use self::router::Router;
use super::VhostId;
use super::binding::{Binding, Bindings};
use super::equivalence::{check_argument, check_field};
use super::policy::Matched;
use super::vhost::Resource;
use crate::config::Config;
use crate::wire::Result;
use crate::{ExchangeSpec, QueueKind, Table};

pub(crate) const ALTERNATE: &str = "alternate-exchange";

/// Refuses a type that the broker does not have.
pub(crate) fn check_kind(kind: &str, config: &Config) -> Result {
    if kind == delayed::KIND && config.delay_plugin {
        return Ok(());
    }
    Router::new(kind, &Table::new()).map(drop)
}

#[cfg(feature = "console")]
pub(crate) fn kinds(config: &Config) -> Vec<&'static str> {
    let all = ["direct", "fanout", "headers", "topic", "x-consistent-hash", delayed::KIND, local_random::KIND];
    all.into_iter().filter(|kind| check_kind(kind, config).is_ok()).collect()
}

pub(crate) struct Exchange {
    pub(crate) vhost: VhostId,
    pub(crate) spec: ExchangeSpec,
    pub(crate) router: Router,
    pub(crate) policies: Matched,
    pub(crate) alternate: Option<String>,
    pub(crate) is_delayed: bool,
    pub(crate) outbound: Bindings,
    pub(crate) inbound: Bindings,
    /// The last routing that reached it.
    pub(crate) reached_in: u64,
    pub(crate) published: u64,
    pub(crate) routed: u64,
}

impl Exchange {
    pub(crate) fn new(vhost: VhostId, spec: ExchangeSpec, policies: Matched) -> Result<Self> {
        let is_delayed = spec.kind == delayed::KIND;
        let kind = if is_delayed { delayed::routing_kind(&spec.arguments)? } else { &spec.kind };
        let mut exchange = Self {
            vhost,
            router: Router::new(kind, &spec.arguments)?,
            policies: Matched::default(),
            alternate: None,
            is_delayed,
            outbound: Bindings::default(),
            inbound: Bindings::default(),
            reached_in: 0,
            published: 0,
            routed: 0,
            spec,
        };
        exchange.configure(policies);
        Ok(exchange)
    }

    /// Its own argument goes before a policy. The default exchange never has an alternate.
    pub(crate) fn configure(&mut self, policies: Matched) {
        let by_policy = policies.get(ALTERNATE).and_then(|(value, _)| value.as_str());
        let alternate = self.spec.arguments.text(ALTERNATE).or(by_policy);
        self.alternate = alternate.filter(|name| !name.is_empty() && !self.spec.name.is_empty()).map(String::from);
        self.policies = policies;
    }

    /// Whether topic permissions hold for it.
    #[inline]
    pub(crate) fn is_topic(&self) -> bool {
        matches!(self.router, Router::Topic(_)) && !self.is_delayed
    }

    pub(crate) fn check_equivalent(&self, resource: Resource<'_>, spec: &ExchangeSpec) -> Result {
        // Erlang quotes an atom that has a hyphen, and the text quotes it again.
        let atom = |kind: &str| if kind.contains('-') { format!("'{kind}'") } else { kind.into() };
        check_field(resource, "type", atom(&self.spec.kind), atom(&spec.kind))?;
        check_field(resource, "durable", self.spec.durable, spec.durable)?;
        check_field(resource, "auto_delete", self.spec.auto_delete, spec.auto_delete)?;
        check_field(resource, "internal", self.spec.internal, spec.internal)?;
        check_argument(resource, ALTERNATE, &self.spec.arguments, &spec.arguments)
    }

    /// `queue` is the type of the destination, if that is a queue. False if the binding was there already.
    pub(crate) fn add_binding(&mut self, binding: &Rc<Binding>, queue: Option<QueueKind>) -> Result<bool> {
        if self.spec.kind == local_random::KIND {
            local_random::check_binding(&binding.key, queue)?;
        }
        if self.outbound.contains(binding) {
            return Ok(false);
        }
        self.router.add(binding)?;
        Ok(self.outbound.insert(binding.clone()))
    }

    /// False if it had no such binding.
    pub(crate) fn remove_binding(&mut self, binding: &Binding) -> bool {
        let was_there = self.outbound.remove(binding);
        if was_there {
            self.router.remove(binding);
        }
        was_there
    }
}
