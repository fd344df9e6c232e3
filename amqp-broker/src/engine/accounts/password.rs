//! Passwords, kept as RabbitMQ keeps and exports them: four bytes of salt, then the hash of the salt and the password.

use md5::Md5;
use sha2::{Digest, Sha256, Sha512};

const SALT_BYTES: usize = 4;

#[derive(Clone, Copy, Default, PartialEq)]
#[cfg_attr(not(feature = "definitions"), expect(dead_code, reason = "only a file names the others"))]
pub(crate) enum Hashing {
    #[default]
    Sha256,
    Sha512,
    Md5,
}

impl Hashing {
    fn hash(self, salt: &[u8], password: &[u8]) -> Vec<u8> {
        let salted = [salt, password].concat();
        match self {
            Self::Sha256 => Sha256::digest(salted).to_vec(),
            Self::Sha512 => Sha512::digest(salted).to_vec(),
            Self::Md5 => Md5::digest(salted).to_vec(),
        }
    }
}

/// The default accepts no password.
#[derive(Clone, Default)]
pub(crate) struct Password {
    pub(crate) hashing: Hashing,
    pub(crate) salted_hash: Vec<u8>,
}

impl Password {
    pub(crate) fn new(password: &str) -> Self {
        let hashing = Hashing::default();
        let salt: [u8; SALT_BYTES] = fastrand::u32(..).to_be_bytes();
        Self { hashing, salted_hash: [&salt[..], &hashing.hash(&salt, password.as_bytes())].concat() }
    }

    /// RabbitMQ never accepts an empty password.
    pub(super) fn accepts(&self, password: &[u8]) -> bool {
        let Some((salt, hash)) = self.salted_hash.split_at_checked(SALT_BYTES) else { return false };
        !password.is_empty() && self.hashing.hash(salt, password) == hash
    }
}
