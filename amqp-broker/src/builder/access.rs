//! Users, rights, policies and limits for a broker that is about to start.

use std::time::Duration;

use super::BrokerBuilder;
use crate::engine::{Engine, Level, Password, VhostId};
use crate::setup::Stage;
use crate::{Permissions, Policy, QueueKind, TopicPermissions, UserLimit, VhostLimit, wire};

/// What operators set. The calls may come in any order. [`start`](Self::start) fails if one names a user or a virtual
/// host that is not there, or has a pattern or a key that RabbitMQ would refuse.
impl BrokerBuilder {
    /// Adds a virtual host beside `/`.
    pub fn vhost(self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.account(move |engine| _ = engine.add_vhost(&name))
    }

    /// Adds an administrator with every right in every virtual host. `guest` is one, and works only from loopback.
    pub fn user(self, name: impl Into<String>, password: impl Into<String>) -> Self {
        let name = name.into();
        let password = Password::new(&password.into());
        let with_password = self.password(name.clone(), password.clone());
        with_password.account(move |engine| engine.add_unrestricted_user(&name, password.clone()))
    }

    /// Adds a user with no tags, who can connect only where it is given [`permissions`](Self::permissions).
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
    /// use amqp_broker::{Broker, Permissions};
    ///
    /// let rights = Permissions::none().read("^orders$");
    /// let broker = Broker::builder().restricted_user("audit", "secret").permissions("/", "audit", rights).start().await?;
    /// assert_eq!(broker.user("audit").await.unwrap().permissions["/"].read, "^orders$");
    /// # Ok(()) }
    /// ```
    pub fn restricted_user(self, name: impl Into<String>, password: impl Into<String>) -> Self {
        let name = name.into();
        let password = Password::new(&password.into());
        self.password(name.clone(), password).account(move |engine| {
            // `guest` starts out with every right.
            _ = engine.delete_user(&name);
            engine.accounts.ensure(&name);
        })
    }

    /// Sets a user's tags, such as `management`, `policymaker`, `monitoring`, `administrator` and `impersonator`.
    pub fn tags(self, user: impl Into<String>, tags: impl IntoIterator<Item: Into<String>>) -> Self {
        let user = user.into();
        let tags: Vec<String> = tags.into_iter().map(Into::into).collect();
        self.setting("tags".into(), move |engine| engine.accounts.named_mut(&user).map(|it| it.tags = tags.clone()))
    }

    /// Sets what a user may do in a virtual host.
    pub fn permissions(self, vhost: impl Into<String>, user: impl Into<String>, permissions: Permissions) -> Self {
        let user = user.into();
        self.in_vhost(format!("the permissions of {user:?}"), vhost.into(), move |engine, vhost| {
            engine.set_permissions(vhost, &user, permissions.clone()).map(drop)
        })
    }

    /// Sets which routing keys a user may use on a topic exchange.
    pub fn topic_permissions(self, vhost: impl Into<String>, user: impl Into<String>, topic: TopicPermissions) -> Self {
        let user = user.into();
        self.in_vhost(format!("the topic permissions of {user:?}"), vhost.into(), move |engine, vhost| {
            engine.set_topic_permissions(vhost, &user, topic.clone()).map(drop)
        })
    }

    /// Adds a [token](crate::BrokerHandle::add_token) that lasts for `lifetime` from the start.
    pub fn token(self, user: impl Into<String>, token: impl Into<String>, lifetime: Duration) -> Self {
        let user = user.into();
        let token = token.into();
        self.setting("a token".into(), move |engine| engine.add_token(&user, &token, lifetime))
    }

    /// Limits a user's connections or channels.
    pub fn user_limit(self, user: impl Into<String>, limit: UserLimit, most: u32) -> Self {
        let user = user.into();
        self.setting(limit.as_str().into(), move |engine| {
            engine.accounts.named_mut(&user).map(|user| user.set_limit(limit, Some(most.into())))
        })
    }

