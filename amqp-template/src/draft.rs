//! A send on its way from the caller to the publisher.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use amqp_core::{ConversionError, Message, internal::Publication};
use tokio::{sync::oneshot, time::Instant};
use tracing::Span;

use crate::{
    PendingSend, RabbitTemplate,
    delay::{self, Delayed},
    error::Failure,
    publisher::{Entry, Publisher},
    report::Report,
    trace,
};

pub(crate) struct Draft {
    pub(crate) exchange: Arc<str>,
    pub(crate) routing_key: Arc<str>,
    pub(crate) message: Result<Message, ConversionError>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) mandatory: bool,
    pub(crate) correlation: Option<String>,
    /// A copy of a received message gets no post-processors and no callbacks.
    pub(crate) is_copy: bool,
}

enum Processed {
    Ready(Publication),
    Delayed(Box<Delayed>),
}

impl Draft {
    pub(crate) fn span(&self, kind: &'static str) -> Span {
        let Ok(message) = &self.message else { return Span::none() };
        trace::send_span(kind, &self.exchange, &self.routing_key, message)
    }

    /// Runs the template's post-processors, then chooses the route. `None` if it may be unroutable, and is.
    pub(crate) async fn prepare(
        self: Box<Self>,
        template: &RabbitTemplate,
        deadline: Instant,
        span: &Span,
    ) -> Result<Option<Publication>, Failure> {
        let delayed = match self.process(template, span)? {
            Processed::Ready(publication) => return Ok(Some(publication)),
            Processed::Delayed(delayed) => Box::pin(delayed.route(&template.0.engine, deadline)),
        };
        delayed.await
    }

    fn process(self, template: &RabbitTemplate, span: &Span) -> Result<Processed, Failure> {
        let Self { exchange, routing_key, message, mandatory, is_copy, .. } = self;
        let mut message = message.map_err(Failure::invalid)?;
        if !is_copy {
            for processor in &template.0.options.before_publish {
                // A reply is sent from a listener's worker, which a panic must not end.
                let processed = catch_unwind(AssertUnwindSafe(|| processor.process(&mut message)));
                processed.unwrap_or_else(|_| Err("a post-processor panicked".into())).map_err(Failure::invalid)?;
            }
        }
        trace::propagate_trace(span, &mut message);
        match delay::take(&mut message).map_err(Failure::invalid)? {
            None => Publication::new(exchange, routing_key, message, mandatory)
                .map(Processed::Ready)
                .map_err(Failure::Stopped),
            Some(delay) => {
                Ok(Processed::Delayed(Box::new(Delayed { exchange, routing_key, message, mandatory, delay })))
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
        let (caller, outcome) = oneshot::channel();
        let pending = PendingSend { outcome, exchange: self.exchange.clone(), routing_key: self.routing_key.clone() };
        let report = Report {
            exchange: self.exchange.clone(),
            routing_key: self.routing_key.clone(),
            callbacks: template.0.options.callbacks.as_ref().filter(|_| !self.is_copy).cloned(),
            correlation: self.correlation.take(),
            caller,
            started: Instant::now(),
            span,
        };
        let entry = match self.prepare(template, deadline, &report.span).await {
            Ok(Some(publication)) => Entry::new(publication, report, deadline, request),
            nothing_to_send => {
                report.finish(nothing_to_send.map(drop), Instant::now());
                return pending;
            }
        };
        publisher.submit(entry).await;
        pending
    }
}
