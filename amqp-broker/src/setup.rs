//! What a builder does to a new engine before any client can reach it.

use std::fmt;
use std::sync::Arc;

use crate::engine::Engine;

/// Gives its warnings, or the reason why the broker cannot start.
type Apply = dyn Fn(&mut Engine) -> Result<Vec<String>, String> + Send + Sync;

/// Users and virtual hosts come first, so that the order of a builder's calls does not matter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Accounts,
    #[cfg(feature = "definitions")]
    Definitions,
    Settings,
}

#[derive(Clone, Default)]
pub(crate) struct Setup(Vec<(Stage, Arc<Apply>)>);

impl Setup {
    pub(crate) fn add(
        &mut self,
        stage: Stage,
        step: impl Fn(&mut Engine) -> Result<Vec<String>, String> + Send + Sync + 'static,
    ) {
        self.0.push((stage, Arc::new(step)));
    }

    pub(crate) fn apply(mut self, engine: &mut Engine) -> Result<Vec<String>, String> {
        self.0.sort_by_key(|(stage, _)| *stage);
        let warnings: Result<Vec<_>, _> = self.0.iter().map(|(_, step)| step(engine)).collect();
        Ok(warnings?.concat())
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} steps", self.0.len())
    }
}
