//! Exchanges, queues and bindings as plain data.

mod binding;
mod definitions;
mod exchange;
mod mermaid;
mod queue;
mod queue_arguments;
mod queue_builder;
mod settings;
mod validate;

use std::collections::BTreeMap;

pub use binding::{Binding, BindingBuilder, BindingRule, Destination};
pub use exchange::{Exchange, ExchangeBuilder, ExchangeKind};
pub use queue::{Overflow, Queue};
pub use queue_builder::QueueBuilder;
use settings::Declaration;
pub use validate::InvalidTopology;

/// The exchanges, queues and bindings that an application needs, written in any order.
///
/// Something added twice counts once. One name with two sets of settings is kept for [`validate`](Self::validate) to
/// report.
///
/// ```
/// use amqp_core::{BindingBuilder, ExchangeBuilder, QueueBuilder, Topology};
///
/// let orders = ExchangeBuilder::topic("orders").build();
/// let topology = Topology::new()
///     .with(BindingBuilder::bind("orders.placed").to(&orders).with("order.*"))
///     .with(QueueBuilder::durable("orders.placed").with_dead_letter_queue())
///     .with(orders);
///
/// topology.validate()?;
/// assert_eq!(topology.queues().count(), 2);
/// # Ok::<(), amqp_core::InvalidTopology>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology {
    exchanges: BTreeMap<String, Vec<Exchange>>,
    queues: BTreeMap<String, Vec<Queue>>,
    bindings: BTreeMap<Destination, BTreeMap<BindingKey, Binding>>,
}

/// Source, routing key and arguments. The arguments are written out, since floats have no order.
type BindingKey = (String, String, String);

fn binding_key(binding: &Binding) -> BindingKey {
    (binding.source.clone(), binding.routing_key.clone(), format!("{:?}", binding.arguments))
}

fn add_version<T: Declaration>(versions: &mut Vec<T>, new: T) {
    if versions.iter().all(|known| !known.differences(&new).is_empty()) {
        versions.push(new);
    }
}

impl Topology {
    /// An empty topology.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an exchange, a queue, a binding, a builder of one, another topology, or a reference to or list of those.
    #[must_use]
    pub fn with(mut self, part: impl Into<Topology>) -> Self {
        self.merge(part.into());
        self
    }

    /// Adds everything in another topology.
    pub fn merge(&mut self, other: Topology) {
        if self.is_empty() {
            *self = other;
            return;
        }
        for exchange in other.exchanges.into_values().flatten() {
            add_version(self.exchanges.entry(exchange.name.clone()).or_default(), exchange);
        }
        for queue in other.queues.into_values().flatten() {
            add_version(self.queues.entry(queue.name.clone()).or_default(), queue);
        }
        for (destination, bindings) in other.bindings {
            self.bindings.entry(destination).or_default().extend(bindings);
        }
    }

    /// Merges `newer`, whose settings replace any under the same name.
    pub(crate) fn overwrite(&mut self, mut newer: Topology) {
        self.exchanges.extend(std::mem::take(&mut newer.exchanges));
        self.queues.extend(std::mem::take(&mut newer.queues));
        self.merge(newer);
    }

    /// The exchanges, by name.
    pub fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        self.exchanges.values().flatten()
    }

    /// The queues, by name.
    pub fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.queues.values().flatten()
    }

    /// The bindings, by destination.
    pub fn bindings(&self) -> impl Iterator<Item = &Binding> {
        self.bindings.values().flat_map(BTreeMap::values)
    }

    /// The bindings that lead to one queue or exchange.
    pub fn bindings_to(&self, destination: impl Into<Destination>) -> impl Iterator<Item = &Binding> {
        self.bindings.get(&destination.into()).into_iter().flat_map(BTreeMap::values)
    }

    /// The exchange with this name.
    pub fn exchange(&self, name: &str) -> Option<&Exchange> {
        self.exchanges.get(name)?.first()
    }

    /// The queue with this name.
    pub fn queue(&self, name: &str) -> Option<&Queue> {
        self.queues.get(name)?.first()
    }

    /// Removes an exchange, and the bindings from and to it.
    pub fn remove_exchange(&mut self, name: &str) {
        self.exchanges.remove(name);
        self.bindings.remove(&Destination::Exchange(name.to_owned()));
        self.bindings.retain(|_, bindings| {
            bindings.retain(|_, binding| binding.source != name);
            !bindings.is_empty()
        });
    }

    /// Removes a queue and the bindings to it.
    pub fn remove_queue(&mut self, name: &str) {
        self.queues.remove(name);
        self.bindings.remove(&Destination::from(name));
    }

    /// Removes one binding.
    pub fn remove_binding(&mut self, binding: &Binding) {
        let Some(bindings) = self.bindings.get_mut(&binding.destination) else { return };
        bindings.remove(&binding_key(binding));
        if bindings.is_empty() {
            self.bindings.remove(&binding.destination);
        }
    }

    /// Whether there is nothing to declare.
    pub fn is_empty(&self) -> bool {
        self.exchanges.is_empty() && self.queues.is_empty() && self.bindings.is_empty()
    }
}

impl From<Exchange> for Topology {
    fn from(exchange: Exchange) -> Self {
        Self { exchanges: [(exchange.name.clone(), vec![exchange])].into(), ..Self::default() }
    }
}

impl From<Queue> for Topology {
    fn from(queue: Queue) -> Self {
        Self { queues: [(queue.name.clone(), vec![queue])].into(), ..Self::default() }
    }
}

impl From<Binding> for Topology {
    fn from(binding: Binding) -> Self {
        let destination = binding.destination.clone();
        Self { bindings: [(destination, [(binding_key(&binding), binding)].into())].into(), ..Self::default() }
    }
}

macro_rules! parts {
    ($method:ident: $($part:ty),*) => {$(
        impl From<$part> for Topology {
            fn from(part: $part) -> Self {
                part.$method().into()
            }
        }
    )*};
}

parts!(build: ExchangeBuilder, QueueBuilder, BindingRule);
parts!(clone: &Exchange, &Queue, &Binding);

impl From<&Topology> for Topology {
    fn from(topology: &Topology) -> Self {
        topology.clone()
    }
}

impl<T: Into<Topology>> FromIterator<T> for Topology {
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Self {
        parts.into_iter().fold(Self::new(), Self::with)
    }
}

impl<T: Into<Topology>> From<Vec<T>> for Topology {
    fn from(parts: Vec<T>) -> Self {
        parts.into_iter().collect()
    }
}

impl<T: Into<Topology>, const N: usize> From<[T; N]> for Topology {
    fn from(parts: [T; N]) -> Self {
        parts.into_iter().collect()
    }
}

impl<T: Into<Topology> + Clone> From<&[T]> for Topology {
    fn from(parts: &[T]) -> Self {
        parts.iter().cloned().collect()
    }
}

impl<T: Into<Topology> + Clone> From<&Vec<T>> for Topology {
    fn from(parts: &Vec<T>) -> Self {
        parts.as_slice().into()
    }
}
