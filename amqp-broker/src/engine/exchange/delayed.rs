//! The `x-delayed-message` exchange, as the plugin behaves.

use std::rc::Rc;
use std::time::Duration;

use crate::engine::clock::{Timer, TimerKey, from_millis};
use crate::engine::message::Message;
use crate::engine::{Engine, ExchangeId};
use crate::wire::{Failure, Result, table};
use crate::{Step, Table};

pub(super) const KIND: &str = "x-delayed-message";
const DELAY: &str = "x-delay";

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
        let held = Timer::DelayedMessage(id, message.derive(head, message.traits.clone()));
        let timer = self.clock.timers.set(self.clock.after(from_millis(millis.into())), held);
        self.exchanges[id].delayed.get_or_insert_default().insert(timer);
        self.record(self.exchanges[id].vhost, message, || Step::Delayed(Duration::from_millis(millis.into())));
        true
    }

    pub(in crate::engine) fn on_delay_over(&mut self, id: ExchangeId, timer: TimerKey, message: &Rc<Message>) {
        let exchange = &mut self.exchanges[id];
        exchange.delayed.get_or_insert_default().remove(&timer);
        let vhost = exchange.vhost;
        let route = self.route(vhost, id, message);
        self.enqueue_all(route, message);
    }
}
