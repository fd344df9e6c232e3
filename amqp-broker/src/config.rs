//! The settings of a broker that stay as they are while it runs.

use std::time::Duration;

use crate::{ApplyTo, Policy, QueueKind};

pub(crate) const GUEST: &str = "guest";
pub(crate) const DEFAULT_CLUSTER_NAME: &str = "amqp-broker";
pub(crate) const DEFAULT_VHOST: &str = "/";

/// How long a quorum queue takes to write a command to its log, by default and on a slow disk.
pub(crate) const QUORUM_WRITE_TIME: Duration = Duration::from_millis(5);
pub(crate) const SLOW_QUORUM_WRITE_TIME: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub(crate) delay_plugin: bool,
    pub(crate) rules_4_3: bool,
    /// Whether a quorum queue's confirms, deliveries and length limit wait for its log.
    pub(crate) slow_quorum: bool,
    /// What each new virtual host starts with.
    pub(crate) default_queue_type: QueueKind,
    pub(crate) blanket_policies: Vec<Policy>,
    pub(crate) channel_max: u16,
    pub(crate) frame_max: u32,
    pub(crate) heartbeat_seconds: u16,
    pub(crate) max_message_size: usize,
    pub(crate) memory_limit: usize,
    pub(crate) consumer_timeout: Duration,
    pub(crate) handshake_timeout: Duration,
    pub(crate) journey_capacity: usize,
    /// Whether its clients run on the same tokio time, as in a simulation.
    pub(crate) shares_clock_with_clients: bool,
}

impl Config {
    pub(crate) fn version(&self) -> &'static str {
        if self.rules_4_3 { "4.3.0" } else { "4.2.5" }
    }

    pub(crate) fn make_strict(&mut self) {
        // A negative priority lets any policy of the test's own take its place.
        let bounded = |name| Policy::new(name, ".*").priority(-1).set("max-length", 10_000);
        let rejecting = |name| bounded(name).set("overflow", "reject-publish");
        // A policy with a delivery limit would not match a classic queue, so each type has its own.
        self.blanket_policies = vec![
            rejecting("production").apply_to(ApplyTo::QuorumQueues).set("delivery-limit", 5),
            rejecting("production-classic").apply_to(ApplyTo::ClassicQueues),
        ];
        self.default_queue_type = QueueKind::Quorum;
        self.delay_plugin = false;
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            shares_clock_with_clients: false,
            delay_plugin: true,
            rules_4_3: false,
            slow_quorum: false,
            default_queue_type: QueueKind::Classic,
            blanket_policies: Vec::new(),
            channel_max: 2047,
            frame_max: 131_072,
            heartbeat_seconds: 60,
            max_message_size: 16 << 20,
            memory_limit: 2 << 30,
            consumer_timeout: Duration::from_secs(30 * 60),
            handshake_timeout: Duration::from_secs(10),
            journey_capacity: 0,
        }
    }
}
