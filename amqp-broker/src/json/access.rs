//! Users, permissions and limits.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::engine::{Engine, Hashing, Password};
use crate::wire::{Failure, Result};
use crate::{Permissions, TopicPermissions, UserLimit, VhostLimit};

pub(super) const HASHINGS: [(Hashing, &str); 3] = [
    (Hashing::Sha256, "rabbit_password_hashing_sha256"),
    (Hashing::Sha512, "rabbit_password_hashing_sha512"),
    (Hashing::Md5, "rabbit_password_hashing_md5"),
];

/// Reads `["a", "b"]` or `"a, b"`.
pub(super) fn read_tags<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<String>>, D::Error> {
    let tags: Vec<String> = match Value::deserialize(input)? {
        Value::Null => return Ok(None),
        Value::String(text) => text.split(',').map(String::from).collect(),
        list => Vec::deserialize(list).map_err(D::Error::custom)?,
    };
    Ok(Some(tags.iter().map(|tag| tag.trim().to_owned()).filter(|tag| !tag.is_empty()).collect()))
}

/// A user as it is sent. The secrets are `Value`s because a type error in the parser would quote them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct UserSettings {
    password: Value,
    password_hash: Value,
    pub(crate) hashing_algorithm: Option<String>,
    #[serde(deserialize_with = "read_tags")]
    pub(crate) tags: Option<Vec<String>>,
    #[serde(deserialize_with = "super::read_table")]
    limits: crate::Table,
}

impl UserSettings {
    /// Creates the user, or replaces its password and tags. With no password, it can log in only with a token.
    pub(crate) fn apply(self, name: &str, engine: &mut Engine) -> Result {
        let password = self.password()?;
        let limits =
            self.limits.iter().map(|(name, value)| Ok((user_limit(name)?, limit_value(name, value.as_i64())?)));
        let limits = limits.collect::<Result<Vec<_>>>()?;
        let user = engine.accounts.ensure(name);
        user.password = password;
        user.tags = self.tags.unwrap_or_default();
        limits.into_iter().for_each(|(limit, value)| user.set_limit(limit, Some(value)));
        Ok(())
    }

    fn password(&self) -> Result<Password> {
        match (&self.password, &self.password_hash) {
            (Value::Null, Value::Null) => Ok(Password::default()),
            (Value::String(password), Value::Null) => Ok(Password::new(password)),
            (Value::Null, Value::String(hash)) => Ok(Password {
                hashing: self.hashing()?,
                salted_hash: BASE64_STANDARD
                    .decode(hash)
                    .map_err(|_| Failure::precondition("password_hash is not base64"))?,
            }),
            (Value::Null, _) | (_, Value::Null) => {
                Err(Failure::precondition("password and password_hash must be text"))
            }
            _ => Err(Failure::precondition("both_password_and_password_hash_are_provided")),
        }
    }

    fn hashing(&self) -> Result<Hashing> {
        let Some(wanted) = &self.hashing_algorithm else { return Ok(Hashing::default()) };
        let known = HASHINGS.into_iter().find(|(_, name)| name == wanted);
        known
            .map(|(hashing, _)| hashing)
            .ok_or_else(|| Failure::precondition(format!("unknown hashing_algorithm {wanted:?}")))
    }
}

fn unknown_limit(name: &str) -> Failure {
    Failure::precondition(format!("Validation failed\n\nUnrecognised terms [{name:?}] in limits\n"))
}

pub(crate) fn user_limit(name: &str) -> Result<UserLimit> {
    let all = [UserLimit::Connections, UserLimit::Channels];
    all.into_iter().find(|limit| limit.as_str() == name).ok_or_else(|| unknown_limit(name))
}

pub(crate) fn vhost_limit(name: &str) -> Result<VhostLimit> {
    let all = [VhostLimit::Connections, VhostLimit::Queues];
    all.into_iter().find(|limit| limit.as_str() == name).ok_or_else(|| unknown_limit(name))
}

pub(super) fn limit_value(name: &str, value: Option<i64>) -> Result<i64> {
    value.ok_or_else(|| Failure::precondition(format!("Validation failed\n\n{name} should be an integer\n")))
}

#[derive(Deserialize)]
#[serde(remote = "Permissions")]
struct PermissionNames {
    configure: String,
    write: String,
    read: String,
}

#[derive(Deserialize)]
pub(crate) struct SentPermissions(#[serde(with = "PermissionNames")] pub(crate) Permissions);

#[derive(Deserialize)]
#[serde(remote = "TopicPermissions")]
struct TopicPermissionNames {
    exchange: String,
    write: String,
    read: String,
}

#[derive(Deserialize)]
pub(crate) struct SentTopicPermissions(#[serde(with = "TopicPermissionNames")] pub(crate) TopicPermissions);
