//! Virtual hosts and their policies.

use serde::Deserialize;

use super::access::read_tags;
use crate::engine::{Engine, Login, VhostId};
use crate::wire::properties::check_short;
use crate::wire::{Failure, Result};
use crate::{ApplyTo, Policy, QueueKind, Table};

/// A virtual host as it is sent.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct VhostSettings {
    description: Option<String>,
    #[serde(deserialize_with = "read_tags")]
    tags: Option<Vec<String>>,
    #[serde(alias = "defaultqueuetype")]
    default_queue_type: Option<String>,
    protected_from_deletion: Option<bool>,
    /// An export has the same settings once more in here, or only in here.
    metadata: Option<Box<VhostSettings>>,
}

impl VhostSettings {
    /// Creates or updates the virtual host. As on RabbitMQ, a setting that is left out goes back to its default, except
    /// for the protection. `creator` gets every right in a new one; with none, each unrestricted user does.
    pub(crate) fn apply(self, name: &str, creator: Option<Login>, engine: &mut Engine) -> Result<VhostId> {
        check_short("the name of a virtual host", name)?;
        let metadata = self.metadata.unwrap_or_default();
        let is_set = |kind: &String| !matches!(kind.as_str(), "" | "undefined");
        let kind = self.default_queue_type.filter(is_set).or(metadata.default_queue_type.filter(is_set));
        let kind = kind.map(|name| {
            QueueKind::named(&name).ok_or_else(|| Failure::precondition(format!("unknown default queue type {name:?}")))
        });
        let kind = kind.transpose()?;

        let id = engine.add_vhost_as(name, creator);
        let vhost = &mut engine.topology.vhosts[id];
        vhost.description = self.description.or(metadata.description).unwrap_or_default();
        vhost.tags = self.tags.or(metadata.tags).unwrap_or_default();
        vhost.default_queue_type = kind.unwrap_or(engine.cx.config.default_queue_type);
        vhost.is_protected =
            metadata.protected_from_deletion.or(self.protected_from_deletion).unwrap_or(vhost.is_protected);
        Ok(id)
    }
}

/// A policy as it is sent.
#[derive(Deserialize)]
pub(crate) struct PolicySettings {
    pattern: String,
    #[serde(deserialize_with = "super::read_table")]
    pub(crate) definition: Table,
    #[serde(default)]
    priority: f64,
    #[serde(rename = "apply-to", default = "apply_to_all")]
    apply_to: String,
}

fn apply_to_all() -> String {
    ApplyTo::All.as_str().into()
}

impl PolicySettings {
    pub(crate) fn named(self, name: &str) -> Result<Policy> {
        use ApplyTo::{All, ClassicQueues, Exchanges, Queues, QuorumQueues, Streams};
        let wanted = self.apply_to;
        let known = [All, Exchanges, Queues, ClassicQueues, QuorumQueues, Streams];
        let apply_to = known.into_iter().find(|apply_to| apply_to.as_str() == wanted).ok_or_else(|| {
            Failure::precondition(format!(
                "Validation failed\n\napply-to '{wanted}' unrecognised; should be one of: 'queues', 'classic_queues',  \
                 'quorum_queues', 'streams', 'exchanges', or 'all'\n"
            ))
        })?;
        let priority = self.priority;
        Ok(Policy { name: name.into(), pattern: self.pattern, apply_to, priority, definition: self.definition })
    }
}