    /// Limits a virtual host's connections or queues.
    pub fn vhost_limit(self, vhost: impl Into<String>, limit: VhostLimit, most: u32) -> Self {
        self.in_vhost(limit.as_str().into(), vhost.into(), move |engine, vhost| {
            engine.topology.vhosts[vhost].set_limit(limit, Some(most.into()));
            Ok(())
        })
    }

    /// Sets the type of a durable, shared queue that is declared with none.
    pub fn default_queue_type(self, vhost: impl Into<String>, kind: QueueKind) -> Self {
        self.in_vhost("the default queue type".into(), vhost.into(), move |engine, vhost| {
            engine.topology.vhosts[vhost].default_queue_type = kind;
            Ok(())
        })
    }

    /// Adds a policy.
    pub fn policy(self, vhost: impl Into<String>, policy: Policy) -> Self {
        self.policy_at(Level::Regular, vhost.into(), policy)
    }

    /// Adds an operator policy, which holds beside a queue's policy and can only tighten its limits.
    pub fn operator_policy(self, vhost: impl Into<String>, policy: Policy) -> Self {
        self.policy_at(Level::Operator, vhost.into(), policy)
    }

    /// Loads what RabbitMQ exported, as [`import_definitions`](crate::BrokerHandle::import_definitions) does. What it
    /// leaves out is in the broker's [`warnings`](crate::Broker::warnings). The other settings go on top of it: a user
    /// that both name has the builder's password, and the tags and permissions of the file.
    #[cfg(feature = "definitions")]
    pub fn definitions(self, json: impl Into<Vec<u8>>) -> Self {
        let json = json.into();
        self.load("definitions".into(), move || Ok(json.clone()))
    }

    /// The same as [`definitions`](Self::definitions), from a file that is read at the start.
    #[cfg(feature = "definitions")]
    pub fn definitions_file(self, path: impl Into<std::path::PathBuf>) -> Self {
        let path = path.into();
        self.load(path.display().to_string(), move || std::fs::read(&path))
    }

    #[cfg(feature = "definitions")]
    fn load(mut self, source: String, read: impl Fn() -> std::io::Result<Vec<u8>> + Send + Sync + 'static) -> Self {
        self.setup.add(Stage::Definitions, move |engine| {
            let named = |what: &dyn std::fmt::Display| format!("{source}: {what}");
            let json = read().map_err(|error| named(&error))?;
            let definitions = crate::definitions::Definitions::parse(&json).map_err(|error| named(&error))?;
            let warnings =
                definitions.apply(engine, crate::config::DEFAULT_VHOST, None).map_err(|error| named(&error))?;
            Ok(warnings.iter().map(|what| named(what)).collect())
        });
        self
    }

    fn policy_at(self, level: Level, vhost: String, policy: Policy) -> Self {
        self.in_vhost(format!("policy {:?}", policy.name), vhost, move |engine, vhost| {
            engine.set_policy(vhost, level, policy.clone()).map(drop)
        })
    }

    /// A setting, so that it holds over the hash in a definitions file.
    fn password(self, user: String, password: Password) -> Self {
        self.setting("a password".into(), move |engine| {
            engine.accounts.named_mut(&user).map(|user| user.password = password.clone())
        })
    }

    fn account(mut self, step: impl Fn(&mut Engine) + Send + Sync + 'static) -> Self {
        self.setup.add(Stage::Accounts, move |engine| {
            step(engine);
            Ok(Vec::new())
        });
        self
    }

    fn setting(mut self, what: String, step: impl Fn(&mut Engine) -> wire::Result + Send + Sync + 'static) -> Self {
        self.setup.add(Stage::Settings, move |engine| {
            step(engine).map_err(|failure| format!("cannot set {what}: {}", failure.reason().trim_end()))?;
            Ok(Vec::new())
        });
        self
    }

    fn in_vhost(
        self,
        what: String,
        vhost: String,
        step: impl Fn(&mut Engine, VhostId) -> wire::Result + Send + Sync + 'static,
    ) -> Self {
        self.setting(what, move |engine| step(engine, engine.vhost(&vhost)?))
    }
}
