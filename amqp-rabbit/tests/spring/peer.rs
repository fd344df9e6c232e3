//! The Spring peer: one JVM, in which each test in turn boots an application of its own.

use std::{
    fs::File,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    sync::{LazyLock, Mutex, PoisonError},
};

use amqp_rabbit::test::{Rabbit, RabbitTest};
use anyhow::{Context, Result, bail};
use serde_json::{Value as Json, json};

const JAR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../peers/spring/target/spring-peer.jar");
const LOG: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/spring-peer.log");

/// It exits when its input ends, which is when the tests do.
static JVM: LazyLock<Mutex<Jvm>> = LazyLock::new(|| Mutex::new(Jvm::start()));

struct Jvm {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Jvm {
    fn start() -> Self {
        assert!(Path::new(JAR).exists(), "the Spring peer is not built; run .ci/spring");
        let mut process = Command::new("java")
            .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-jar", JAR, "interop"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(LOG).expect("cannot create the peer's log"))
            .spawn()
            .expect("cannot run java");
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut jvm = Self { process, answers };
        // The first boot loads the classes, which should not count against a test's deadline.
        jvm.ask(&json!({"op": "boot", "arguments": []})).expect("the peer does not boot");
        jvm
    }

    fn ask(&mut self, command: &Json) -> Result<Json> {
        writeln!(self.process.stdin.as_ref().expect("it is piped"), "{command}")?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let mut answer: Json = serde_json::from_str(&line).with_context(|| format!("no answer; see {LOG}"))?;
        match answer["error"].as_str() {
            Some(error) => bail!("Spring failed: {error}\ncommand: {command}"),
            None => Ok(answer["ok"].take()),
        }
    }
}

/// Runs a test with a Spring application on the test's broker.
pub(crate) fn with_spring(test: impl AsyncFnOnce(Rabbit, Spring) -> Result<()>) {
    with_spring_on(RabbitTest::new(), test);
}

/// Not `#[rabbit_test]`, whose deadline would include the wait for a turn.
pub(crate) fn with_spring_on(options: RabbitTest, test: impl AsyncFnOnce(Rabbit, Spring) -> Result<()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    LazyLock::force(&JVM);
    let outcome = options.run(async |rabbit: Rabbit| {
        Spring.boot(&[format!("--spring.rabbitmq.addresses={}", rabbit.url())]).await?;
        test(rabbit, Spring).await?;
        Spring.ask("close", json!({})).await
    });
    outcome.unwrap();
}

/// The commands of `peers/spring/README.md`.
#[derive(Clone, Copy)]
pub(crate) struct Spring;

impl Spring {
    pub(crate) async fn ask(self, op: &str, mut command: Json) -> Result<Json> {
        command["op"] = op.into();
        tokio::task::spawn_blocking(move || JVM.lock().unwrap().ask(&command)).await?
    }

    pub(crate) async fn boot(self, arguments: &[String]) -> Result<Json> {
        self.ask("boot", json!({"arguments": arguments})).await
    }

    /// Sends to a queue, by the default exchange.
    pub(crate) async fn send(self, queue: &str, command: Json) -> Result<Json> {
        self.ask("send", addressed(queue, command)).await
    }

    /// Sends a request to a queue, and returns the reply.
    pub(crate) async fn call(self, queue: &str, command: Json) -> Result<Json> {
        arrived(self.ask("call", addressed(queue, command)).await?, "the reply")
    }

    /// Declares a queue, and starts the `@RabbitListener` that is called `handler` on it.
    pub(crate) async fn listen(self, queue: &str, handler: &str, mut command: Json) -> Result<Json> {
        self.ask("queue", json!({"name": queue})).await?;
        (command["queue"], command["handler"]) = (queue.into(), handler.into());
        self.ask("listen", command).await
    }

    /// What the listener of a queue is given next.
    pub(crate) async fn next(self, queue: &str) -> Result<Json> {
        arrived(self.ask("next", json!({"queue": queue})).await?, queue)
    }

    pub(crate) async fn receive(self, queue: &str) -> Result<Json> {
        arrived(self.ask("receive", json!({"queue": queue})).await?, queue)
    }
}

fn addressed(queue: &str, mut command: Json) -> Json {
    (command["exchange"], command["key"]) = ("".into(), queue.into());
    command
}

fn arrived(message: Json, awaited: &str) -> Result<Json> {
    Some(message).filter(|message| !message.is_null()).with_context(|| format!("Spring waited in vain for {awaited}"))
}
