//! Applies definitions to a broker.

use serde::Deserialize;
use serde_json::Value;

use super::DefinitionsError;
use super::export::is_built_in;
use super::users::User;
use crate::console::json::{self, Settings};
use crate::{Binding, BrokerHandle, ControlError, Destination, Table};

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with lists such as \"queues\"")]
pub(in crate::console) struct Definitions {
    users: Vec<User>,
    vhosts: Vec<Vhost>,
    exchanges: Vec<Named>,
    queues: Vec<Named>,
    bindings: Vec<Route>,
    permissions: Vec<Value>,
    topic_permissions: Vec<Value>,
    policies: Vec<Value>,
    parameters: Vec<Value>,
}

#[derive(Deserialize)]
struct Vhost {
    name: String,
    default_queue_type: Option<String>,
    #[serde(default)]
    metadata: Value,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    vhost: Option<String>,
    #[serde(flatten)]
    settings: Settings,
}

#[derive(Deserialize)]
struct Route {
    vhost: Option<String>,
    source: String,
    destination: String,
    destination_type: DestinationType,
    #[serde(default)]
    routing_key: String,
    #[serde(default, deserialize_with = "json::read_table")]
    arguments: Table,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum DestinationType {
    Queue,
    Exchange,
}

impl Definitions {
    /// Only the topology, and all of it for the virtual host that it is applied to.
    pub(in crate::console) fn confined(mut self) -> Self {
        self.exchanges.iter_mut().chain(&mut self.queues).for_each(|entry| entry.vhost = None);
        self.bindings.iter_mut().for_each(|entry| entry.vhost = None);
        Self { users: Vec::new(), vhosts: Vec::new(), ..self }
    }

    /// Gives a line for each thing that it leaves out.
    pub(in crate::console) async fn apply(self, broker: &BrokerHandle) -> Result<Vec<String>, DefinitionsError> {
        let mut skipped = self.unsupported();
        let within = |vhost: &Option<String>| vhost.as_ref().map_or_else(|| broker.clone(), |name| broker.vhost(name));
        let refused = |entry: String| move |reason: ControlError| DefinitionsError::Refused { entry, reason };
        for user in self.users {
            skipped.extend(user.add_to(broker).await.err());
        }
        for vhost in self.vhosts {
            broker.add_vhost(&vhost.name).await;
        }
        for Named { name, vhost, settings } in self.exchanges {
            let host = within(&vhost);
            if !is_built_in(&name) && !host.has_exchange(&name).await {
                host.declare_exchange(settings.exchange(&name)).await.map_err(refused(format!("exchange {name:?}")))?;
            }
        }
        let is_server_named = |name: &str| name.is_empty() || name.starts_with("amq.");
        for Named { name, vhost, mut settings } in self.queues {
            let host = within(&vhost);
            if let Some(kind) = settings.kind.take().filter(|_| settings.arguments.get("x-queue-type").is_none()) {
                settings.arguments = settings.arguments.with("x-queue-type", kind);
            }
            if is_server_named(&name) {
                skipped.push(format!("queue {name:?} and its bindings are left out: only a broker gives such a name"));
            } else if host.queue(&name).await.is_none() {
                host.declare_queue(settings.queue(&name)).await.map_err(refused(format!("queue {name:?}")))?;
            }
        }
        for Route { vhost, source, destination, destination_type, routing_key, arguments } in self.bindings {
            let entry = format!("the binding from {source:?} to {destination:?}");
            let destination = match destination_type {
                DestinationType::Queue if is_server_named(&destination) => continue,
                DestinationType::Queue => Destination::Queue(destination),
                DestinationType::Exchange => Destination::Exchange(destination),
            };
            within(&vhost)
                .bind(Binding { source, destination, routing_key, arguments })
                .await
                .map_err(refused(entry))?;
        }
        Ok(skipped)
    }

    fn unsupported(&self) -> Vec<String> {
        let policies =
            self.policies.iter().map(|policy| format!("policy {} is not applied: only arguments are", policy["name"]));
        let parameters = self
            .parameters
            .iter()
            .map(|entry| format!("{} parameter {} is not applied", entry["component"], entry["name"]));
        let is_limit = |entry: &&Value| ["configure", "write", "read"].iter().any(|right| entry[right] != ".*");
        let limits = self.permissions.iter().filter(is_limit).chain(&self.topic_permissions);
        let permissions = limits
            .map(|entry| format!("the permissions of user {} are not applied: every user may do all", entry["user"]));
        let queue_types = self.vhosts.iter().filter_map(|vhost| {
            let kind = vhost.default_queue_type.as_deref().or(vhost.metadata["default_queue_type"].as_str())?;
            let differs = !matches!(kind, "classic" | "undefined");
            differs.then(|| {
                format!("the default queue type of virtual host {:?} is not applied: it stays classic", vhost.name)
            })
        });
        policies.chain(parameters).chain(permissions).chain(queue_types).collect()
    }
}
