//! The parameter that makes a batch listener.

use std::ops::Deref;

use super::{FromDelivery, Needs};
use crate::{Delivery, HandlerError};

/// Up to `batch_size` messages, each extracted as an `E`. One that cannot be is parked, and left out.
///
/// The handler returns one result for all, or a `Vec` with one for each; only the failed ones are tried again.
///
/// ```
/// # use {amqp_core::*, amqp_listener::*, amqp_template::*};
/// async fn on_readings(readings: Batch<Payload<f64>>) -> Vec<Result<(), HandlerError>> {
///     let check = |Payload(value): Payload<f64>| if value < 0.0 { Err(HandlerError::fatal("negative")) } else { Ok(()) };
///     readings.into_iter().map(check).collect()
/// }
///
/// let listener = Listener::new(on_readings).queues("readings").batch_size(500);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch<E>(pub Vec<E>);

impl<E> Deref for Batch<E> {
    type Target = [E];

    fn deref(&self) -> &[E] {
        &self.0
    }
}

impl<E> IntoIterator for Batch<E> {
    type Item = E;
    type IntoIter = std::vec::IntoIter<E>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<E: FromDelivery> FromDelivery for Batch<E> {
    /// Marks every member that fails, so that the listener can take them all out and call again once.
    fn from_delivery(delivery: Delivery<'_>) -> Result<Self, HandlerError> {
        let mut batch = Ok(Vec::with_capacity(delivery.jobs.len()));
        for member in delivery.each() {
            match (E::from_delivery(member), &mut batch) {
                (Ok(extracted), Ok(members)) => members.push(extracted),
                (Ok(_), Err(_)) => {}
                (Err(error), _) => batch = Err(member.job.defect.get_or_init(|| error).clone()),
            }
        }
        batch.map(Self)
    }

    fn needs(needs: &mut Needs) {
        let outside = needs.single;
        E::needs(needs);
        (needs.batch, needs.single) = (true, outside);
    }
}
