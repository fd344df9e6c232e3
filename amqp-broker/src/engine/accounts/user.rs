//! One user.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Password;
use super::rights::{Grant, Right, TopicGrant};
use crate::engine::vhost::{Vhost, Vhosts};
use crate::engine::{VhostId, limits};
use crate::wire::Result;
use crate::{Permissions, TopicPermissions, UserInfo, UserLimit};

pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) password: Password,
    pub(crate) tags: Vec<String>,
    /// It gets every right in each virtual host that a control adds.
    pub(crate) is_unrestricted: bool,
    pub(crate) limits: BTreeMap<UserLimit, i64>,
    grants: HashMap<VhostId, Grant>,
    topic_grants: BTreeMap<VhostId, BTreeMap<String, TopicGrant>>,
}

impl User {
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            password: Password::default(),
            tags: Vec::new(),
            is_unrestricted: false,
            limits: BTreeMap::new(),
            grants: HashMap::default(),
            topic_grants: BTreeMap::new(),
        }
    }

    pub(crate) fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }

    pub(crate) fn may_enter(&self, vhost: VhostId) -> bool {
        self.grants.contains_key(&vhost)
    }

    #[inline]
    pub(crate) fn has_right(&self, vhost: VhostId, right: Right, name: &[u8]) -> bool {
        self.grants.get(&vhost).is_some_and(|grant| grant.allows(right, name))
    }

    #[inline]
    pub(crate) fn may_use_topic(&self, vhost: VhostId, right: Right, exchange: &str, key: &[u8]) -> bool {
        let grant = self.topic_grants.get(&vhost).and_then(|grants| grants.get(exchange));
        grant.is_none_or(|grant| grant.allows(right, key))
    }

    pub(crate) fn grant_everything(&mut self, vhost: VhostId) {
        self.grants.insert(vhost, Grant::everything());
    }

    /// True if it replaced permissions.
    pub(crate) fn set_permissions(&mut self, vhost: VhostId, permissions: Permissions) -> Result<bool> {
        Ok(self.grants.insert(vhost, Grant::new(permissions)?).is_some())
    }

    /// True if there were any.
    pub(crate) fn clear_permissions(&mut self, vhost: VhostId) -> bool {
        self.grants.remove(&vhost).is_some()
    }

    /// True if the user had topic permissions in this virtual host already.
    pub(crate) fn set_topic_permissions(&mut self, vhost: &Vhost, permissions: TopicPermissions) -> Result<bool> {
        let grant = TopicGrant::new(permissions, &self.name, &vhost.name)?;
        let grants = self.topic_grants.entry(vhost.id).or_default();
        let had_any = !grants.is_empty();
        grants.insert(grant.permissions.exchange.clone(), grant);
        Ok(had_any)
    }

    /// Clears those on one exchange, or on all. True if the user had any in this virtual host.
    pub(crate) fn clear_topic_permissions(&mut self, vhost: VhostId, exchange: Option<&str>) -> bool {
        let Some(grants) = self.topic_grants.get_mut(&vhost) else { return false };
        grants.retain(|name, _| exchange.is_some_and(|exchange| exchange != name));
        if grants.is_empty() {
            self.topic_grants.remove(&vhost);
        }
        true
    }

    pub(crate) fn set_limit(&mut self, limit: UserLimit, value: Option<i64>) {
        limits::set(&mut self.limits, limit, value);
    }

    pub(crate) fn describe(&self, vhosts: &Vhosts) -> UserInfo {
        let name_of = |id: &VhostId| vhosts[*id].name.to_string();
        let topics = |grants: &BTreeMap<_, TopicGrant>| grants.values().map(|it| it.permissions.clone()).collect();
        UserInfo {
            name: self.name.clone(),
            tags: self.tags.clone(),
            limits: self.limits.clone(),
            permissions: self.grants.iter().map(|(id, grant)| (name_of(id), grant.permissions.clone())).collect(),
            topic_permissions: self.topic_grants.iter().map(|(id, grants)| (name_of(id), topics(grants))).collect(),
        }
    }
}
