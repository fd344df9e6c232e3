//! Who makes a request, and what its tags and permissions let it see and do.

use axum::http::StatusCode;

use super::error::{ApiError, Result};
use crate::UserInfo;
use crate::engine::Login;

/// What a route asks of a user, beyond one of the four management tags.
#[derive(Clone, Copy)]
pub(super) enum Needs {
    Nothing,
    /// Permissions in the virtual host of the path, or the tag `administrator`.
    Vhost,
    /// The same, or the tag `monitoring`.
    SightOfVhost,
    /// The tag `policymaker` and permissions in the virtual host, or the tag `administrator`.
    Policymaker,
    Monitoring,
    Administrator,
}

#[derive(Clone)]
pub(super) struct Visitor {
    pub(super) login: Login,
    pub(super) user: UserInfo,
}

pub(super) fn not_authorised(reason: &str) -> ApiError {
    ApiError::new(StatusCode::UNAUTHORIZED, "not_authorised", reason)
}

impl Visitor {
    fn has_tag(&self, tag: &str) -> bool {
        self.user.tags.iter().any(|own| own == tag || own == "administrator")
    }

    pub(super) fn is_administrator(&self) -> bool {
        self.has_tag("administrator")
    }

    /// Whether it sees every virtual host, and other users' connections.
    pub(super) fn is_monitor(&self) -> bool {
        self.has_tag("monitoring")
    }

    pub(super) fn may_use_the_api(&self) -> bool {
        ["management", "policymaker", "monitoring"].into_iter().any(|tag| self.has_tag(tag))
    }

    /// Whether it sees the queues and exchanges of a virtual host.
    pub(super) fn may_enter(&self, vhost: &str) -> bool {
        self.is_administrator() || self.user.permissions.contains_key(vhost)
    }

    /// Whether it sees that a virtual host exists, and its totals.
    pub(super) fn may_see(&self, vhost: &str) -> bool {
        self.is_monitor() || self.may_enter(vhost)
    }

    pub(super) fn may_see_clients_of(&self, user: &str) -> bool {
        self.is_monitor() || self.user.name == user
    }

    /// `vhost` is the one in the path, if that names one that exists.
    pub(super) fn check(&self, needs: Needs, vhost: Option<&str>) -> Result<()> {
        let (is_allowed, reason) = match needs {
            Needs::Nothing => return Ok(()),
            Needs::Vhost => (vhost.is_none_or(|it| self.may_enter(it)), "User not authorised to access virtual host"),
            Needs::SightOfVhost => {
                (vhost.is_none_or(|it| self.may_see(it)), "User not authorised to access virtual host")
            }
            Needs::Policymaker => (
                self.has_tag("policymaker") && vhost.is_none_or(|it| self.may_enter(it)),
                "User not authorised to access object",
            ),
            Needs::Monitoring => (self.is_monitor(), "Not monitor user"),
            Needs::Administrator => (self.is_administrator(), "Not administrator user"),
        };
        if is_allowed { Ok(()) } else { Err(not_authorised(reason)) }
    }
}
