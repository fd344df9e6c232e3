//! Turns a scenario's choices into a broker, a topology and a configuration.

use std::sync::Arc;

use amqp_broker::{ApplyTo, Broker, BrokerBuilder, Link, Permissions, Policy, QueueKind};
use amqp_rabbit::prelude::*;

use crate::{
    network::Process,
    scenario::{DeadLetterExchange, LadderPolicy, QueuePlan, Rights, Scenario},
};

/// The exchange of the work queues. Each is bound by its name.
pub(super) const WORK: &str = "work";
/// A fanout exchange for handlers' replies, and the queue in which they stay.
pub(crate) const REPLIES: &str = "replies";
/// The queue of requests.
pub(super) const PRICES: &str = "prices";
/// A queue that stays empty.
pub(super) const SPARE: &str = "spare";
/// The dead-letter exchange that a policy names.
const DEAD: &str = "dead";

/// What the names of the delay ladder start with.
pub(crate) const LADDER: &str = "amqp-rabbit.delay.";

/// The instances' user, and its password.
pub(super) const SERVICE: &str = "service";
/// More than any run records.
const MOST_EVENTS: usize = 1_000_000;

pub(super) fn broker(scenario: &Scenario) -> BrokerBuilder {
    let setting = &scenario.setting;
    let permissions = match setting.rights {
        Rights::All => Permissions::all(),
        Rights::NoConfigure => Permissions::none().read(".*").write(".*"),
        Rights::ReadOnly => Permissions::none().read(".*"),
    };
    let mut broker = Broker::builder()
        .link(Link::default().round_trip(setting.round_trip).bytes_per_second(setting.bytes_per_second))
        .consumer_timeout(setting.consumer_timeout)
        .default_queue_type("/", setting.default_queue_type)
        .restricted_user(SERVICE, SERVICE)
        .permissions("/", SERVICE, permissions)
        .journeys(MOST_EVENTS);
    for profile in &setting.profiles {
        broker = broker.profile(*profile);
    }
    if let Some(limit) = setting.delivery_limit {
        let policy = Policy::new("limit", ".*").apply_to(ApplyTo::QuorumQueues).set("delivery-limit", i64::from(limit));
        broker = broker.policy("/", policy);
    }
    for queue in scenario.queues.iter().filter(|queue| queue.dead_letter_exchange == DeadLetterExchange::ByPolicy) {
        broker = broker.policy("/", dead_letter_policy(queue, setting.delivery_limit));
    }
    if let Some(policy) = ladder_policy(setting.ladder_policy, setting.delivery_limit) {
        broker = broker.policy("/", policy);
    }
    broker
}

/// It covers all of the ladder but its parking queue, where an operator's limits would be asked-for losses.
fn ladder_policy(kind: LadderPolicy, delivery_limit: Option<u32>) -> Option<Policy> {
    let mut policy = Policy::new("ladder", r"^amqp-rabbit\.delay\.[^d]").apply_to(ApplyTo::Queues).priority(1);
    if let Some(limit) = delivery_limit {
        policy = policy.set("delivery-limit", i64::from(limit));
    }
    Some(match kind {
        LadderPolicy::None => return None,
        LadderPolicy::RejectPublish => policy.set("overflow", "reject-publish"),
        LadderPolicy::DeadLetterKey => policy.set("dead-letter-exchange", DEAD).set("dead-letter-routing-key", "dead"),
        LadderPolicy::MessageTtl => policy.set("message-ttl", 7000),
        LadderPolicy::DropHead => policy.set("max-length", 2).set("overflow", "drop-head"),
        LadderPolicy::Expires => policy.set("expires", 20_000),
    })
}

/// A queue gets only one policy, so this one repeats the limit.
fn dead_letter_policy(queue: &QueuePlan, delivery_limit: Option<u32>) -> Policy {
    let policy = Policy::new(queue.name, format!("^{}$", queue.name))
        .priority(1)
        .set("dead-letter-exchange", DEAD)
        .set("dead-letter-routing-key", queue.name);
    match delivery_limit {
        Some(limit) if queue.kind == QueueKind::Quorum => policy.set("delivery-limit", i64::from(limit)),
        _ => policy,
    }
}

/// What is there before any instance starts.
pub(super) fn whole_topology(scenario: &Scenario) -> Topology {
    let mut topology = Topology::new()
        .with(ExchangeBuilder::fanout(REPLIES))
        .with(QueueBuilder::durable(REPLIES).classic())
        .with(BindingBuilder::bind(REPLIES).to(REPLIES).with(""))
        .with(QueueBuilder::durable(PRICES).classic())
        .with(QueueBuilder::durable(SPARE).classic());
    for queue in &scenario.queues {
        topology = topology.with(queue_topology(queue));
        let parking = queue.parking_queue();
        match queue.dead_letter_exchange {
            DeadLetterExchange::ByPolicy => {
                topology = topology
                    .with(ExchangeBuilder::direct(DEAD))
                    .with(QueueBuilder::durable(&parking))
                    .with(BindingBuilder::bind(parking.as_str()).to(DEAD).with(queue.name));
            }
            DeadLetterExchange::None if scenario.setting.rights == Rights::NoConfigure => {
                topology = topology.with(QueueBuilder::durable(parking));
            }
            DeadLetterExchange::None | DeadLetterExchange::ByArgument => {}
        }
    }
    topology
}

pub(super) fn queue_topology(plan: &QueuePlan) -> Topology {
    let mut queue = QueueBuilder::durable(plan.name);
    if plan.names_its_kind {
        queue = if plan.kind == QueueKind::Quorum { queue.quorum() } else { queue.classic() };
    }
    if let Some(limit) = plan.delivery_limit {
        queue = queue.delivery_limit(limit);
    }
    if plan.has_single_active_consumer {
        queue = queue.single_active_consumer();
    }
    let topology = match plan.dead_letter_exchange {
        DeadLetterExchange::ByArgument => queue.with_dead_letter_queue(),
        DeadLetterExchange::None | DeadLetterExchange::ByPolicy => queue.into(),
    };
    topology.with(ExchangeBuilder::direct(WORK)).with(BindingBuilder::bind(plan.name).to(WORK).with(plan.name))
}

/// It logs in as `guest`, who may do anything.
pub(super) fn config(scenario: &Scenario, process: &Arc<Process>) -> RabbitConfig {
    let setting = &scenario.setting;
    let mut config = RabbitConfig::default().connection_name(&process.name).heartbeat(setting.heartbeat);
    config.clock = process.clock.clone();
    config.connection.dialer = Some(process.clone());
    config.listener.shutdown_timeout = setting.shutdown_timeout;
    if setting.retries_sends {
        config = config.send_retry(RetryPolicy::attempts(3));
    }
    config
}
