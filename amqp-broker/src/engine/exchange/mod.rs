//! Exchanges: declaring and deleting them. Each type's matching has a file of its own.

mod consistent_hash;
mod delayed;
mod headers;
mod local_random;
mod router;
mod topic;

use std::rc::Rc;

pub(super) use self::delayed::Held;
use self::router::Router;
use super::binding::{Binding, Bindings};

use super::equivalence::{check_argument, check_field, check_names_exchange};
use super::vhost::strip_line_ends;
use super::{Engine, ExchangeId, VhostId};
use crate::wire::{Code, Failure, Result};
use crate::{ExchangeSpec, Table};

const ALTERNATE: &str = "alternate-exchange";

pub(super) struct Exchange {
    pub(super) vhost: VhostId,
    pub(super) spec: ExchangeSpec,
    pub(super) router: Router,
    pub(super) alternate: Option<String>,
    pub(super) is_delayed: bool,
    pub(super) outbound: Bindings,
    pub(super) inbound: Bindings,
    pub(super) reached_in: u64,
    pub(super) published: u64,
    pub(super) routed: u64,
}

pub(super) fn check_not_default(name: &str) -> Result {
    if name.is_empty() {
        return Err(Code::ACCESS_REFUSED.because("operation not permitted on the default exchange"));
    }
    Ok(())
}

impl Engine {
    pub(crate) fn declare_exchange(&mut self, vhost: VhostId, mut spec: ExchangeSpec) -> Result {
        if !(spec.kind == delayed::KIND && self.config.delay_plugin) {
            Router::new(&spec.kind, &Table::new())?;
        }
        spec.name = strip_line_ends(&spec.name);
        check_not_default(&spec.name)?;
        let host = &self.vhosts[vhost];
        let resource = host.exchange(&spec.name);
        let Some(&existing) = host.exchanges.get(spec.name.as_bytes()) else {
            resource.check_not_reserved()?;
            check_names_exchange(resource, &spec.arguments, ALTERNATE)?;
            return self.add_exchange(vhost, spec);
        };
        let current = &self.exchanges[existing].spec;
        // Erlang quotes an atom that has a hyphen, and the text quotes it again.
        let atom = |kind: &str| if kind.contains('-') { format!("'{kind}'") } else { kind.into() };
        check_field(resource, "type", atom(&current.kind), atom(&spec.kind))?;
        check_field(resource, "durable", current.durable, spec.durable)?;
        check_field(resource, "auto_delete", current.auto_delete, spec.auto_delete)?;
        check_field(resource, "internal", current.internal, spec.internal)?;
        check_argument(resource, ALTERNATE, &current.arguments, &spec.arguments)
    }

    pub(super) fn add_exchange(&mut self, vhost: VhostId, spec: ExchangeSpec) -> Result {
        let is_delayed = spec.kind == delayed::KIND;
        let kind = if is_delayed { delayed::routing_kind(&spec.arguments)? } else { &spec.kind };
        let name = spec.name.as_bytes().into();
        let id = self.exchanges.insert(Exchange {
            vhost,
            router: Router::new(kind, &spec.arguments)?,
            alternate: spec.arguments.text(ALTERNATE).filter(|name| !name.is_empty()).map(String::from),
            is_delayed,
            outbound: Bindings::default(),
            inbound: Bindings::default(),
            reached_in: 0,
            published: 0,
            routed: 0,
            spec,
        });
        self.vhosts[vhost].exchanges.insert(name, id);
        Ok(())
    }

    pub(super) fn check_exchange_exists(&self, vhost: VhostId, name: &str) -> Result {
        let name = strip_line_ends(name);
        check_not_default(&name)?;
        self.vhosts[vhost].find_exchange(name.as_bytes()).map(drop)
    }

    pub(crate) fn delete_exchange(&mut self, vhost: VhostId, name: &str, if_unused: bool) -> Result {
        let name = strip_line_ends(name);
        check_not_default(&name)?;
        let host = &self.vhosts[vhost];
        let resource = host.exchange(&name);
        if name.starts_with("amq.") {
            return Err(Code::ACCESS_REFUSED.because(format!("deletion of system {resource} not allowed")));
        }
        if let Some(&id) = host.exchanges.get(name.as_bytes()) {
            if if_unused && !self.exchanges[id].outbound.is_empty() {
                return Err(Failure::precondition(format!("{resource} in use")));
            }
            self.remove_exchange(id);
        }
        Ok(())
    }

    pub(super) fn remove_exchange(&mut self, id: ExchangeId) {
        let bindings = self.detach_exchange(id);
        self.remove_bindings(bindings);
    }

    /// Removes the exchange alone, and gives the bindings that must follow it.
    pub(super) fn detach_exchange(&mut self, id: ExchangeId) -> Vec<Rc<Binding>> {
        let Some(exchange) = self.exchanges.remove(id) else { return Vec::new() };
        self.vhosts[exchange.vhost].exchanges.remove(exchange.spec.name.as_bytes());

        exchange.outbound.into_iter().chain(exchange.inbound).collect()
    }
}
