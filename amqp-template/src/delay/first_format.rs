//! The ladder of stored format 1, which has no exits. It is never declared. Messages that wait in one still arrive,
//! and a user who may not declare the current ladder sends through one that an operator has made.

use amqp_core::{AdminError, Destination};

use super::{bindings::Bindings, layout};

const PREFIX: &str = "amqp-rabbit.delay.";
/// Below level 0. It is bound to each destination.
const DUE: &str = "amqp-rabbit.delay.due";

/// Both an exchange and a queue.
pub(super) fn level(number: u32) -> String {
    format!("{PREFIX}{number:02}")
}

pub(super) fn has_part(name: &str) -> bool {
    name == DUE || name.strip_prefix(PREFIX).is_some_and(|level| level.parse::<u8>().is_ok())
}

/// Makes sure of the levels that a delay of `ticks` waits in.
pub(super) async fn bind_levels(bindings: &Bindings, ticks: u32) -> Result<(), AdminError> {
    for number in (0..u32::BITS).filter(|number| ticks >> number & 1 == 1) {
        bindings.ensure(layout::entrance(&level(number), number)).await?;
    }
    Ok(())
}

pub(super) async fn bind_destination(bindings: &Bindings, destination: &Destination) -> Result<(), AdminError> {
    bindings.ensure(layout::delivery_binding(DUE, destination)).await
}
