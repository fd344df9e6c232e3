//! A quorum queue counts every return of a message. Nothing that a listener does may take one past the lowest limit.

mod crashes;
pub(crate) mod no_copies;
mod order;
mod restarts;

use amqp_rabbit::{prelude::*, test::*};

use crate::listening::support::*;

/// A queue that drops a message at its fourth return.
fn strict_queue() -> QueueBuilder {
    QueueBuilder::durable(WORK).quorum().delivery_limit(3)
}

/// Declares [`strict_queue`] as another team would, so that listeners know nothing of it.
async fn declare_elsewhere(rabbit: &Rabbit) {
    rabbit.admin().declare(strict_queue()).await.unwrap();
}
