//! Virtual hosts, users, tokens and policies.

use std::net::IpAddr;
use std::time::Duration;

use crate::engine::clock::{NEVER, micros};
use crate::engine::{Engine, Level, Login, Password, VhostId};
use crate::wire::{Close, Result};
use crate::{Permissions, Policy, TopicPermissions};

impl Engine {
    pub(crate) fn vhost(&self, name: &str) -> Result<VhostId> {
        self.topology.vhosts.find(name)
    }

    pub(crate) fn add_vhost(&mut self, name: &str) -> VhostId {
        self.add_vhost_as(name, None)
    }

    /// Creates a virtual host, unless it exists. Its creator gets every right in it; with none, each unrestricted user does.
    pub(crate) fn add_vhost_as(&mut self, name: &str, creator: Option<Login>) -> VhostId {
        if let Ok(existing) = self.vhost(name) {
            return existing;
        }
        let vhost = self.topology.add_vhost(name, &mut self.cx);
        for (id, user) in self.accounts.all_mut() {
            if creator.map_or(user.is_unrestricted, |creator| creator.user == id) {
                user.grant_everything(vhost);
            }
        }
        vhost
    }

    pub(crate) fn delete_vhost(&mut self, vhost: VhostId) {
        let reason = format!("vhost '{}' is deleted", self.topology.vhosts[vhost].name);
        self.close_connections(|connection| connection.vhost == vhost, Close::forced(&reason));
        self.topology.remove_vhost(vhost, &mut self.cx);
        for (_, user) in self.accounts.all_mut() {
            user.clear_permissions(vhost);
        }
    }

    /// Creates an administrator with every right in every virtual host. Of a user who exists, it sets the password.
    pub(crate) fn add_unrestricted_user(&mut self, name: &str, password: Password) {
        let is_new = self.accounts.named(name).is_none();
        let user = self.accounts.ensure(name);
        user.password = password;
        if is_new {
            user.is_unrestricted = true;
            user.tags = vec!["administrator".into()];
            self.topology.vhosts.ids().into_iter().for_each(|vhost| user.grant_everything(vhost));
        }
    }

    pub(crate) fn delete_user(&mut self, name: &str) -> Result {
        let id = self.accounts.find(name)?;
        let reason = format!("user '{name}' is deleted");
        self.close_connections(|it| it.login.is_some_and(|login| login.user == id), Close::forced(&reason));
        self.accounts.remove(id);
        for vhost in self.topology.vhosts.ids() {
            self.topology.vhosts[vhost].topic_grants.clear(name, None);
        }
        Ok(())
    }

    pub(crate) fn log_in(&self, name: &str, secret: &[u8], from: IpAddr) -> Option<Login> {
        self.accounts.log_in(name, secret, from, self.cx.clock.now)
    }

    pub(crate) fn add_token(&mut self, user: &str, token: &str, lifetime: Duration) -> Result {
        let expires = self.cx.clock.after(micros(lifetime)).min(NEVER - 1);
        self.accounts.add_token(token, Login { user: self.accounts.find(user)?, expires });
        Ok(())
    }

    /// True if it replaced permissions.
    pub(crate) fn set_permissions(&mut self, vhost: VhostId, user: &str, permissions: Permissions) -> Result<bool> {
        self.accounts.named_mut(user)?.set_permissions(vhost, permissions)
    }

    /// True if the user had topic permissions in this virtual host already.
    pub(crate) fn set_topic_permissions(
        &mut self,
        vhost: VhostId,
        user: &str,
        topic: TopicPermissions,
    ) -> Result<bool> {
        self.accounts.find(user)?;
        let host = &mut self.topology.vhosts[vhost];
        host.topic_grants.set(user, &host.name, topic)
    }

    /// Clears those on one exchange, or on all. True if the user had any in this virtual host.
    pub(crate) fn clear_topic_permissions(
        &mut self,
        vhost: VhostId,
        user: &str,
        exchange: Option<&str>,
    ) -> Result<bool> {
        self.accounts.find(user)?;
        Ok(self.topology.vhosts[vhost].topic_grants.clear(user, exchange))
    }

    /// True if it replaced one of the same name.
    pub(crate) fn set_policy(&mut self, vhost: VhostId, level: Level, policy: Policy) -> Result<bool> {
        self.topology.set_policy(vhost, level, policy, &mut self.cx)
    }

    /// True if there was one.
    pub(crate) fn clear_policy(&mut self, vhost: VhostId, level: Level, name: &str) -> bool {
        self.topology.clear_policy(vhost, level, name, &mut self.cx)
    }
}
