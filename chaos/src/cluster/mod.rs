//! The runs on a real RabbitMQ cluster.

pub(crate) mod delays;
pub(crate) mod kills;
mod nodes;
pub(crate) mod production;

use std::time::Duration;

pub(crate) use nodes::{Nodes, PORTS};

use crate::{gauges, run::Limits};

/// A quorum queue repeats an unconfirmed dead-lettering after 3 minutes, and does not show the message meanwhile.
pub(crate) const HIDDEN_FOR: Duration = Duration::from_secs(200);

const LIMITS: Limits =
    Limits { faults: Duration::from_secs(20 * 60), hidden_for: HIDDEN_FOR, growth: gauges::UNDER_FAULTS };
