//! What sets one template apart from another on the same connections.

use std::sync::Arc;

use amqp_core::{ConversionError, Converters, Decompress, Message, MessagePostProcessor, TemplateSettings};

use crate::{
    Confirm, RabbitTemplate, Returned,
    callbacks::{Callbacks, Runner, callback},
};

#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) exchange: String,
    pub(crate) routing_key: String,
    pub(crate) receive_queue: Option<String>,
    pub(crate) reply_queue: Option<String>,
    pub(crate) converters: Converters,
    pub(crate) before_publish: Vec<Arc<dyn MessagePostProcessor>>,
    pub(crate) callbacks: Option<Arc<Callbacks>>,
    after_receive: Vec<Arc<dyn MessagePostProcessor>>,
    decompress: Decompress,
}

impl Options {
    pub(crate) fn new(settings: &TemplateSettings) -> Self {
        Self {
            exchange: settings.exchange.clone(),
            routing_key: settings.routing_key.clone(),
            receive_queue: settings.receive_queue.clone(),
            reply_queue: settings.reply_queue.clone(),
            converters: Converters::default(),
            before_publish: Vec::new(),
            callbacks: None,
            after_receive: Vec::new(),
            decompress: Decompress::default(),
        }
    }
}

/// Each of these gives a template with one more option. Other clones stay as they are.
impl RabbitTemplate {
    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut Arc::make_mut(&mut self.0).options);
        self
    }

    fn with_callbacks(self, change: impl FnOnce(&mut Callbacks)) -> Self {
        let runner = self.0.shared.callback_runner.get_or_init(Runner::spawn).clone();
        let none = Callbacks { on_confirm: None, on_return: None, runner };
        self.with(|options| change(Arc::make_mut(options.callbacks.get_or_insert(Arc::new(none)))))
    }

    /// Sets the exchange and routing key of [`send_default`](Self::send_default) and its like.
    #[must_use]
    pub fn with_default_route(self, exchange: impl AsRef<str>, routing_key: impl AsRef<str>) -> Self {
        self.with(|options| {
            (options.exchange, options.routing_key) = (exchange.as_ref().into(), routing_key.as_ref().into())
        })
    }

    /// Sets the queue of [`receive_default`](Self::receive_default) and its like.
    #[must_use]
    pub fn with_receive_queue(self, queue: impl AsRef<str>) -> Self {
        self.with(|options| options.receive_queue = Some(queue.as_ref().into()))
    }

    /// Has replies come to this queue instead of by direct reply-to. It must exist, and have no other consumer.
    #[must_use]
    pub fn with_reply_queue(self, queue: impl AsRef<str>) -> Self {
        self.with(|options| options.reply_queue = Some(queue.as_ref().into()))
    }

    /// Sets how values become messages, and messages values.
    #[must_use]
    pub fn with_converters(self, converters: Converters) -> Self {
        self.with(|options| options.converters = converters)
    }

    /// Sets how large a compressed message may grow when it is unpacked. The default is 100 MiB.
    #[must_use]
    pub fn with_decompression_limit(self, bytes: usize) -> Self {
        self.with(|options| options.decompress = Decompress::new().limit(bytes))
    }

    /// Adds a post-processor for every send. It runs after the send's own, and before the route is chosen.
    #[must_use]
    pub fn before_publish(self, processor: impl MessagePostProcessor) -> Self {
        self.with(|options| options.before_publish.push(Arc::new(processor)))
    }

    /// Adds a post-processor for every received message and reply. Decompression follows the last of them.
    #[must_use]
    pub fn after_receive(self, processor: impl MessagePostProcessor) -> Self {
        self.with(|options| options.after_receive.push(Arc::new(processor)))
    }

    /// Calls `on_confirm` once for each send, whatever its outcome.
    ///
    /// Callbacks run one at a time, in the order of the outcomes, on a thread of their own. One may be slow, block,
    /// panic or publish without harming any send.
    #[must_use]
    pub fn on_confirm<F>(self, on_confirm: impl Fn(Confirm) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.with_callbacks(|callbacks| callbacks.on_confirm = callback(on_confirm))
    }

    /// Calls `on_return` with each unroutable message, before the confirm callback hears of it.
    #[must_use]
    pub fn on_return<F>(self, on_return: impl Fn(Returned) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.with_callbacks(|callbacks| callbacks.on_return = callback(on_return))
    }

    /// The converters in use.
    pub fn converters(&self) -> &Converters {
        &self.0.options.converters
    }

    /// Whether [`Self::process_received`] could change the message.
    pub fn would_process(&self, message: &Message) -> bool {
        !self.0.options.after_receive.is_empty() || Decompress::applies_to(message)
    }

    /// Whether it was given any [`after_receive`](Self::after_receive) post-processor.
    pub fn has_after_receive(&self) -> bool {
        !self.0.options.after_receive.is_empty()
    }

    /// Does to a message what a receive does: runs the after-receive post-processors, and then decompresses it.
    pub fn process_received(&self, message: &mut Message) -> Result<(), ConversionError> {
        let Options { after_receive, decompress, .. } = &self.0.options;
        let processed = after_receive.iter().try_for_each(|processor| processor.process(message));
        processed.and_then(|()| decompress.process(message)).map_err(ConversionError::new)
    }
}
