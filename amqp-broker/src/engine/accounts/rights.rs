//! What one user may do in one virtual host, with the patterns compiled.

use std::fmt;

use crate::engine::pattern::Pattern;
use crate::wire::{Failure, Result};
use crate::{Permissions, TopicPermissions};

#[derive(Clone, Copy)]
pub(crate) enum Right {
    Configure,
    Write,
    Read,
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Configure => "configure",
            Self::Write => "write",
            Self::Read => "read",
        })
    }
}

/// An empty permission matches only the empty name.
fn compile(source: &str) -> Result<Pattern> {
    Pattern::new(if source.is_empty() { "^$" } else { source })
        .map_err(|why| Failure::precondition(format!("invalid regular expression {source:?}: {why}")))
}

pub(super) struct Grant {
    pub(super) permissions: Permissions,
    configure: Pattern,
    write: Pattern,
    read: Pattern,
}

impl Grant {
    pub(super) fn new(permissions: Permissions) -> Result<Self> {
        Ok(Self {
            configure: compile(&permissions.configure)?,
            write: compile(&permissions.write)?,
            read: compile(&permissions.read)?,
            permissions,
        })
    }

    pub(super) fn everything() -> Self {
        Self {
            permissions: Permissions::all(),
            configure: Pattern::Everything,
            write: Pattern::Everything,
            read: Pattern::Everything,
        }
    }

    #[inline]
    pub(super) fn allows(&self, right: Right, name: &[u8]) -> bool {
        match right {
            Right::Configure => self.configure.matches(name),
            Right::Write => self.write.matches(name),
            Right::Read => self.read.matches(name),
        }
    }
}

pub(super) struct TopicGrant {
    pub(super) permissions: TopicPermissions,
    write: Pattern,
    read: Pattern,
}

impl TopicGrant {
    pub(super) fn new(permissions: TopicPermissions, user: &str, vhost: &str) -> Result<Self> {
        let expand = |source: &str| {
            let source = source.replace("{username}", &fancy_regex::escape(user));
            compile(&source.replace("{vhost}", &fancy_regex::escape(vhost)))
        };
        Ok(Self { write: expand(&permissions.write)?, read: expand(&permissions.read)?, permissions })
    }

    pub(super) fn allows(&self, right: Right, key: &[u8]) -> bool {
        match right {
            Right::Write => self.write.matches(key),
            Right::Configure | Right::Read => self.read.matches(key),
        }
    }
}
