//! A received message on its way through a listener.

use std::{
    fmt,
    sync::{Arc, OnceLock, atomic::AtomicBool},
};

use amqp_core::{DeliveryInfo, Message};
use amqp_template::RabbitTemplate;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};

use crate::{
    Disposition, HandlerError,
    container::{Busy, Receipt, Suspect},
    listener::Plan,
};

pub(crate) struct Job {
    pub(crate) message: Message,
    pub(crate) info: DeliveryInfo,
    /// The message as it arrived, if a post-processor may have changed it since.
    pub(crate) original: Option<Box<Message>>,
    /// Why no handler can take it.
    pub(crate) defect: OnceLock<HandlerError>,
    /// Jobs with the same key run one at a time, in order.
    pub(crate) key: Option<u64>,
    /// It passes waiting jobs with a lower one. It is zero on a queue that has no priorities.
    pub(crate) priority: u8,
    /// Set if its queue sends no more until something is settled, so that a batch would wait in vain.
    pub(crate) ends_batch: bool,
    /// Set if it has been held in crashes, so that no other job is to run beside it.
    pub(crate) suspect: Option<Arc<Suspect>>,
    /// When it arrived. It is a time of the listener's clock.
    pub(crate) arrived: Instant,
    /// When it arrived, or its key became free.
    pub(crate) ready_since: Instant,
    /// Set once its handler has said that it is busy.
    pub(crate) busy: Option<Box<Busy>>,
    pub(crate) receipt: Arc<Receipt>,
    /// Set if this attempt took an `Acknowledgment`. It hears when that is used, and closes when it is dropped.
    pub(crate) token: Mutex<Option<oneshot::Receiver<()>>>,
    /// Set once a blocking handler has it. A thread cannot be cancelled, so no time-out applies.
    pub(crate) blocks: AtomicBool,
}

impl Job {
    /// About how much memory it keeps.
    pub(crate) fn weight(&self) -> usize {
        /// The receipt, and the strings of a message with the usual properties.
        const SMALL_PARTS: usize = 256;
        const HEADER: usize = 128;
        size_of::<Self>() + SMALL_PARTS + self.message.properties.headers.len() * HEADER + self.message.body.len()
    }

    /// A batch member whose extractor asked for another run gets one.
    pub(crate) fn forget_passing_defect(&mut self) {
        let disposition = self.defect.get().map(HandlerError::disposition);
        if matches!(disposition, Some(Disposition::Retry | Disposition::Busy(_))) {
            self.defect.take();
        }
    }

    /// Where its sender wants the reply. Some clients send an empty `reply_to` for none.
    pub(crate) fn caller(&self) -> Option<&str> {
        self.message.properties.reply_to.as_deref().filter(|address| !address.is_empty())
    }
}

/// What extractors, middleware and error handlers see of one handler call.
#[derive(Clone, Copy)]
pub struct Delivery<'a> {
    pub(crate) job: &'a Job,
    /// All of a batch, `job` first.
    pub(crate) jobs: &'a [Job],
    pub(crate) plan: &'a Plan,
}

impl<'a> Delivery<'a> {
    pub(crate) fn new(job: &'a Job, plan: &'a Plan) -> Self {
        Self { job, jobs: std::slice::from_ref(job), plan }
    }

    /// The message, after post-processors. In a batch, the first.
    pub fn message(&self) -> &'a Message {
        &self.job.message
    }

    /// Where the message came from, and which attempt this is.
    pub fn info(&self) -> &'a DeliveryInfo {
        &self.job.info
    }

    /// Each message of a batch. Outside a batch listener, just this one.
    pub fn each(&self) -> impl ExactSizeIterator<Item = Delivery<'a>> + use<'a> {
        let plan = self.plan;
        self.jobs.iter().map(move |job| Self::new(job, plan))
    }

    /// The id of the listener.
    pub fn listener(&self) -> &'a str {
        &self.plan.id
    }

    /// The app's template.
    pub fn template(&self) -> &'a RabbitTemplate {
        &self.plan.template
    }

    /// The state of type `T` that the listener or the app was given.
    pub fn state<T: 'static>(&self) -> Option<&'a T> {
        self.plan.states.get()
    }
}

impl fmt::Debug for Delivery<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").field("info", self.info()).field("message", self.message()).finish()
    }
}
