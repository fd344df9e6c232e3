//! The topic permissions of one virtual host. It holds them, not their users, because they go with their exchange.

use std::collections::BTreeMap;

use super::rights::{Right, TopicGrant};
use crate::TopicPermissions;
use crate::wire::Result;

/// By the name of the exchange, which need not exist yet, and then by the name of the user.
#[derive(Default)]
pub(crate) struct TopicGrants(BTreeMap<String, BTreeMap<String, TopicGrant>>);

impl TopicGrants {
    /// A user with no topic permissions on an exchange may use every key.
    #[inline]
    pub(crate) fn allows(&self, user: &str, right: Right, exchange: &str, key: &[u8]) -> bool {
        let grant = self.0.get(exchange).and_then(|by_user| by_user.get(user));
        grant.is_none_or(|grant| grant.allows(right, key))
    }

    pub(crate) fn of_user(&self, user: &str) -> Vec<TopicPermissions> {
        let grants = self.0.values().filter_map(|by_user| by_user.get(user));
        grants.map(|grant| grant.permissions.clone()).collect()
    }

    fn has_any(&self, user: &str) -> bool {
        self.0.values().any(|by_user| by_user.contains_key(user))
    }

    /// True if the user had any already.
    pub(crate) fn set(&mut self, user: &str, vhost: &str, permissions: TopicPermissions) -> Result<bool> {
        let grant = TopicGrant::new(permissions, user, vhost)?;
        let had_any = self.has_any(user);
        self.0.entry(grant.permissions.exchange.clone()).or_default().insert(user.into(), grant);
        Ok(had_any)
    }

    /// Clears a user's on one exchange, or on all. True if the user had any.
    pub(crate) fn clear(&mut self, user: &str, exchange: Option<&str>) -> bool {
        let had_any = self.has_any(user);
        self.0.retain(|name, by_user| {
            if exchange.is_none_or(|exchange| exchange == name) {
                by_user.remove(user);
            }
            !by_user.is_empty()
        });
        had_any
    }

    pub(crate) fn clear_exchange(&mut self, exchange: &str) {
        self.0.remove(exchange);
    }
}
