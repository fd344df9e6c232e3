use super::BrokerHandle;
use super::Effect::{Change, Read};
use crate::engine::Level;
use crate::{ControlError, Policy, QueueKind, VhostInfo, VhostLimit};

/// Virtual hosts, with their policies and limits. A policy takes effect at once, also on queues that hold messages.
impl BrokerHandle {
    /// The names of all virtual hosts.
    pub async fn vhosts(&self) -> Vec<String> {
        self.call(Read, |engine| engine.topology.vhosts.all().map(|vhost| vhost.name.to_string()).collect()).await
    }

    /// The settings of this virtual host.
    pub async fn vhost_info(&self) -> VhostInfo {
        self.in_vhost(Read, |engine, vhost| engine.topology.vhosts[vhost].describe()).await
    }

    /// Creates a virtual host, unless it exists. `guest` and each user from [`add_user`](Self::add_user) get every right in it.
    pub async fn add_vhost(&self, name: &str) {
        let name = name.to_owned();
        self.call(Change, move |engine| _ = engine.add_vhost(&name)).await;
    }

    /// Deletes a virtual host with all that is in it, and closes its connections with code 320.
    pub async fn delete_vhost(&self, name: &str) -> Result<(), ControlError> {
        let name = name.to_owned();
        self.try_call(Change, move |engine| engine.vhost(&name).map(|vhost| engine.delete_vhost(vhost))).await
    }

    /// Sets the type of a durable, shared queue that is declared with none. Queues that exist keep theirs.
    pub async fn set_default_queue_type(&self, kind: QueueKind) {
        self.in_vhost(Change, move |engine, vhost| engine.topology.vhosts[vhost].default_queue_type = kind).await;
    }

    /// Sets or clears a limit on connections or queues. Those that exist stay.
    pub async fn set_vhost_limit(&self, limit: VhostLimit, most: Option<u32>) {
        let most = most.map(i64::from);
        self.in_vhost(Change, move |engine, vhost| engine.topology.vhosts[vhost].set_limit(limit, most)).await;
    }

    /// The policies.
    pub async fn policies(&self) -> Vec<Policy> {
        self.in_vhost(Read, |engine, vhost| engine.topology.vhosts[vhost].policies.list(Level::Regular)).await
    }

    /// The operator policies.
    pub async fn operator_policies(&self) -> Vec<Policy> {
        self.in_vhost(Read, |engine, vhost| engine.topology.vhosts[vhost].policies.list(Level::Operator)).await
    }

    /// Adds a policy, or replaces the one of its name.
    pub async fn set_policy(&self, policy: Policy) -> Result<(), ControlError> {
        self.try_in_vhost(Change, |engine, vhost| engine.set_policy(vhost, Level::Regular, policy).map(drop)).await
    }

    /// Adds an operator policy, or replaces the one of its name.
    pub async fn set_operator_policy(&self, policy: Policy) -> Result<(), ControlError> {
        self.try_in_vhost(Change, |engine, vhost| engine.set_policy(vhost, Level::Operator, policy).map(drop)).await
    }

    /// Removes a policy. False if there is none of this name.
    pub async fn clear_policy(&self, name: &str) -> bool {
        let name = name.to_owned();
        self.in_vhost(Change, move |engine, vhost| engine.clear_policy(vhost, Level::Regular, &name)).await
    }

    /// Removes an operator policy. False if there is none of this name.
    pub async fn clear_operator_policy(&self, name: &str) -> bool {
        let name = name.to_owned();
        self.in_vhost(Change, move |engine, vhost| engine.clear_policy(vhost, Level::Operator, &name)).await
    }
}
