//! One user.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Password;
use super::rights::{Grant, Right};
use crate::engine::vhost::Vhosts;
use crate::engine::{VhostId, limits};
use crate::wire::Result;
use crate::{Permissions, UserInfo, UserLimit};

pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) password: Password,
    pub(crate) tags: Vec<String>,
    /// It gets every right in each virtual host that a control adds.
    pub(crate) is_unrestricted: bool,
    pub(crate) limits: BTreeMap<UserLimit, i64>,
    grants: HashMap<VhostId, Grant>,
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

    pub(crate) fn set_limit(&mut self, limit: UserLimit, value: Option<i64>) {
        limits::set(&mut self.limits, limit, value);
    }

    pub(crate) fn describe(&self, vhosts: &Vhosts) -> UserInfo {
        let name_of = |id: &VhostId| vhosts[*id].name.to_string();
        let topics = vhosts.all().map(|vhost| (vhost.name.to_string(), vhost.topic_grants.of_user(&self.name)));
        UserInfo {
            name: self.name.clone(),
            tags: self.tags.clone(),
            limits: self.limits.clone(),
            permissions: self.grants.iter().map(|(id, grant)| (name_of(id), grant.permissions.clone())).collect(),
            topic_permissions: topics.filter(|(_, permissions)| !permissions.is_empty()).collect(),
        }
    }
}
