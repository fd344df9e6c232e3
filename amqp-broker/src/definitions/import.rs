//! Applies definitions to a broker.

use serde::Deserialize;
use serde_json::Value;

use super::entries::File;
use super::{DefinitionsError, is_built_in, review};
use crate::engine::{Engine, Level, Login, VhostId};
use crate::json::{
    self, Component, PolicySettings, SentPermissions, SentTopicPermissions, Settings, UserSettings, VhostSettings,
};
use crate::wire::{Failure, Result};
use crate::{Binding, ControlError, Destination, QueueKind, Table};

#[derive(Default)]
pub(crate) struct Definitions {
    rabbit_version: String,
    /// The export of a single virtual host has its settings here.
    metadata: Option<VhostSettings>,
    users: Vec<Named<UserSettings>>,
    vhosts: Vec<Named<VhostSettings>>,
    permissions: Vec<OfUser<SentPermissions>>,
    topic_permissions: Vec<OfUser<SentTopicPermissions>>,
    policies: Vec<Named<PolicySettings>>,
    parameters: Vec<Named<Parameter>>,
    global_parameters: Vec<GlobalParameter>,
    exchanges: Vec<Named<Settings>>,
    queues: Vec<Named<Settings>>,
    bindings: Vec<Route>,
    /// Every entry goes to one virtual host, whichever it names.
    is_confined: bool,
    /// From reading the file.
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Named<T> {
    name: String,
    vhost: Option<String>,
    #[serde(flatten)]
    settings: T,
}

#[derive(Deserialize)]
struct OfUser<T> {
    user: String,
    vhost: Option<String>,
    #[serde(flatten)]
    rights: T,
}

/// RabbitMQ exports operator policies and the limits of virtual hosts as these, beside shovels and federation.
#[derive(Deserialize)]
struct Parameter {
    component: String,
    value: Value,
}

#[derive(Deserialize)]
struct GlobalParameter {
    name: String,
    value: Value,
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
    pub(crate) fn parse(json: &[u8]) -> Result<Self, DefinitionsError> {
        Self::read(json::parse(json).map_err(|error| DefinitionsError::Invalid(error.to_string()))?)
    }

    pub(crate) fn read(json: Value) -> Result<Self, DefinitionsError> {
        let mut file = File::new(json)?;
        Ok(Self {
            rabbit_version: file.field("rabbit_version")?.unwrap_or_default(),
            metadata: file.field("metadata")?,
            users: file.list("users", review::user)?,
            vhosts: file.list("vhosts", review::vhost)?,
            permissions: file.list("permissions", review::nothing)?,
            topic_permissions: file.list("topic_permissions", review::nothing)?,
            policies: file.list("policies", review::policy)?,
            parameters: file.list("parameters", review::parameter)?,
            global_parameters: file.list("global_parameters", review::nothing)?,
            exchanges: file.list("exchanges", review::exchange)?,
            queues: file.list("queues", review::queue)?,
            bindings: file.list("bindings", review::binding)?,
            is_confined: false,
            warnings: file.warnings,
        })
    }

    /// Only what belongs to a virtual host, and all of it for the one that it is applied to. As on RabbitMQ, the
    /// settings of that virtual host stay.
    #[cfg(feature = "console")]
    pub(crate) fn confined(self) -> Self {
        let Self { policies, parameters, exchanges, queues, bindings, warnings, .. } = self;
        Self { policies, parameters, exchanges, queues, bindings, warnings, is_confined: true, ..Self::default() }
    }

