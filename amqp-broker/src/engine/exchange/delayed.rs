//! The `x-delayed-message` exchange, as the plugin behaves.

use std::rc::Rc;
use std::time::Duration;

use crate::engine::VhostId;
use crate::engine::clock::{Timer, from_millis};
use crate::engine::context::Context;
use crate::engine::message::Message;
use crate::engine::vhost::Vhost;
use crate::wire::{Failure, Result, table};
use crate::{Step, Table};

pub(super) const KIND: &str = "x-delayed-message";
const DELAY: &str = "x-delay";

/// A waiting message knows its exchange by name, so it outlives one that is deleted and declared again.
pub(crate) struct Held {
    pub(crate) vhost: VhostId,
    pub(crate) exchange: String,
    pub(crate) message: Rc<Message>,
}

impl Held {
    /// Takes it out of its exchange's count.
    pub(crate) fn release(&self, vhost: &mut Vhost) {
        match vhost.delayed.get_mut(&self.exchange) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = vhost.delayed.remove(&self.exchange),
        }
    }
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

/// Holds the message back, if it asks for a delay.
pub(crate) fn delay(vhost: &mut Vhost, exchange: &str, message: &Message, cx: &mut Context) -> bool {
    let Some(millis) = delay_millis(message) else { return false };
    // The plugin negates the header, which also keeps the message from being delayed again.
    let head = message.head.with_headers(&[], &Table::new().with(DELAY, -i64::from(millis)));
    let held =
        Held { vhost: vhost.id, exchange: exchange.into(), message: message.derive(head, message.traits.clone()) };
    *vhost.delayed.entry(exchange.into()).or_default() += 1;
    cx.clock.timers.set(cx.clock.after(from_millis(millis.into())), Timer::DelayedMessage(held));
    cx.record(vhost.id, message, || Step::Delayed(Duration::from_millis(millis.into())));
    true
}
