//! Users in a definitions file, with a password or RabbitMQ's salted hash of one.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256, Sha512};

use crate::BrokerHandle;

const SALT_BYTES: usize = 4;

/// The secrets are `Value`s because a type error in the parser would quote them.
#[derive(Deserialize)]
pub(super) struct User {
    name: String,
    #[serde(default)]
    password: Value,
    #[serde(default)]
    password_hash: Value,
    hashing_algorithm: Option<String>,
}

impl User {
    /// Fails with a line that says why the user is left out.
    pub(super) async fn add_to(self, broker: &BrokerHandle) -> Result<(), String> {
        let left_out = |why: &str| format!("user {:?} is left out: {why}", self.name);
        if let Some(password) = self.password.as_str() {
            broker.add_user(&self.name, password).await;
            return Ok(());
        }
        let salted = self.password_hash.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
        let salted = salted
            .filter(|bytes| bytes.len() > SALT_BYTES)
            .ok_or_else(|| left_out("it has no password as text or hash"))?;
        let matches = match self.hashing_algorithm.as_deref() {
            None | Some("rabbit_password_hashing_sha256") => matches::<Sha256>,
            Some("rabbit_password_hashing_sha512") => matches::<Sha512>,
            Some(other) => return Err(left_out(&format!("{other} is not supported"))),
        };
        broker.add_checked_user(&self.name, move |password| matches(&salted, password)).await;
        Ok(())
    }
}

fn matches<H: Digest>(salted: &[u8], password: &[u8]) -> bool {
    let (salt, hash) = salted.split_at(SALT_BYTES);
    H::new().chain_update(salt).chain_update(password).finalize()[..] == *hash
}
