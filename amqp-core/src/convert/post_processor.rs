use crate::message::{BoxError, Message};

/// Changes a message just before it is sent or just after it is received.
///
/// A closure that takes `&mut Message` is one. Implement the trait for a step that can fail.
///
/// ```
/// use amqp_core::{Message, MessagePostProcessor};
///
/// let stamp = |message: &mut Message| message.properties.app_id = Some("billing".into());
/// let mut message = Message::text("hello");
/// stamp.process(&mut message)?;
/// assert_eq!(message.properties.app_id.as_deref(), Some("billing"));
/// # Ok::<(), amqp_core::BoxError>(())
/// ```
pub trait MessagePostProcessor: Send + Sync + 'static {
    /// Changes the message in place. An error stops the send or fails the delivery.
    fn process(&self, message: &mut Message) -> Result<(), BoxError>;
}

impl<F: Fn(&mut Message) + Send + Sync + 'static> MessagePostProcessor for F {
    fn process(&self, message: &mut Message) -> Result<(), BoxError> {
        self(message);
        Ok(())
    }
}
