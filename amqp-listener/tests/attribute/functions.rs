use std::time::Duration;

use amqp_core::{AckMode, BoxError, CircuitBreaker, Message, QueueBuilder, RetryPolicy, Topology};
use amqp_listener::{
    AckError, Acknowledgment, Batch, Delivery, HandlerResult, Middleware, Next, Park, Payload, Settled, State,
    async_trait, rabbit_listener,
};
use amqp_template::ListenerState;

use crate::{Fixture, Outcome, PATIENCE, Seen};

const QUEUE: &str = "grüße";

#[rabbit_listener(queues = [QUEUE, String::from("more")], concurrency = 2 + 2)]
async fn greet(
    text: String,
    #[header("x-times")] times: u8,
    #[header] tenant: Option<String>,
    State(seen): State<Seen>,
) -> Outcome {
    Ok(seen.send(format!("{text} {times} {tenant:?}"))?)
}

#[tokio::test]
async fn a_function_listens_under_its_name_and_takes_headers() -> Outcome {
    let mut test = Fixture::start([QUEUE, "more"].map(QueueBuilder::durable), [greet::listener()]).await?;
    let template = test.app.template();
    assert_eq!(test.app.listener("greet").ok_or("no such id")?.concurrency(), 4);

    template.convert_and_send("", QUEUE, "hallo").header("x-times", 2).header("tenant", "Köln").await?;
    assert_eq!(test.next().await?, "hallo 2 Some(\"Köln\")");
    template.convert_and_send("", "more", "hi").header("x-times", 1).await?;
    assert_eq!(test.next().await?, "hi 1 None");

    template.convert_and_send("", "more", "no header").await?;
    template.admin().declare(QueueBuilder::durable("more.dlq")).await?;
    assert_eq!(template.receive_and_convert("more.dlq").timeout(PATIENCE).await?, Some("no header".to_owned()));
    Ok(())
}

#[rabbit_listener(queues = "audit", ack_mode = AckMode::Manual)]
async fn audit(line: String, ack: Acknowledgment) -> Result<(), AckError> {
    if line.is_empty() { ack.reject().await } else { ack.ack().await }
}

#[tokio::test]
async fn a_function_can_still_be_called() -> Outcome {
    let (ack, settled) = Acknowledgment::probe();
    audit(String::new(), ack).await?;
    assert_eq!(settled.await?, Settled::Rejected);
    assert!(format!("{:?}", audit::listener()).contains("audit"));
    Ok(())
}

#[rabbit_listener(bind(queue = "threads"))]
fn thread_id() -> String {
    format!("{:?}", std::thread::current().id())
}

#[tokio::test]
async fn a_plain_function_runs_on_another_thread() -> Outcome {
    let test = Fixture::start(Topology::new(), [thread_id::listener()]).await?;
    let theirs: String = test.app.template().convert_send_and_receive("", "threads", "?").timeout(PATIENCE).await?;
    assert!(theirs.starts_with("ThreadId") && theirs != thread_id());
    Ok(())
}

struct Sign(&'static str);

#[async_trait]
impl Middleware for Sign {
    async fn handle(&self, _: Delivery<'_>, next: Next<'_>) -> HandlerResult {
        let mut outcome = next.run().await?;
        if let Some(reply) = outcome.reply_mut() {
            reply.body = [&reply.body[..], self.0.as_bytes()].concat().into();
        }
        Ok(outcome)
    }
}

fn shout(message: &mut Message) {
    message.body = message.body.to_ascii_uppercase().into();
}

#[rabbit_listener(
    declare_queue = QueueBuilder::durable("in"),
    declare = QueueBuilder::durable("out"),
    id = "${id:echo}",
    concurrency = "2-8",
    prefetch = 5,
    ack_mode = "AUTO",
    auto_startup = false,
    missing_queues_fatal,
    de_batching = false,
    timeout = PATIENCE,
    retry = RetryPolicy::none(),
    breaker = CircuitBreaker::off(),
    max_wait = Duration::from_secs(20),
    exclusive,
    priority = -1,
    consumer_argument = [("x-team", "a"), ("x-rank", 1)],
    send_to = "out",
    reply_errors,
    ordered_by = |text: String| text.len(),
    runtime = tokio::runtime::Handle::current(),
    after_receive = shout,
    state = '!',
    middleware = [Sign(" outer"), Sign(" middle")],
    middleware = Sign(" inner"),
    on_error = |_, error| Err(error),
    recoverer = Park,
)]
async fn everything(text: String, State(mark): State<char>) -> Result<String, BoxError> {
    Ok(format!("{text}{mark}"))
}

#[tokio::test]
async fn options_reach_the_builder() -> Outcome {
    let test = Fixture::start(Topology::new(), [everything::listener()]).await?;
    let listener = test.app.listener("echo").ok_or("no such id")?;
    assert_eq!((listener.health().state, listener.concurrency()), (ListenerState::Stopped, 8));

    listener.start().await?;
    test.app.template().convert_and_send("", "in", "hi").await?;
    let reply = test.app.template().receive_and_convert::<String>("out").timeout(PATIENCE).await?;
    assert_eq!(reply.as_deref(), Some("HI! inner middle outer"));
    Ok(())
}

macro_rules! summing {
    ($name:ident, $queue:literal, $batch:ty) => {
        #[rabbit_listener(queues = $queue, batch_size = 3, batch_wait = PATIENCE)]
        async fn $name(numbers: $batch, seen: State<Seen>) -> Outcome {
            Ok(seen.send(numbers.iter().map(|number| number.0).sum::<u32>().to_string())?)
        }
    };
}
summing!(sum, "numbers", Batch<Payload<u32>>);

#[tokio::test]
async fn a_batch_listener_from_a_macro_of_the_user() -> Outcome {
    let mut test = Fixture::start(QueueBuilder::durable("numbers"), [sum::listener()]).await?;
    for number in 1..=3 {
        test.app.template().convert_and_send("", "numbers", &number).await?;
    }
    assert_eq!(test.next().await?, "6");
    Ok(())
}

#[rabbit_listener(bind(queue = "opaque"))]
async fn r#loop(text: String) -> Result<impl serde::Serialize, BoxError> {
    Ok([text])
}

#[tokio::test]
async fn a_raw_name_and_a_return_type_that_has_no_name() -> Outcome {
    let test = Fixture::start(Topology::new(), [r#loop::listener()]).await?;
    assert!(test.app.listener("loop").is_some());
    let reply: Vec<String> = test.app.template().convert_send_and_receive("", "opaque", "a").timeout(PATIENCE).await?;
    assert_eq!(reply, ["a"]);
    Ok(())
}
