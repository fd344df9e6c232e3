//! How long a helper waits, and how it fails.

use std::{panic::Location, time::Duration};

use super::Rabbit;
use crate::BoxError;

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);

impl Rabbit {
    /// The same fixture, with helpers that give up after `timeout` instead of 20 s.
    #[must_use]
    pub fn within(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Panics, naming the line of the test, if `work` fails or takes too long.
    #[track_caller]
    pub(super) fn or_panic<T>(
        &self,
        expected: String,
        work: impl Future<Output = Result<T, BoxError>> + Send,
    ) -> impl Future<Output = T> + Send {
        // An async function would give its own line, and not its caller's.
        let line = Location::caller();
        let timeout = self.timeout;
        async move {
            match tokio::time::timeout(timeout, work).await {
                Ok(Ok(value)) => value,
                Ok(Err(error)) => panic!("{line}: expected {expected}, but {error}"),
                Err(_) => panic!("{line}: expected {expected}, but gave up after {timeout:?}"),
            }
        }
    }
}

/// The pauses between looks at something that announces no changes.
pub(super) struct Pauses(Duration);

impl Default for Pauses {
    fn default() -> Self {
        Self(Duration::from_millis(1))
    }
}

impl Pauses {
    const LONGEST: Duration = Duration::from_millis(20);

    pub(super) async fn pause(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = Self::LONGEST.min(self.0 * 2);
    }
}
