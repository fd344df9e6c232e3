//! The consistent hash exchange, by weighted rendezvous hashing: removing a queue moves only its own keys.

use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::quality::FixedState;

use crate::Table;
use crate::engine::binding::{Binding, Target};
use crate::engine::equivalence::show;
use crate::engine::message::Message;
use crate::wire::properties::Field;
use crate::wire::{Failure, Result, table};

enum Hashed {
    RoutingKey,
    Header(String),
    Property(Field),
}

pub(crate) struct Ring {
    hashed: Hashed,
    /// Only the first binding of each destination has a weight.
    shares: Vec<(Rc<Binding>, f64)>,
}

impl Ring {
    pub(super) fn new(arguments: &Table) -> Result<Self> {
        let hashed = match (arguments.get("hash-header").map(show), arguments.get("hash-property").map(show)) {
            (None, None) => Hashed::RoutingKey,
            (Some(header), None) => Hashed::Header(header),
            (None, Some(property)) => Hashed::Property(match property.as_str() {
                "correlation_id" => Field::CorrelationId,
                "message_id" => Field::MessageId,
                "timestamp" => Field::Timestamp,
                _ => return Err(Failure::precondition(format!("Unsupported property: {property}"))),
            }),
            (Some(_), Some(_)) => {
                return Err(Failure::precondition("hash-header and hash-property are mutually exclusive"));
            }
        };
        Ok(Self { hashed, shares: Vec::new() })
    }

    pub(super) fn add(&mut self, binding: &Rc<Binding>) -> Result {
        let weight = match binding.key.parse::<i64>() {
            Ok(weight @ 1..) => weight as f64,
            Ok(_) => return Err(Failure::precondition("The binding key must be greater than 0")),
            Err(_) => {
                return Err(Failure::precondition(format!(
                    "The binding key must be an integer: <<{:?}>>",
                    binding.key
                )));
            }
        };
        if self.shares.iter().all(|(share, _)| share.target != binding.target) {
            self.shares.push((binding.clone(), weight));
        }
        Ok(())
    }

    pub(super) fn remove(&mut self, binding: &Binding) {
        self.shares.retain(|(share, _)| share.target != binding.target);
    }

    pub(super) fn route(&self, message: &Message) -> Option<Target> {
        let hasher = FixedState::default();
        let key = match &self.hashed {
            Hashed::RoutingKey => hasher.hash_one(message.head.routing_key()),
            Hashed::Header(name) => hasher
                .hash_one(table::find(message.head.properties().headers(), name).map(|value| show(&value.decode()))),
            Hashed::Property(field) => hasher.hash_one(message.head.properties().get(*field)),
        };
        let scores = self.shares.iter().map(|(share, weight)| {
            let draw = (hasher.hash_one((key, share.target)) >> 11) as f64 / (1u64 << 53) as f64;
            (share.target, weight / -draw.ln())
        });
        scores.max_by(|(_, left), (_, right)| left.total_cmp(right)).map(|(target, _)| target)
    }
}
