//! Puts the product's log lines in the story.

use std::{
    fmt::{self, Write},
    sync::Once,
};

use tracing::{
    Event, Level, Metadata, Subscriber,
    field::Field,
    span::{Attributes, Id, Record},
    subscriber::Interest,
};

use super::tell;

/// One subscriber serves all threads, since `tracing` remembers for the whole process who listens to a line.
pub(crate) fn listen_to_logs() {
    static LISTEN: Once = Once::new();
    LISTEN.call_once(|| _ = tracing::subscriber::set_global_default(ToStory));
}

struct ToStory;

impl Subscriber for ToStory {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::DEBUG && super::is_kept()
    }

    fn event(&self, event: &Event<'_>) {
        // Such a line is thinned out by a count for the whole process, so it depends on the seeds that ran before.
        if event.metadata().fields().field("so_far").is_some() {
            return;
        }
        let mut text = event.metadata().level().to_string();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            _ = match field.name() {
                "message" => write!(text, " {value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        if event.metadata().target().starts_with("amqp_broker") {
            super::add_brokers_line(text);
        } else {
            tell!("{text}");
        }
    }

    // No span is enabled, so none of these is called.

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
