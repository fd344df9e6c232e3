//! The table of cases.

use crate::rig::{Cost, Rig};
use crate::{broker, listening, sending};
use anyhow::Result;
use futures::future::BoxFuture;

pub struct Case {
    pub name: &'static str,
    pub grows: &'static str,
    /// Each size is compared with the one before it.
    pub sizes: &'static [u64],
    pub unit: &'static str,
    pub goal: Goal,
    pub run: fn(Rig, u64) -> BoxFuture<'static, Result<Cost>>,
}

pub enum Goal {
    /// The cost of a unit stays flat, or grows logarithmically.
    Flat,
    /// Next to no CPU is used, at any size.
    Idle,
}

macro_rules! cases {
    ($($name:literal, $grows:literal, $sizes:expr, $unit:literal, $goal:ident, $run:path;)*) => {
        &[$(Case {
            name: $name,
            grows: $grows,
            sizes: &$sizes,
            unit: $unit,
            goal: Goal::$goal,
            run: |rig, size| Box::pin($run(rig, size)),
        }),*]
    };
}

pub const CASES: &[Case] = cases! {
    "manual-ack", "Tokens held, then acked out of order", [500, 5_000, 50_000], "message", Flat, listening::manual_ack;
    "concurrency", "Handlers at once", [1, 10, 100, 1_000], "message", Flat, listening::concurrency;
    "many-keys", "Keys kept in order", [1_000, 10_000], "message", Flat, listening::many_keys;
    "hot-key", "Messages waiting behind one key", [250, 2_500], "message", Flat, listening::hot_key;
    "batch", "Batch size", [100, 1_000], "message", Flat, listening::batch;
    "by-type", "Types on one queue", [10, 100], "message", Flat, listening::by_type;
    "middleware", "Layers", [10, 100], "layer passed", Flat, listening::middleware;
    "retry-and-park", "Messages that fail three times", [1_000, 10_000], "message", Flat, listening::retry_and_park;
    "retry-later", "Messages retried through the broker", [1_000, 10_000], "message", Flat, listening::retry_later;
    "listeners-start", "Listeners started and stopped", [50, 500], "listener", Flat, listening::start_and_stop;
    "listeners-add", "Listeners added to a running app", [50, 500], "listener", Flat, listening::add;
    "listeners-busy", "Listeners", [50, 500], "message", Flat, listening::busy;
    "listeners-idle", "Listeners", [50, 500], "second", Idle, listening::idle;
    "rpc", "Calls open", [100, 1_000, 10_000], "call", Flat, sending::rpc;
    "polling", "Queue depth", [10_000, 100_000], "message", Flat, sending::polling;
    "gzip", "Body bytes", [1_024, 10_240, 102_400], "KiB", Flat, sending::gzip;
    "small-bodies", "Body bytes", [0, 100, 1_000], "message", Flat, sending::small_bodies;
    "large-bodies", "Body bytes", [83_886, 838_860, 8_388_608], "KiB", Flat, sending::large_bodies;
    "delay-ladder", "Messages waiting", [1_000, 10_000], "message", Flat, sending::delay_by_ladder;
    "delay-targets", "Queues that the ladder delivers to", [100, 1_000], "message", Flat, sending::delay_targets;
    "delay-plugin", "Messages waiting", [10_000, 100_000], "message", Flat, sending::delay_by_plugin;
    "declare", "Queues, each with a binding", [500, 5_000], "queue", Flat, sending::declare;
    "broker-topics", "Topic bindings", [1_000, 10_000], "message", Flat, broker::topics;
    "broker-hashes", "`#` in a pattern", [6, 60], "`#` matched", Flat, broker::hashes;
    "broker-fanout", "Queues", [100, 1_000], "message queued", Flat, broker::fanout;
    "broker-fanout-bodies", "Body bytes, to 1,000 queues", [1_000, 10_000], "message queued", Flat, broker::fanout_bodies;
    "broker-deep-queue", "Queue depth", [100_000, 1_000_000], "message", Flat, broker::deep_queue;
    "broker-timers", "Pending timers", [100_000, 1_000_000], "timer", Flat, sending::delay_by_plugin;
    "broker-requeues", "Unacked messages", [10_000, 100_000], "requeue", Flat, broker::requeues;
    "broker-multi-acks", "Unacked messages", [10_000, 100_000], "ack of two", Flat, broker::multi_acks;
    "broker-connect", "Other connections open", [100, 1_000], "connection", Flat, broker::connect;
    "broker-crowd", "Other connections open", [100, 1_000], "message", Flat, broker::crowd;
};
