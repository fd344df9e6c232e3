use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Binding, Destination, Exchange, Queue, Topology};

impl Topology {
    /// The topology as RabbitMQ's definitions, for `rabbitmqctl import_definitions` or the management API.
    ///
    /// Exclusive queues and their bindings are left out, since only a connection can own them. A delayed exchange has
    /// the plugin's type, so importing one needs the plugin.
    ///
    /// ```
    /// use amqp_core::{QueueBuilder, Topology};
    ///
    /// let definitions = Topology::new().with(QueueBuilder::durable("audit").quorum()).to_definitions("/");
    /// assert_eq!(definitions["queues"][0]["arguments"]["x-queue-type"], "quorum");
    /// ```
    pub fn to_definitions(&self, vhost: &str) -> Value {
        let (exclusive, shared): (Vec<_>, Vec<_>) = self.queues().partition(|queue| queue.exclusive);
        let left_out: BTreeSet<_> = exclusive.into_iter().map(Destination::from).collect();
        let bindings = self.bindings().filter(|binding| !left_out.contains(&binding.destination));
        json!({
            "vhosts": [{ "name": vhost }],
            "exchanges": self.exchanges().map(|each| exchange(each, vhost)).collect::<Value>(),
            "queues": shared.into_iter().map(|each| queue(each, vhost)).collect::<Value>(),
            "bindings": bindings.map(|each| binding(each, vhost)).collect::<Value>(),
        })
    }
}

fn exchange(exchange: &Exchange, vhost: &str) -> Value {
    let exchange = if exchange.delayed { &exchange.for_plugin() } else { exchange };
    json!({
        "vhost": vhost,
        "name": exchange.name,
        "type": exchange.kind.as_str(),
        "durable": exchange.durable,
        "auto_delete": exchange.auto_delete,
        "internal": exchange.internal,
        "arguments": exchange.arguments.to_json(),
    })
}

fn queue(queue: &Queue, vhost: &str) -> Value {
    json!({
        "vhost": vhost,
        "name": queue.name,
        "durable": queue.durable,
        "auto_delete": queue.auto_delete,
        "arguments": queue.arguments.to_json(),
    })
}

fn binding(binding: &Binding, vhost: &str) -> Value {
    json!({
        "vhost": vhost,
        "source": binding.source,
        "destination": binding.destination.name(),
        "destination_type": if matches!(binding.destination, Destination::Queue(_)) { "queue" } else { "exchange" },
        "routing_key": binding.routing_key,
        "arguments": binding.arguments.to_json(),
    })
}
