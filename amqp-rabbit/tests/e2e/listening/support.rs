//! What the listener tests share. Most drive a [`Puppet`]: a handler whose calls the test answers one by one.

use std::fmt::Debug;

use amqp_rabbit::{ListenerHandle, ListenerState, prelude::*, test::*};
use tokio::sync::oneshot;

use crate::rig::PATIENCE;
pub(crate) use crate::rig::{Seen, Tell, probe, soon, until, until_event};

/// The queue that most tests listen to, and the id of the puppet's listener.
pub(crate) const WORK: &str = "work";
pub(crate) const PARKED: &str = "work.dlq";
pub(crate) const MS: Duration = Duration::from_millis(1);
pub(crate) const HOUR: Duration = Duration::from_secs(60 * 60);

/// One running call of the puppet. Dropping it lets the handler succeed.
#[derive(Debug)]
pub(crate) struct Call {
    pub(crate) number: u32,
    pub(crate) message: Message,
    pub(crate) info: DeliveryInfo,
    answer: oneshot::Sender<HandlerError>,
}

impl Call {
    pub(crate) fn fail(self, error: impl Into<HandlerError>) {
        self.answer.send(error.into()).expect("the handler was cancelled");
    }

    pub(crate) async fn cancelled(mut self) {
        soon(self.answer.closed()).await;
    }
}

pub(crate) type Puppet = Seen<Call>;

/// The puppet, with neither a queue nor its state.
pub(crate) fn obeying() -> Listener {
    Listener::new(obey).id(WORK)
}

async fn obey(
    Payload(number): Payload<u32>,
    message: Message,
    info: DeliveryInfo,
    State(calls): State<Tell<Call>>,
) -> Result<(), HandlerError> {
    let (answer, answered) = oneshot::channel();
    calls.tell(Call { number, message, info, answer });
    answered.await.map_or(Ok(()), Err)
}

/// A listener with no queue yet.
pub(crate) fn loose_puppet() -> (Listener, Puppet) {
    let (calls, puppet) = probe::<Call>();
    (obeying().state(calls), puppet)
}

/// A listener that declares [`WORK`].
pub(crate) fn puppet() -> (Listener, Puppet) {
    let (listener, puppet) = loose_puppet();
    (listener.declare_queue(QueueBuilder::durable(WORK)), puppet)
}

impl Puppet {
    /// Lets the next calls succeed, and gives their numbers.
    #[track_caller]
    pub(crate) fn pass(&mut self, count: usize) -> impl Future<Output = Vec<u32>> {
        soon(async move {
            let mut numbers = Vec::new();
            while numbers.len() < count {
                numbers.push(self.0.recv().await.expect("the listener is gone").number);
            }
            numbers
        })
    }

    /// Fails the next calls, and gives their numbers and attempts.
    #[track_caller]
    pub(crate) fn fail(&mut self, count: usize) -> impl Future<Output = Vec<(u32, u32)>> {
        soon(async move {
            let mut failed = Vec::new();
            while failed.len() < count {
                let call = self.0.recv().await.expect("the listener is gone");
                failed.push((call.number, call.info.attempt));
                call.fail("the database is down");
            }
            failed
        })
    }
}

/// The default policy without its pauses.
pub(crate) fn quick(attempts: u32) -> RetryPolicy {
    RetryPolicy::attempts(attempts).backoff(MS, 1.0, MS)
}

/// An app that declares [`WORK`].
pub(crate) fn app(rabbit: &Rabbit) -> RabbitApp {
    RabbitApp::new(rabbit.config()).topology(QueueBuilder::durable(WORK))
}

pub(crate) async fn start(rabbit: &Rabbit, listener: Listener) -> anyhow::Result<RunningApp> {
    Ok(RabbitApp::new(rabbit.config()).listener(listener).start().await?)
}

pub(crate) async fn start_error(app: RabbitApp) -> String {
    app.start().await.expect_err("the app has started").to_string()
}

/// The app's first listener.
pub(crate) fn handle(app: &AppHandle) -> ListenerHandle {
    app.listeners().remove(0)
}

pub(crate) async fn send_to(rabbit: &Rabbit, queue: &str, numbers: impl IntoIterator<Item = u32>) {
    let template = rabbit.template();
    let sends: Vec<_> = numbers.into_iter().map(|number| template.convert_and_send("", queue, &number)).collect();
    template.send_all(sends).await.into_iter().for_each(|sent| sent.unwrap());
}

pub(crate) async fn send(rabbit: &Rabbit, numbers: impl IntoIterator<Item = u32>) {
    send_to(rabbit, WORK, numbers).await;
}

pub(crate) fn json(number: u32) -> Message {
    Message::new(number.to_string()).with_content_type("application/json")
}

/// The ready messages of a queue. One that does not exist has none.
pub(crate) async fn depth(rabbit: &Rabbit, queue: &str) -> u32 {
    rabbit.admin().queue_info(queue).await.unwrap().map_or(0, |queue| queue.messages)
}

pub(crate) async fn consumers(rabbit: &Rabbit, queue: &str) -> u32 {
    rabbit.admin().queue_info(queue).await.unwrap().map_or(0, |queue| queue.consumers)
}

#[track_caller]
pub(crate) fn until_depth(rabbit: &Rabbit, queue: &str, messages: u32) -> impl Future<Output = ()> {
    until(async move || depth(rabbit, queue).await == messages)
}

#[track_caller]
pub(crate) fn until_in_flight(app: &AppHandle, messages: usize) -> impl Future<Output = ()> {
    until(async move || handle(app).health().in_flight == messages)
}

#[track_caller]
pub(crate) fn until_state(app: &AppHandle, state: ListenerState) -> impl Future<Output = ()> {
    until(async move || handle(app).health().state == state)
}

/// Waits for the app not to be ready for a reason that holds `words`.
#[track_caller]
pub(crate) fn until_unhealthy(app: &AppHandle, words: &str) -> impl Future<Output = ()> {
    until(async move || app.health().reason.is_some_and(|reason| reason.contains(words)))
}

/// Takes the next message of a queue that may not exist yet.
#[track_caller]
pub(crate) fn take(rabbit: &Rabbit, queue: &str) -> impl Future<Output = Message> {
    soon(async move {
        loop {
            match rabbit.template().receive(queue).timeout(PATIENCE).await {
                Ok(Some(message)) => return message,
                _ => tokio::time::sleep(5 * MS).await,
            }
        }
    })
}

pub(crate) fn text(message: &Message, header: &str) -> String {
    message.header(header).unwrap().unwrap_or_else(|| panic!("no {header} in {message:?}"))
}

pub(crate) fn reason(parked: &Message) -> String {
    text(parked, "x-exception-message")
}

#[track_caller]
pub(crate) fn assert_holds(text: impl AsRef<str> + Debug, words: &str) {
    assert!(text.as_ref().contains(words), "{text:?} does not hold {words:?}");
}

/// Shuts down, which would put back whatever is unacked, and checks that nothing is left in [`WORK`] or [`PARKED`].
pub(crate) async fn finish(rabbit: &Rabbit, app: RunningApp) -> anyhow::Result<()> {
    soon(app.idle()).await;
    app.shutdown().await?;
    assert_eq!((depth(rabbit, WORK).await, depth(rabbit, PARKED).await), (0, 0), "left in the queue, and parked");
    Ok(())
}

pub(crate) fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// A command that runs one test of this binary in a process of its own.
pub(crate) fn test_command(module_path: &str, test: &str) -> std::process::Command {
    let module = module_path.split_once("::").expect("a module of the test crate").1;
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", &format!("{module}::{test}")]);
    command
}
