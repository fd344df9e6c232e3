//! A send on its way from the caller to the publisher.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use amqp_core::{ConversionError, Message, wire};
use amqp_transport::Publication;
use tokio::{sync::oneshot, time::Instant};
use tracing::Span;

use crate::{
    PendingSend, RabbitTemplate,
    delay::{self, WaitsIn},
    error::Failure,
    publisher::{Entry, Publisher},
    report::Report,
    trace,
};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Route {
    pub(crate) exchange: String,
    pub(crate) routing_key: String,
}

pub(crate) struct Draft {
    pub(crate) route: Route,
    pub(crate) message: Result<Message, ConversionError>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) mandatory: bool,
    pub(crate) correlation: Option<String>,
    /// A copy of a received message gets no post-processors and no callbacks.
    pub(crate) is_copy: bool,
    /// Set by [`prepare`](Self::prepare) if it is delayed.
    pub(crate) waits_in: Option<WaitsIn>,
}

impl Draft {
    pub(crate) fn span(&self, kind: &'static str) -> Span {
        let Ok(message) = &self.message else { return Span::none() };
        trace::send_span(kind, &self.route.exchange, &self.route.routing_key, message)
    }

    /// Runs the template's post-processors, then chooses the route. `None` if it may be unroutable, and is.
    pub(crate) async fn prepare(
        &mut self,
        template: &RabbitTemplate,
        deadline: Instant,
        span: &Span,
    ) -> Result<Option<Publication>, Failure> {
        let Self { route, message, mandatory, is_copy, waits_in, .. } = self;
        let message = message.as_mut().map_err(Failure::invalid)?;
        if !*is_copy {
            for processor in &template.0.options.before_publish {
                // A reply is sent from a listener's worker, which a panic must not end.
                let processed = catch_unwind(AssertUnwindSafe(|| processor.process(message)));
                processed.unwrap_or_else(|_| Err("a post-processor panicked".into())).map_err(Failure::invalid)?;
            }
        }
        trace::propagate_trace(span, message);
        match delay::take(message).map_err(Failure::invalid)? {
            None => wire::encode(&route.exchange, &route.routing_key, message, *mandatory)
                .map(Some)
                .map_err(Failure::Stopped),
            // Boxed, so that the future of every send is not as large as this one.
            Some(delay) => {
                let routed = Box::pin(delay::route(&template.0.shared, route, message, *mandatory, delay, deadline));
                let Some((publication, place)) = routed.await? else { return Ok(None) };
                *waits_in = Some(place);
                Ok(Some(publication))
            }
        }
    }

    pub(crate) async fn submit(
        mut self: Box<Self>,
        template: &RabbitTemplate,
        publisher: &Publisher,
        deadline: Instant,
        span: Span,
        request: Option<String>,
    ) -> PendingSend {
        let (caller, pending) = oneshot::channel();
        let started = Instant::now();
        let prepared = self.prepare(template, deadline, &span).await;
        let callbacks = template.0.options.callbacks.as_ref().filter(|_| !self.is_copy).cloned();
        let report =
            Report { callbacks, correlation: self.correlation.take(), caller, started, span, is_counted: true };
        let Route { exchange, routing_key } = &self.route;
        let entry = match prepared {
            Ok(Some(publication)) => {
                let mut entry = Entry::new(publication, report, deadline);
                entry.request = request;
                if let Ok(message) = &self.message {
                    entry.user_id = message.properties.user_id.as_deref().map(Box::from);
                }
                if let Some(WaitsIn::Ladder(level)) = self.waits_in {
                    entry.ladder_level = level;
                    entry.destination = Some(Box::new(self.route.clone()));
                }
                entry
            }
            nothing_to_send => {
                let outcome = nothing_to_send.map(drop).map_err(|failure| failure.at(exchange, routing_key));
                report.finish(outcome, Instant::now());
                return PendingSend(pending);
            }
        };
        drop(self);
        publisher.submit(entry).await;
        PendingSend(pending)
    }
}
