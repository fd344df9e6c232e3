//! A user with only the rights that the test gives it.

use serde_json::{Value, json};
use url::{Position, Url};

use super::{
    Permissions, Rabbit, TestApp, TopicPermissions, UserLimit, accounts::Account, apps::set_login, environment::escape,
};
use crate::{BoxError, Credentials, RabbitApp, RabbitConfig, StartError};

/// A user of one test, from [`Rabbit::user`] or [`Imported::user`](super::Imported::user). Cheap to clone.
///
/// A method that changes it panics if the broker refuses the change. If one is cancelled, the change may still happen.
#[derive(Clone, Debug)]
pub struct TestUser {
    pub(super) rabbit: Rabbit,
    /// The name that the test or its file gave.
    pub(super) given_name: String,
    pub(super) account: Account,
}

impl Rabbit {
    /// Makes a user with these permissions in the test's virtual host, for as long as the test runs. If the test has a
    /// user of this name already, that one gets the permissions.
    ///
    /// # Panics
    /// If a pattern is no regular expression, or the test runs on a RabbitMQ with no management API.
    #[track_caller]
    pub fn user(&self, name: &str, permissions: Permissions) -> impl Future<Output = TestUser> + Send {
        self.or_panic(format!("to make user {name:?}"), async move {
            let accounts = &self.shared.accounts;
            let user = TestUser { rabbit: self.clone(), given_name: name.to_owned(), account: accounts.add(name) };
            if user.account.stand_in.is_none() {
                let entry = json!({ "name": user.name(), "password": accounts.password, "tags": [] });
                self.operator()?.import(json!({ "users": [entry] })).await?;
            }
            user.grant("permissions", permissions_entry(permissions)).await?;
            Ok(user)
        })
    }
}

impl TestUser {
    /// The name that it logs in with, as a message's `user_id` needs it. It may have a suffix, which keeps tests apart.
    pub fn name(&self) -> &str {
        self.account.login_name()
    }

    /// The password that goes with [`name`](Self::name). It is made up for this test.
    pub fn password(&self) -> &str {
        &self.rabbit.shared.accounts.password
    }

    /// [`Rabbit::config`], with this user's login.
    pub fn config(&self) -> RabbitConfig {
        self.with_login(self.rabbit.config())
    }

    /// [`Rabbit::url`], with this user's login.
    pub fn url(&self) -> String {
        let url = Url::parse(&self.rabbit.url()).expect("the environment's URL has been checked");
        format!("{}://{}:{}@{}", url.scheme(), escape(self.name()), self.password(), &url[Position::BeforeHost..])
    }

    /// An empty app that logs in as this user.
    pub fn app(&self) -> RabbitApp {
        RabbitApp::new(self.config())
    }

    /// [Starts](Rabbit::start) `app` as this user, whatever login it has.
    pub async fn start(&self, app: RabbitApp) -> Result<TestApp, StartError> {
        self.rabbit.start(app.configure(|config| self.with_login(config))).await
    }

    /// Replaces its permissions. Its consumers go on, and on RabbitMQ an open channel may keep a right that it has used.
    #[track_caller]
    pub fn set_permissions(&self, permissions: Permissions) -> impl Future<Output = ()> + Send {
        let expected = format!("to set the permissions of user {:?}", self.given_name);
        self.rabbit.or_panic(expected, self.grant("permissions", permissions_entry(permissions)))
    }

    /// Sets the routing keys that it may use on one topic exchange. `{username}` stands for the name that the test gave.
    #[track_caller]
    pub fn set_topic_permissions(&self, topic: TopicPermissions) -> impl Future<Output = ()> + Send {
        let expected = format!("to set the topic permissions of user {:?}", self.given_name);
        let mut entry = json!({ "exchange": topic.exchange, "write": topic.write, "read": topic.read });
        expand_in_topic(&mut entry, "{username}", &self.given_name);
        self.rabbit.or_panic(expected, self.grant("topic_permissions", entry))
    }

    /// Sets or clears a limit on its connections or channels. Those that are open stay.
    #[track_caller]
    pub fn set_limit(&self, limit: UserLimit, most: Option<u32>) -> impl Future<Output = ()> + Send {
        self.rabbit.or_panic(format!("to set {} for user {:?}", limit.as_str(), self.given_name), async move {
            for name in self.account.names() {
                self.rabbit.operator()?.set_user_limit(name, limit, most).await?;
            }
            Ok(())
        })
    }

    fn with_login(&self, mut config: RabbitConfig) -> RabbitConfig {
        set_login(&mut config.connection, Credentials::new(self.name(), self.password()));
        config
    }

    async fn grant(&self, list: &str, entry: Value) -> Result<(), BoxError> {
        let entries = for_each_name(&self.account, &self.rabbit.vhost(), &entry);
        self.rabbit.operator()?.import(json!({ list: entries })).await
    }
}

fn permissions_entry(permissions: Permissions) -> Value {
    json!({ "configure": permissions.configure, "write": permissions.write, "read": permissions.read })
}

/// An entry of permissions or topic permissions, once for each name of the account.
pub(super) fn for_each_name(account: &Account, vhost: &str, entry: &Value) -> Vec<Value> {
    let for_name = |name: &String| {
        let mut entry = entry.clone();
        entry["user"] = name.as_str().into();
        entry["vhost"] = vhost.into();
        entry
    };
    account.names().map(for_name).collect()
}

/// The broker would put in the name that the kit made up, which no app has in its routing keys.
pub(super) fn expand_in_topic(entry: &mut Value, variable: &str, value: &str) {
    for right in ["write", "read"] {
        if let Some(Value::String(pattern)) = entry.get_mut(right) {
            *pattern = pattern.replace(variable, value);
        }
    }
}
