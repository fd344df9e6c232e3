use std::fmt::Display;

use super::binding::MATCH;
use super::exchange::{ALTERNATE, DELAYED_KIND, DELAYED_TYPE};
use super::settings::Declaration;
use super::{Binding, Destination, Exchange, ExchangeKind, Queue, Topology, queue_arguments};
use crate::message::{Table, Value};

const RESERVED_PREFIX: &str = "amq.";
const PREDECLARED: [&str; 6] =
    ["amq.direct", "amq.topic", "amq.fanout", "amq.headers", "amq.match", "amq.rabbitmq.trace"];

/// Everything that [`Topology::validate`] found wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid topology: {}", problems.join("; "))]
pub struct InvalidTopology {
    problems: Vec<String>,
}

impl InvalidTopology {
    /// One line for each problem, which starts with the exchange, queue or binding that has it.
    pub fn problems(&self) -> &[String] {
        &self.problems
    }
}

impl Topology {
    /// Checks all that can be checked without a broker: names, arguments, and one name declared in two ways.
    ///
    /// A binding may name an exchange or a queue that is not in the topology, since another service may declare it.
    pub fn validate(&self) -> Result<(), InvalidTopology> {
        let mut problems = Vec::new();
        let mut report = |subject: &dyn Display, found: Vec<String>| {
            problems.extend(found.into_iter().map(|problem| format!("{subject}: {problem}")));
        };
        for (name, versions) in &self.exchanges {
            report(&format_args!("exchange {name:?}"), check_versions(versions, check_exchange));
        }
        for (name, versions) in &self.queues {
            report(&format_args!("queue {name:?}"), check_versions(versions, check_queue));
        }
        for binding in self.bindings() {
            let found = check_binding(binding, self.exchange(&binding.source));
            report(&format_args!("binding of {} to exchange {:?}", binding.destination, binding.source), found);
        }
        if problems.is_empty() { Ok(()) } else { Err(InvalidTopology { problems }) }
    }
}

fn check_versions<T: Declaration>(versions: &[T], check: fn(&T) -> Vec<String>) -> Vec<String> {
    let Some((first, others)) = versions.split_first() else { return Vec::new() };
    let mut problems = check(first);
    check_argument_names(first.arguments(), &mut problems);
    let differences = others.iter().flat_map(|other| first.differences(other));
    problems.extend(differences.map(|difference| format!("it is declared twice, and {difference}")));
    problems
}

fn check_exchange(exchange: &Exchange) -> Vec<String> {
    let mut problems = Vec::new();
    if !PREDECLARED.contains(&exchange.name.as_str()) {
        check_name(&exchange.name, "the default exchange always exists and cannot be declared", &mut problems);
    }
    check_short_string("the type", exchange.kind.as_str(), &mut problems);
    match exchange.kind.as_str() {
        "" => problems.push("the type is empty".into()),
        DELAYED_KIND if exchange.delayed || !exchange.arguments.contains_key(DELAYED_TYPE) => {
            problems.push(format!("{DELAYED_KIND} does not say how to route; use a standard type and .delayed()"));
        }
        _ => {}
    }
    if let Some(alternate) = exchange.arguments.get(ALTERNATE).filter(|name| name.as_str().is_none()) {
        problems.push(format!("{ALTERNATE} must be text, not {}", alternate.to_json()));
    }
    problems
}

fn check_queue(queue: &Queue) -> Vec<String> {
    let mut problems = queue_arguments::problems(queue);
    check_name(&queue.name, "the name is empty; QueueBuilder::anonymous() makes one up", &mut problems);
    problems
}

fn check_binding(binding: &Binding, source: Option<&Exchange>) -> Vec<String> {
    let mut problems = Vec::new();
    check_short_string("the exchange name", &binding.source, &mut problems);
    check_short_string("the destination name", binding.destination.name(), &mut problems);
    check_short_string("the routing key", &binding.routing_key, &mut problems);
    check_argument_names(&binding.arguments, &mut problems);
    if binding.source.is_empty() || binding.destination == Destination::Exchange(String::new()) {
        problems.push("the default exchange takes no bindings: it routes to each queue by its name".into());
    } else if binding.destination.name().is_empty() {
        problems.push("the queue name is empty".into());
    }
    let Some(mode) = binding.arguments.get(MATCH) else { return problems };
    match source.map(|exchange| &exchange.kind) {
        Some(kind @ (ExchangeKind::Direct | ExchangeKind::Topic | ExchangeKind::Fanout)) => {
            problems.push(format!("a {kind} exchange ignores headers; only a headers exchange matches them"));
        }
        Some(ExchangeKind::Headers) if !matches!(mode.as_str(), Some("all" | "any" | "all-with-x" | "any-with-x")) => {
            problems.push(format!("{MATCH} must be one of all, any, all-with-x, any-with-x, not {}", mode.to_json()));
        }
        _ => {}
    }
    problems
}

fn check_name(name: &str, if_empty: &str, problems: &mut Vec<String>) {
    check_short_string("the name", name, problems);
    if name.is_empty() {
        problems.push(if_empty.into());
    }
    if name.starts_with(RESERVED_PREFIX) {
        problems.push(format!("names that start with {RESERVED_PREFIX:?} are reserved for the broker"));
    }
    if name.contains(['\r', '\n']) {
        problems.push("the name has a line break, which the broker would drop".into());
    }
}

fn check_short_string(what: &str, text: &str, problems: &mut Vec<String>) {
    problems.extend(amqp_transport::name_flaw(text).map(|flaw| format!("{what} {flaw}")));
}

fn check_argument_names(arguments: &Table, problems: &mut Vec<String>) {
    for (name, value) in arguments {
        check_short_string("the name of an argument", name, problems);
        if let Value::Table(nested) = value {
            check_argument_names(nested, problems);
        }
    }
}
