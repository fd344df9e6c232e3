//! What a template or an app tells about itself: one snapshot and one stream, for connections and listeners alike.

mod event;
mod health;

pub(crate) use event::EventBus;
pub use event::{Event, Events};
pub use health::{Health, ListenerHealth, ListenerState};
