//! A fresh virtual host for one test on RabbitMQ, and the users that are made for it. Every call blocks.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::management::{Management, Rejected, escape};
use crate::BoxError;

/// Removed when this is dropped, at the latest.
pub(in crate::test) struct Vhost {
    pub(in crate::test) name: String,
    management: Management,
    /// `None` once all is removed. It stays locked during an import, so that a removal comes after it.
    users: Mutex<Option<BTreeSet<String>>>,
}

impl Vhost {
    pub(super) fn create(management: Management, administrator: &str) -> Result<Self, BoxError> {
        let name = format!("amqp-rabbit-test-{}", uuid::Uuid::new_v4().simple());
        management.call("PUT", &format!("vhosts/{name}"), Some(&json!({})))?;
        let permissions = format!("permissions/{name}/{}", escape(administrator));
        let vhost = Self { name, management, users: Mutex::new(Some(BTreeSet::new())) };
        vhost.put(&permissions, &json!({ "configure": ".*", "write": ".*", "read": ".*" }))?;
        Ok(vhost)
    }

    pub(in crate::test) fn put(&self, path: &str, body: &Value) -> Result<(), BoxError> {
        self.management.call("PUT", path, Some(body)).map(drop)
    }

    /// False if there was nothing to delete.
    pub(in crate::test) fn delete(&self, path: &str) -> Result<bool, BoxError> {
        self.management.delete(path)
    }

    /// The users in `definitions` are deleted with the virtual host.
    pub(in crate::test) fn import(&self, mut definitions: Value) -> Result<(), BoxError> {
        let mut made = self.users.lock();
        let made = made.as_mut().ok_or("the test has ended")?;
        if let Some(Value::Array(users)) = definitions.as_object_mut().and_then(|lists| lists.remove("users")) {
            made.extend(users.iter().filter_map(|user| user["name"].as_str()).map(str::to_owned));
            // They go alone, so that the reason for any other failure can be shown: it cannot quote a password.
            self.post(&json!({ "users": users })).map_err(without_reason)?;
        }
        self.post(&definitions)?;
        match definitions["vhosts"][0]["metadata"]["default_queue_type"].as_str() {
            Some(kind) => self.check_default_queue_type(kind),
            None => Ok(()),
        }
    }

    fn post(&self, definitions: &Value) -> Result<(), BoxError> {
        self.management.call("POST", "definitions", Some(definitions)).map(drop)
    }

    /// An older RabbitMQ takes the setting and ignores it.
    fn check_default_queue_type(&self, wanted: &str) -> Result<(), BoxError> {
        let settings = self.management.call("GET", &format!("vhosts/{}", self.name), None)?;
        let in_force = settings["default_queue_type"].as_str().unwrap_or("classic");
        if in_force == wanted || (in_force == "undefined" && wanted == "classic") {
            return Ok(());
        }
        Err(format!("this RabbitMQ has ignored the default queue type {wanted:?}, which needs 3.11 or later").into())
    }

    /// A second call does nothing.
    pub(super) fn remove(&self) {
        let Some(users) = self.users.lock().take() else { return };
        if let Err(error) = self.delete(&format!("vhosts/{}", self.name)) {
            eprintln!("the test's virtual host is left on the broker: {error}");
        }
        for user in users {
            if let Err(error) = self.delete(&format!("users/{}", escape(&user))) {
                eprintln!("the test's user {user:?} is left on the broker: {error}");
            }
        }
    }
}

fn without_reason(mut error: BoxError) -> BoxError {
    if let Some(rejected) = error.downcast_mut::<Rejected>() {
        rejected.reason = Some("RabbitMQ refused a user's password, hash or limits".into());
    }
    error
}

impl Drop for Vhost {
    fn drop(&mut self) {
        self.remove();
    }
}
