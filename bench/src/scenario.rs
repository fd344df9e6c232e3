//! What is measured, and with how many messages.

use crate::broker::BrokerKind;
use crate::results::Metric;
use amqp_load::ORDER_SIZE;
use bench_harness::Task;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Scenario {
    Listener,
    Pipelined,
    Callers,
    Awaited,
    Rpc,
    ConfirmedRpc,
    Latency,
    Footprint,
    OneQueue,
    HundredQueues,
    LargeBodies,
    BrokerStart,
    RabbitTest,
}

/// How a scenario is run.
pub enum Method {
    /// By each client; a JVM is warm.
    Warm(Task),
    /// By each client's listener, in a process that has only just started.
    Cold,
    /// By the load generator.
    Load { queues: u16, size: usize },
    /// By starting the broker.
    Start,
    /// By running a test, which starts its own bundled broker. On RabbitMQ, by starting the broker alone.
    Test,
}

impl Scenario {
    pub fn title(self) -> &'static str {
        match self {
            Self::Listener => "Default listener",
            Self::Pipelined => "Pipelined confirmed sends",
            Self::Callers => "1,000 callers, each awaiting a send",
            Self::Awaited => "One awaited send",
            Self::Rpc => "RPC, the rivals without confirms",
            Self::ConfirmedRpc => "RPC, request and reply confirmed",
            Self::Latency => "Delivery at 1,000 a second",
            Self::Footprint => "A listener from a cold start",
            Self::OneQueue => "Broker, publish to ack, 1 queue",
            Self::HundredQueues => "Broker, publish to ack, 100 queues",
            Self::LargeBodies => "Broker, publish to ack, 64 KiB",
            Self::BrokerStart => "Broker start to first connection",
            Self::RabbitTest => "A whole #[rabbit_test] (debug), beside RabbitMQ's start",
        }
    }

    pub fn method(self) -> Method {
        match self {
            Self::Listener => Method::Warm(Task::Listen),
            Self::Pipelined => Method::Warm(Task::Pipelined),
            Self::Callers => Method::Warm(Task::Callers),
            Self::Awaited => Method::Warm(Task::Awaited),
            Self::Rpc => Method::Warm(Task::Rpc),
            Self::ConfirmedRpc => Method::Warm(Task::ConfirmedRpc),
            Self::Latency => Method::Warm(Task::Latency),
            Self::Footprint => Method::Cold,
            Self::OneQueue => Method::Load { queues: 1, size: ORDER_SIZE },
            Self::HundredQueues => Method::Load { queues: 100, size: ORDER_SIZE },
            Self::LargeBodies => Method::Load { queues: 1, size: 64 * 1024 },
            Self::BrokerStart => Method::Start,
            Self::RabbitTest => Method::Test,
        }
    }

    /// The figures that it reports. Ratios and the chart use the first.
    pub fn metrics(self) -> &'static [Metric] {
        use Metric::*;
        match self {
            Self::Listener | Self::Pipelined | Self::Callers => &[MessagesPerSecond, CpuMicrosPerMessage],
            Self::Awaited | Self::Rpc | Self::ConfirmedRpc => {
                &[P50Micros, P99Micros, MessagesPerSecond, CpuMicrosPerMessage]
            }
            Self::Latency => &[P99Micros, P50Micros, CpuMicrosPerMessage],
            Self::Footprint => &[PeakMemoryMib, StartMillis],
            Self::OneQueue | Self::HundredQueues | Self::LargeBodies => &[MessagesPerSecond, GeneratorCpuPercent],
            Self::BrokerStart | Self::RabbitTest => &[StartMillis],
        }
    }

    pub fn measures_throughput(self) -> bool {
        self.metrics().starts_with(&[Metric::MessagesPerSecond])
    }

    pub fn runs_by_default_on(self, broker: BrokerKind) -> bool {
        broker == BrokerKind::Rabbitmq
            || self.measures_throughput()
            || matches!(self, Self::BrokerStart | Self::RabbitTest)
    }

    /// The timed messages of a run, sized so that a default benchmark takes minutes on two cores.
    pub fn count(self, broker: BrokerKind) -> u64 {
        let (rabbitmq, bundled) = match self {
            Self::Listener | Self::Pipelined => (36_000, 120_000),
            Self::Callers => (24_000, 60_000),
            Self::Awaited | Self::Rpc | Self::ConfirmedRpc => (1_000, 3_000),
            Self::Latency => (1_500, 1_500),
            Self::Footprint => (100_000, 100_000),
            Self::OneQueue => (50_000, 1_000_000),
            Self::HundredQueues => (30_000, 1_000_000),
            Self::LargeBodies => (8_000, 20_000),
            Self::BrokerStart | Self::RabbitTest => (0, 0),
        };
        match broker {
            BrokerKind::Rabbitmq => rabbitmq,
            BrokerKind::Bundled => bundled,
        }
    }
}
