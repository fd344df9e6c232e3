//! Checks against the management API of the RabbitMQ in `AMQP_TEST_URL`, which listens on the AMQP port plus 10000.
//! They do nothing when that variable is unset.

use std::time::Duration;

use amqp_core::{BindingBuilder, ExchangeBuilder, Overflow, QueueBuilder, Topology, Value};
use serde_json::{Value as Json, json};
use url::Url;

/// A virtual host that is deleted on drop.
struct Vhost {
    api: String,
    name: String,
}

impl Vhost {
    fn new() -> Option<Self> {
        let Some(url) = std::env::var("AMQP_TEST_URL").ok().filter(|url| !url.is_empty()) else {
            eprintln!("skipped: AMQP_TEST_URL is not set");
            return None;
        };
        let url = Url::parse(&url).unwrap();
        let login = url.password().map_or("guest:guest".into(), |password| format!("{}:{password}", url.username()));
        let port = u32::from(url.port().unwrap_or(5672)) + 10_000;
        let api = format!("http://{login}@{}:{port}/api", url.host_str().unwrap());
        Some(Self { api, name: format!("topology-{:x}", fastrand::u64(..)) })
    }

    fn import(&self, topology: &Topology) -> Result<(), ureq::Error> {
        let request = ureq::post(format!("{}/definitions", self.api)).content_type("application/json");
        request.send(topology.to_definitions(&self.name).to_string()).map(drop)
    }

    fn export(&self) -> Json {
        let response = ureq::get(format!("{}/definitions/{}", self.api, self.name)).call().unwrap();
        serde_json::from_reader(response.into_body().into_reader()).unwrap()
    }
}

impl Drop for Vhost {
    fn drop(&mut self) {
        // A panic here would hide the failure of the test.
        let _ = ureq::delete(format!("{}/vhosts/{}", self.api, self.name)).call();
    }
}

/// Whether `found` has all that `wanted` has. RabbitMQ adds fields of its own, and leaves the virtual host out.
fn covers(found: &Json, wanted: &Json) -> bool {
    let Some(fields) = wanted.as_object() else { return found == wanted };
    fields.iter().all(|(name, value)| name == "vhost" || covers(&found[name], value))
}

#[test]
fn rabbitmq_imports_the_definitions() {
    let Some(vhost) = Vhost::new() else { return };
    let topology = Topology::new()
        .with(ExchangeBuilder::topic("订单").alternate("unrouted"))
        .with([ExchangeBuilder::fanout("unrouted").internal(), ExchangeBuilder::headers("by \"header\"")])
        .with(QueueBuilder::durable("placed").quorum().delivery_limit(5).with_dead_letter_queue())
        .with(QueueBuilder::durable("unpaid").ttl(Duration::from_secs(30 * 86_400)).max_priority(3))
        .with(QueueBuilder::durable("short").max_length(9).overflow(Overflow::RejectPublish).single_active_consumer())
        .with(QueueBuilder::durable("log").stream().max_length_bytes(5 << 30))
        .with(BindingBuilder::bind("placed").to("订单").with_keys(["order.*", "#.urgent"]))
        .with(BindingBuilder::bind("short").to("by \"header\"").where_any([("tenant", 7)]))
        .with(BindingBuilder::bind_exchange("by \"header\"").to("unrouted"));
    assert_eq!(topology.validate(), Ok(()));

    vhost.import(&topology).unwrap();

    let (wanted, found) = (topology.to_definitions(&vhost.name), vhost.export());
    for (section, count) in [("exchanges", 4), ("queues", 5), ("bindings", 5)] {
        let (wanted, found) = (wanted[section].as_array().unwrap(), found[section].as_array().unwrap());
        assert_eq!((wanted.len(), found.len()), (count, count), "{section}");
        for item in wanted {
            assert!(found.iter().any(|candidate| covers(candidate, item)), "{item} is not in {}", json!(found));
        }
    }
}

#[test]
fn rabbitmq_refuses_the_arguments_that_validate_refuses_and_no_others() {
    let Some(vhost) = Vhost::new() else { return };
    let cases: [(&str, &str, Value); 14] = [
        ("classic", "x-message-ttl", 315_360_000_000_i64.into()),
        ("classic", "x-message-ttl", 315_360_000_001_i64.into()),
        ("classic", "x-message-ttl", "5".into()),
        ("classic", "x-expires", 0.into()),
        ("classic", "x-max-length", 0.into()),
        ("classic", "x-max-length", (-1).into()),
        ("classic", "x-max-priority", 256.into()),
        ("classic", "x-overflow", "drop-tail".into()),
        ("classic", "x-dead-letter-routing-key", "key".into()),
        ("classic", "x-delivery-limit", 3.into()),
        ("quorum", "x-delivery-limit", 3.into()),
        ("quorum", "x-max-priority", 3.into()),
        ("stream", "x-message-ttl", 5.into()),
        ("stream", "x-max-length-bytes", 5.into()),
    ];
    for (index, (kind, name, value)) in cases.into_iter().enumerate() {
        let queue = QueueBuilder::durable(format!("q{index}")).with_argument("x-queue-type", kind);
        let topology = Topology::from(queue.with_argument(name, &value));
        let (ours, theirs) = (topology.validate(), vhost.import(&topology));
        assert_eq!(ours.is_ok(), theirs.is_ok(), "{kind} {name} = {value}: {ours:?}, but RabbitMQ says {theirs:?}");
    }
}
