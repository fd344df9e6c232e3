//! The user's code and values that both an app and a single listener can be given.

use std::sync::Arc;

use crate::{Delivery, HandlerError, HandlerResult, Middleware, Recoverer, extract::States};

pub(crate) type ErrorHandler = Arc<dyn Fn(Delivery<'_>, HandlerError) -> HandlerResult + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) states: States,
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
    pub(crate) on_error: Option<ErrorHandler>,
    pub(crate) recoverer: Option<Arc<dyn Recoverer>>,
}

impl Hooks {
    /// A listener's hooks, completed by the app's.
    pub(crate) fn over(self, app: &Self) -> Self {
        Self {
            states: self.states.over(&app.states),
            middleware: app.middleware.iter().cloned().chain(self.middleware).collect(),
            on_error: self.on_error.or(app.on_error.clone()),
            recoverer: self.recoverer.or(app.recoverer.clone()),
        }
    }
}

/// The builder methods of a type with a `hooks` field.
macro_rules! hook_setters {
    () => {
        /// Adds a value that handlers take as [`State<T>`](crate::State). A listener's own stands before the app's.
        pub fn state<T: Clone + Send + Sync + 'static>(mut self, state: T) -> Self {
            self.hooks.states.insert(state);
            self
        }

        /// Adds [`Middleware`](crate::Middleware).
        pub fn middleware(mut self, middleware: impl $crate::Middleware) -> Self {
            self.hooks.middleware.push(std::sync::Arc::new(middleware));
            self
        }

        /// Sets the error handler. It sees each failed attempt, and returns that error, another, or an outcome that
        /// stands for the handler's. A listener's own stands before the app's.
        pub fn on_error(
            mut self,
            on_error: impl Fn($crate::Delivery<'_>, $crate::HandlerError) -> $crate::HandlerResult + Send + Sync + 'static,
        ) -> Self {
            self.hooks.on_error = Some(std::sync::Arc::new(on_error));
            self
        }

        /// Replaces [`Park`](crate::Park) as the [`Recoverer`](crate::Recoverer). A listener's own stands before the
        /// app's.
        pub fn recoverer(mut self, recoverer: impl $crate::Recoverer) -> Self {
            self.hooks.recoverer = Some(std::sync::Arc::new(recoverer));
            self
        }
    };
}
pub(crate) use hook_setters;
