use std::net::IpAddr;
use std::time::Duration;

use super::BrokerHandle;
use super::Effect::{Change, Read};
use crate::engine::Password;
use crate::{ControlError, Permissions, TopicPermissions, UserInfo, UserLimit};

/// Users and their rights. A change holds at once, also on open connections. One that names a user who is not there
/// fails with 404.
impl BrokerHandle {
    /// The names of all users.
    pub async fn users(&self) -> Vec<String> {
        self.call(Read, |engine| engine.accounts.all().map(|user| user.name.clone()).collect()).await
    }

    /// One user's tags, limits and permissions, if it exists.
    pub async fn user(&self, name: &str) -> Option<UserInfo> {
        let name = name.to_owned();
        self.call(Read, move |engine| engine.user_info(&name)).await
    }

    /// Whether a client at `from` could log in with this password or token.
    pub async fn check_login(&self, user: &str, password: &str, from: IpAddr) -> bool {
        let user = user.to_owned();
        let password = password.to_owned();
        self.call(Read, move |engine| engine.log_in(&user, password.as_bytes(), from).is_some()).await
    }

    /// Creates an administrator with every right in every virtual host, or changes the password of a user who exists.
    pub async fn add_user(&self, name: &str, password: &str) {
        let name = name.to_owned();
        let password = Password::new(password);
        self.call(Change, move |engine| engine.add_unrestricted_user(&name, password)).await;
    }

    /// Creates a user with no tags and no [permissions](Self::set_permissions), or changes the password of one who exists.
    pub async fn add_restricted_user(&self, name: &str, password: &str) {
        let name = name.to_owned();
        let password = Password::new(password);
        self.call(Change, move |engine| engine.accounts.ensure(&name).password = password).await;
    }

    /// Deletes a user, and closes its connections with code 320.
    pub async fn delete_user(&self, name: &str) -> Result<(), ControlError> {
        let name = name.to_owned();
        self.try_call(Change, move |engine| engine.delete_user(&name)).await
    }

    /// Sets a user's tags. `impersonator` may publish under any `user_id`; the others are for the HTTP API.
    pub async fn set_tags(&self, user: &str, tags: impl IntoIterator<Item: Into<String>>) -> Result<(), ControlError> {
        let user = user.to_owned();
        let tags = tags.into_iter().map(Into::into).collect();
        self.try_call(Change, move |engine| engine.accounts.named_mut(&user).map(|user| user.tags = tags)).await
    }

    /// Sets what a user may do in this virtual host. Its consumers go on, whatever it may read now.
    pub async fn set_permissions(&self, user: &str, permissions: Permissions) -> Result<(), ControlError> {
        let user = user.to_owned();
        self.try_in_vhost(Change, move |engine, vhost| engine.set_permissions(vhost, &user, permissions).map(drop))
            .await
    }

    /// Takes away all of a user's permissions in this virtual host, and so its right to connect to it.
    pub async fn clear_permissions(&self, user: &str) -> Result<(), ControlError> {
        let user = user.to_owned();
        self.try_in_vhost(Change, move |engine, vhost| {
            engine.accounts.named_mut(&user).map(|user| _ = user.clear_permissions(vhost))
        })
        .await
    }

    /// Sets which routing keys a user may use on one topic exchange.
    pub async fn set_topic_permissions(&self, user: &str, topic: TopicPermissions) -> Result<(), ControlError> {
        let user = user.to_owned();
        self.try_in_vhost(Change, move |engine, vhost| engine.set_topic_permissions(vhost, &user, topic).map(drop))
            .await
    }

    /// Lets a user use every routing key on a topic exchange again.
    pub async fn clear_topic_permissions(&self, user: &str, exchange: &str) -> Result<(), ControlError> {
        let user = user.to_owned();
        let exchange = exchange.to_owned();
        self.try_in_vhost(Change, move |engine, vhost| {
            engine.clear_topic_permissions(vhost, &user, Some(&exchange)).map(drop)
        })
        .await
    }

    /// Sets or clears a limit on a user's connections or channels. Those that are open stay.
    pub async fn set_user_limit(&self, user: &str, limit: UserLimit, most: Option<u32>) -> Result<(), ControlError> {
        let user = user.to_owned();
        self.try_call(Change, move |engine| {
            engine.accounts.named_mut(&user).map(|user| user.set_limit(limit, most.map(i64::from)))
        })
        .await
    }

    /// Lets `token` log in as `user` for `lifetime`, on the broker's clock. It stands in for an OAuth 2 token.
    ///
    /// A client gives it as its password, under any name. Once it has expired the connection stays open, and whatever
    /// needs a right is refused with 403, until the client sends another of the user's tokens by `update-secret`.
    pub async fn add_token(&self, user: &str, token: &str, lifetime: Duration) -> Result<(), ControlError> {
        let user = user.to_owned();
        let token = token.to_owned();
        self.try_call(Change, move |engine| engine.add_token(&user, &token, lifetime)).await
    }
}
