//! Declaring, deleting and binding exchanges.

use std::rc::Rc;

use super::{On, Scope};
use crate::engine::accounts::Right;
use crate::engine::binding::{Binding, Target};
use crate::engine::equivalence::check_names_exchange;
use crate::engine::exchange::{self, ALTERNATE};
use crate::engine::vhost::strip_line_ends;
use crate::wire::properties::check_short;
use crate::wire::{ChannelError, Failure, Result};
use crate::{Destination, ExchangeSpec};

fn check_not_default(name: &str) -> Result {
    if name.is_empty() {
        return Err(ChannelError::AccessRefused.because("operation not permitted on the default exchange"));
    }
    Ok(())
}

impl Scope<'_> {
    /// True if it is new.
    pub(crate) fn declare_exchange(&mut self, mut spec: ExchangeSpec) -> Result<bool> {
        check_short("the exchange name", &spec.name)?;
        spec.arguments.check()?;
        exchange::check_kind(&spec.kind, &self.cx.config)?;
        spec.name = strip_line_ends(&spec.name);
        check_not_default(&spec.name)?;
        self.check(Right::Configure, On::Exchange(&spec.name))?;
        let resource = self.host().exchange(&spec.name);
        if let Some(&existing) = self.host().exchanges.get(spec.name.as_bytes()) {
            return self.topology.exchanges[existing].check_equivalent(resource, &spec).map(|()| false);
        }
        resource.check_not_reserved()?;
        check_names_exchange(resource, &spec.arguments, ALTERNATE)?;
        if let Some(alternate) = spec.arguments.text(ALTERNATE) {
            self.check(Right::Read, On::Exchange(&spec.name))?;
            self.check(Right::Write, On::Exchange(alternate))?;
        }
        self.topology.add_exchange(self.caller.vhost, spec).map(|()| true)
    }

    /// A passive declare, which needs no right.
    pub(crate) fn check_exchange_exists(&self, name: &str) -> Result {
        let name = strip_line_ends(name);
        check_not_default(&name)?;
        self.host().find_exchange(name.as_bytes()).map(drop)
    }

    /// False if there was none.
    pub(crate) fn delete_exchange(&mut self, name: &str, if_unused: bool) -> Result<bool> {
        let name = strip_line_ends(name);
        check_not_default(&name)?;
        if name.starts_with("amq.") {
            let reason = format!("deletion of system {} not allowed", self.host().exchange(&name));
            return Err(ChannelError::AccessRefused.because(reason));
        }
        self.check(Right::Configure, On::Exchange(&name))?;
        let Some(&id) = self.host().exchanges.get(name.as_bytes()) else { return Ok(false) };
        if if_unused && !self.topology.exchanges[id].outbound.is_empty() {
            return Err(Failure::precondition(format!("{} in use", self.host().exchange(&name))));
        }
        self.topology.remove_exchange(id);
        Ok(true)
    }

    pub(crate) fn bind(&mut self, binding: crate::Binding) -> Result {
        check_short("the routing key", &binding.routing_key)?;
        binding.arguments.check()?;
        let binding = self.check_binding(binding)?;
        let binding = self.resolve(binding)?;
        self.check_target_owner(&binding)?;
        self.topology.add_binding(binding)
    }

    pub(crate) fn unbind(&mut self, binding: crate::Binding) -> Result {
        let binding = self.check_binding(binding)?;
        if let Ok(binding) = self.resolve(binding)
            && self.topology.exchanges[binding.source].outbound.contains(&binding)
        {
            self.check_target_owner(&binding)?;
            self.topology.remove_bindings(vec![binding]);
        }
        Ok(())
    }

    /// Checks the rights to bind or unbind, whether or not the two ends exist. Gives it with their names cleaned.
    fn check_binding(&mut self, mut binding: crate::Binding) -> Result<crate::Binding> {
        binding.source = strip_line_ends(&binding.source);
        match &mut binding.destination {
            Destination::Queue(name) => {
                *name = strip_line_ends(name);
                self.check(Right::Write, On::Queue(name))?;
            }
            Destination::Exchange(name) => {
                *name = strip_line_ends(name);
                self.check(Right::Write, On::Exchange(name))?;
                check_not_default(name)?;
            }
        }
        check_not_default(&binding.source)?;
        self.check(Right::Read, On::Exchange(&binding.source))?;
        let source = self.host().exchanges.get(binding.source.as_bytes()).map(|&id| &self.topology.exchanges[id]);
        match source.and_then(|source| self.topic_refusal(Right::Read, source, binding.routing_key.as_bytes())) {
            Some(reason) => Err(self.deny(reason, None)),
            None => Ok(binding),
        }
    }

    fn resolve(&self, binding: crate::Binding) -> Result<Rc<Binding>> {
        let source = self.host().find_exchange(binding.source.as_bytes())?;
        let target = match &binding.destination {
            Destination::Queue(name) => Target::Queue(self.host().find_queue(name)?),
            Destination::Exchange(name) => Target::Exchange(self.host().find_exchange(name.as_bytes())?),
        };
        Ok(Binding::new(source, target, binding.routing_key, binding.arguments))
    }

    fn check_target_owner(&self, binding: &Binding) -> Result {
        match binding.target {
            Target::Queue(queue) => self.check_owner(queue),
            Target::Exchange(_) => Ok(()),
        }
    }
}