    /// An entry that names no virtual host goes to `vhost`. Gives the warnings.
    pub(crate) fn apply(
        self,
        engine: &mut Engine,
        vhost: &str,
        by: Option<Login>,
    ) -> Result<Vec<String>, DefinitionsError> {
        let mut import = Import { engine, vhost, is_confined: self.is_confined, warnings: self.warnings };
        // Before 3.6 there was only MD5, and files did not say so.
        let is_md5 = (0..6).any(|minor| self.rabbit_version.starts_with(&format!("3.{minor}.")));
        for Named { name, mut settings, .. } in self.users {
            if is_md5 {
                settings.hashing_algorithm.get_or_insert_with(|| "rabbit_password_hashing_md5".into());
            }
            settings.apply(&name, import.engine).map_err(refused(format!("user {name:?}")))?;
        }
        for Named { name, settings, .. } in self.vhosts {
            import.vhost(&name, settings, by)?;
        }
        if let Some(settings) = self.metadata {
            import.vhost(vhost, settings, by)?;
        }
        for OfUser { user, vhost, rights } in self.permissions {
            import.entry(format!("the permissions of user {user:?}"), vhost, |import, vhost| {
                import.engine.set_permissions(vhost, &user, rights.0).map(drop)
            })?;
        }
        for OfUser { user, vhost, rights } in self.topic_permissions {
            import.entry(format!("the topic permissions of user {user:?}"), vhost, |import, vhost| {
                import.engine.set_topic_permissions(vhost, &user, rights.0).map(drop)
            })?;
        }
        for GlobalParameter { name, value } in self.global_parameters {
            let entry = format!("global parameter {name:?}");
            json::set_global_parameter(import.engine, &name, Some(value)).map_err(refused(entry))?;
        }
        for Named { name, vhost, settings } in self.policies {
            import.entry(format!("policy {name:?}"), vhost, |it, vhost| {
                it.policy(vhost, Level::Regular, &name, settings)
            })?;
        }
        for Named { name, vhost, settings } in self.exchanges {
            import.entry(format!("exchange {name:?}"), vhost, |it, vhost| it.exchange(vhost, &name, settings))?;
        }
        for Named { name, vhost, settings } in self.queues {
            import.entry(format!("queue {name:?}"), vhost, |it, vhost| it.queue(vhost, &name, settings))?;
        }
        for mut route in self.bindings {
            let entry = format!("the binding from {:?} to {:?}", route.source, route.destination);
            import.entry(entry, route.vhost.take(), |it, vhost| it.binding(vhost, route))?;
        }
        // These come last, because a virtual host may have had more queues than its limit allows now.
        for Named { name, vhost, settings } in self.parameters {
            let entry = format!("{} {name:?}", settings.component);
            import.entry(entry, vhost, |it, vhost| it.parameter(vhost, &name, settings))?;
        }
        Ok(import.warnings)
    }
}

fn refused(entry: String) -> impl FnOnce(Failure) -> DefinitionsError {
    |failure| DefinitionsError::Refused { entry, reason: ControlError::refused(failure) }
}

fn is_server_named(queue: &str) -> bool {
    queue.is_empty() || queue.starts_with("amq.")
}

struct Import<'a> {
    engine: &'a mut Engine,
    vhost: &'a str,
    is_confined: bool,
    warnings: Vec<String>,
}

