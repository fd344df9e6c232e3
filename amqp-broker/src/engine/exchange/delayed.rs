//! The `x-delayed-message` exchange, as the plugin behaves.

use std::rc::Rc;
use std::time::Duration;

use super::Exchange;
use crate::engine::clock::{Timer, from_millis};
use crate::engine::message::Message;
use crate::engine::{Engine, ExchangeId, VhostId};
use crate::wire::{Failure, Result, table};
use crate::{Step, Table};

pub(super) const KIND: &str = "x-delayed-message";
const DELAY: &str = "x-delay";

/// A waiting message knows its exchange by name, so it outlives one that is deleted and declared again.
pub(in crate::engine) struct Held {
    vhost: VhostId,
    exchange: String,
    message: Rc<Message>,
}

/// The type that a delayed exchange routes as.
pub(super) fn routing_kind(arguments: &Table) -> Result<&str> {
    match arguments.text("x-delayed-type") {
        Some(KIND) => Err("Invalid argument, 'x-delayed-message' can't be used for 'x-delayed-type'"),
        Some(kind) => Ok(kind),
        None => Err("Invalid argument, 'x-delayed-type' must be an existing exchange type"),
    }
    .map_err(Failure::precondition)
}

/// The plugin routes a message at once if its delay is not a positive 32-bit number.
fn delay_millis(message: &Message) -> Option<u32> {
    let value = table::find(message.head.properties().headers(), DELAY)?.decode();
    let millis = value.as_i64().or_else(|| Some(value.as_f64()? as i64)).or_else(|| value.as_str()?.parse().ok())?;
    u32::try_from(millis).ok().filter(|&millis| millis > 0)
}

impl Engine {
    /// Holds the message back, if it asks for a delay.
    pub(in crate::engine) fn delay(&mut self, id: ExchangeId, message: &Message) -> bool {
        let Some(millis) = delay_millis(message) else { return false };
        // The plugin negates the header, which also keeps the message from being delayed again.
        let head = message.head.with_headers(&[], &Table::new().with(DELAY, -i64::from(millis)));
        let Exchange { vhost, ref spec, .. } = self.exchanges[id];
        let held = Held { vhost, exchange: spec.name.clone(), message: message.derive(head, message.traits.clone()) };
        *self.vhosts[vhost].delayed.entry(spec.name.clone()).or_default() += 1;
        self.clock.timers.set(self.clock.after(from_millis(millis.into())), Timer::DelayedMessage(held));
        self.record(vhost, message, || Step::Delayed(Duration::from_millis(millis.into())));
        true
    }

    pub(in crate::engine) fn on_delay_over(&mut self, Held { vhost, exchange, message }: Held) {
        let delayed = &mut self.vhosts[vhost].delayed;
        match delayed.get_mut(&exchange) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = delayed.remove(&exchange),
        }
        if let Some(route) = self.route_by_name(vhost, exchange.as_bytes(), &message) {
            self.enqueue_all(route, &message);
        }
    }
}
