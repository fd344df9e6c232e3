//! A record of what the broker has denied, which does not depend on anyone passing the error on.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use crate::refusal::is_denial;

const KEPT: usize = 100;

/// The refusals for a wrong login, a missing right or a limit, on the connections that were given this log.
///
/// It keeps the latest 100 that differ. Clones share one record.
#[derive(Clone, Debug, Default)]
pub struct RefusalLog(Arc<Mutex<VecDeque<LoggedRefusal>>>);

/// One entry of a [`RefusalLog`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoggedRefusal {
    /// The name that the connection logged in with.
    pub username: String,
    /// What the broker said.
    pub text: String,
}

impl RefusalLog {
    /// The refusals, in the order in which each first came.
    pub fn entries(&self) -> Vec<LoggedRefusal> {
        self.0.lock().iter().cloned().collect()
    }

    pub(crate) fn for_user(&self, username: &str) -> UserLog {
        UserLog { log: self.clone(), username: username.to_owned() }
    }
}

/// What one connection writes to.
pub(crate) struct UserLog {
    log: RefusalLog,
    username: String,
}

impl UserLog {
    /// Takes the reason of any close by the broker.
    pub(crate) fn record(&self, code: u16, text: &str) {
        if !is_denial(code, text) {
            return;
        }
        let refusal = LoggedRefusal { username: self.username.clone(), text: text.to_owned() };
        let mut entries = self.log.0.lock();
        if entries.contains(&refusal) {
            return;
        }
        if entries.len() == KEPT {
            entries.pop_front();
        }
        entries.push_back(refusal);
    }
}