impl Import<'_> {
    fn entry(
        &mut self,
        entry: String,
        vhost: Option<String>,
        load: impl FnOnce(&mut Self, VhostId) -> Result,
    ) -> Result<(), DefinitionsError> {
        let named = vhost.as_deref().filter(|_| !self.is_confined);
        self.engine.vhost(named.unwrap_or(self.vhost)).and_then(|vhost| load(self, vhost)).map_err(refused(entry))
    }

    fn vhost(&mut self, name: &str, settings: VhostSettings, by: Option<Login>) -> Result<(), DefinitionsError> {
        let id = settings.apply(name, by, self.engine).map_err(refused(format!("virtual host {name:?}")))?;
        // RabbitMQ exports "classic" also where nobody chose it, so that must not undo a profile.
        let of_profile = self.engine.cx.config.default_queue_type;
        let default = &mut self.engine.topology.vhosts[id].default_queue_type;
        if *default == QueueKind::Classic && of_profile != QueueKind::Classic {
            *default = of_profile;
            self.warnings.push(format!(
                "virtual host {name:?} keeps the profile's default queue type {:?}, though the file says \"classic\"",
                of_profile.as_str()
            ));
        }
        Ok(())
    }

    fn policy(&mut self, vhost: VhostId, level: Level, name: &str, mut settings: PolicySettings) -> Result {
        let is_mirroring = |key: &str| key.starts_with("ha-");
        if settings.definition.iter().any(|(key, _)| is_mirroring(key)) {
            self.warnings.push(format!("the ha- keys of policy {name:?} are left out: RabbitMQ 4 refuses them"));
            let others = settings.definition.iter().filter(|(key, _)| !is_mirroring(key));
            settings.definition = others.map(|(key, value)| (key, value.clone())).collect();
            if settings.definition.is_empty() {
                return Ok(());
            }
        }
        self.engine.set_policy(vhost, level, settings.named(name)?).map(drop)
    }

    fn parameter(&mut self, vhost: VhostId, name: &str, Parameter { component, value }: Parameter) -> Result {
        match Component::named(&component) {
            Some(Component::Policies(level)) => self.policy(vhost, level, name, json::read_policy(value)?)?,
            Some(Component::Limits) => self.engine.topology.vhosts[vhost].limits = json::read_limits(value)?,
            None => self.warnings.push(format!("{component} {name:?} is left out: this broker talks to no other")),
        }
        Ok(())
    }

    fn exchange(&mut self, vhost: VhostId, name: &str, settings: Settings) -> Result {
        let mut scope = self.engine.scope(vhost, None);
        if is_built_in(name) || scope.check_exchange_exists(name).is_ok() {
            return Ok(());
        }
        scope.declare_exchange(settings.exchange(name)).map(drop)
    }

    fn queue(&mut self, vhost: VhostId, name: &str, mut settings: Settings) -> Result {
        if is_server_named(name) {
            self.warnings
                .push(format!("queue {name:?} and its bindings are left out: only a broker gives such a name"));
            return Ok(());
        }
        let mut scope = self.engine.scope(vhost, None);
        if scope.open_queue(name).is_ok() {
            return Ok(());
        }
        let stated = settings.kind.take();
        scope.declare_shared_queue(settings.queue(name))?;
        let id = scope.open_queue(name);
        let kind = id.map(|id| self.engine.topology.queues[id].common.kind.as_str());
        // An export repeats the type beside the arguments, which is worth no warning.
        if let (Some(stated), Ok(kind)) = (stated, kind)
            && stated != kind
        {
            self.warnings.push(format!(
                "queue {name:?} is a {kind} queue: its \"type\" is ignored, as on RabbitMQ. Set the argument \"x-queue-type\""
            ));
        }
        Ok(())
    }

    fn binding(&mut self, vhost: VhostId, route: Route) -> Result {
        let Route { source, destination, destination_type, routing_key, arguments, .. } = route;
        if source.starts_with("amq.rabbitmq.") && self.engine.scope(vhost, None).check_exchange_exists(&source).is_err()
        {
            self.warnings.push(format!("the binding from {source:?} is left out: this broker has no such exchange"));
            return Ok(());
        }
        let destination = match destination_type {
            DestinationType::Queue if is_server_named(&destination) => return Ok(()),
            DestinationType::Queue => Destination::Queue(destination),
            DestinationType::Exchange => Destination::Exchange(destination),
        };
        if source.is_empty() || matches!(&destination, Destination::Exchange(name) if name.is_empty()) {
            return self.default_exchange_binding(vhost, &destination, &routing_key);
        }
        self.engine.scope(vhost, None).bind(Binding { source, destination, routing_key, arguments })
    }

    /// RabbitMQ takes these from a file, though from no client. The default exchange goes on routing by name alone.
    fn default_exchange_binding(&mut self, vhost: VhostId, destination: &Destination, key: &str) -> Result {
        let host = &self.engine.topology.vhosts[vhost];
        let name = match destination {
            Destination::Queue(name) => host.find_queue(name).map(|_| name)?,
            Destination::Exchange(name) => host.find_exchange(name.as_bytes()).map(|_| name)?,
        };
        let is_implied = matches!(destination, Destination::Queue(_)) && name == key;
        if !is_implied {
            self.warnings.push(format!(
                "the binding to {name:?} with key {key:?} is left out: the default exchange has no bindings"
            ));
        }
        Ok(())
    }
}
