//! Runs one test: its runtime, its broker, its deadline and its clean-up.

use std::{
    any::Any,
    env, fmt,
    panic::{self, AssertUnwindSafe},
    time::Duration,
};

use futures::FutureExt;
use tokio::{runtime, time::timeout};

use super::{BrokerBuilder, Rabbit, TestFn, TestResult, environment::Environment};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// How long handlers, connections and blocking tasks get to end. The test may have left them stuck on purpose.
const GRACE: Duration = Duration::from_secs(2);

/// What `#[rabbit_test]` expands to. Use it directly to run one test body with several options.
///
/// ```
/// use amqp_rabbit::{prelude::*, test::*};
///
/// for profile in [Profile::WithoutDelayPlugin, Profile::RabbitMq43] {
///     RabbitTest::new().broker(Broker::builder().profile(profile)).run(async |rabbit: Rabbit| {
///         rabbit.admin().declare(ExchangeBuilder::topic("orders").delayed()).await
///     })?;
/// }
/// # Ok::<(), BoxError>(())
/// ```
#[must_use = "a test does nothing until it is run"]
pub struct RabbitTest {
    timeout: Duration,
    multi_thread: bool,
    broker: Option<BrokerBuilder>,
    url: Option<String>,
    management_url: Option<String>,
}

impl Default for RabbitTest {
    fn default() -> Self {
        let variable = |name| env::var(name).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        Self {
            timeout: DEFAULT_TIMEOUT,
            multi_thread: false,
            broker: None,
            url: variable("AMQP_TEST_URL"),
            management_url: variable("AMQP_TEST_MANAGEMENT_URL"),
        }
    }
}

impl RabbitTest {
    /// The defaults, with `AMQP_TEST_URL` and `AMQP_TEST_MANAGEMENT_URL` as they are now.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the deadline, which is 60 s by default. It starts when the broker is ready.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Runs on tokio's multi-thread runtime instead of its current-thread one.
    pub fn multi_thread(self) -> Self {
        Self { multi_thread: true, ..self }
    }

    /// Runs on a bundled broker with these options, even if a URL is set.
    pub fn broker(self, broker: BrokerBuilder) -> Self {
        Self { broker: Some(broker), ..self }
    }

    /// Stands in for `AMQP_TEST_URL`.
    pub fn url(self, url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..self }
    }

    /// Stands in for `AMQP_TEST_MANAGEMENT_URL`. `"none"` says that there is no management API.
    pub fn management_url(self, url: impl Into<String>) -> Self {
        Self { management_url: Some(url.into()), ..self }
    }

    /// Runs `test` to its end on a runtime of its own. If it fails in any way, the report goes to standard error.
    ///
    /// # Panics
    /// If the test panics or misses its deadline, or no broker can be had.
    #[track_caller]
    pub fn run<Fixtures, F>(self, test: F) -> F::Output
    where
        F: TestFn<Fixtures, Output: TestResult>,
    {
        let environment = match self.url.filter(|_| self.broker.is_none() && !F::NEEDS_BUNDLED_BROKER) {
            Some(url) => Environment::external(&url, self.management_url.as_deref()),
            None => Environment::bundled(self.broker.unwrap_or_default()),
        };
        let environment = match environment {
            Ok(environment) => environment,
            Err(error) => panic!("cannot give this test a broker: {error}"),
        };
        let mut runtime = if self.multi_thread {
            runtime::Builder::new_multi_thread()
        } else {
            runtime::Builder::new_current_thread()
        };
        let runtime = runtime.enable_all().build().expect("cannot start a tokio runtime");

        let (ended, report) = runtime.block_on(async {
            let rabbit = Rabbit::new(&environment, F::NEEDS_BUNDLED_BROKER);
            // Boxed, since a long test's future can be too large to move around on a test thread's stack.
            let mut running = AssertUnwindSafe(Box::pin(test.call(&rabbit))).catch_unwind();
            let ended = timeout(self.timeout, &mut running).await;
            let passed = matches!(&ended, Ok(Ok(result)) if !result.is_failure());
            // A test that is past its deadline still holds what it started, so the report shows that as it is.
            let report = if passed { String::new() } else { rabbit.report().await };
            drop(running);
            let _ = timeout(GRACE, rabbit.close()).await;
            (ended, report)
        });
        runtime.shutdown_timeout(GRACE);
        drop(environment);

        match ended {
            Ok(Ok(result)) => {
                eprint!("{report}");
                result
            }
            Ok(Err(panic)) => {
                eprint!("{report}");
                panic::resume_unwind(with_report(panic, &report))
            }
            Err(_) => panic!("the test missed its deadline of {:?}\n{report}", self.timeout),
        }
    }
}

fn with_report(panic: Box<dyn Any + Send>, report: &str) -> Box<dyn Any + Send> {
    match panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str)) {
        Some(message) => Box::new(format!("{message}\n{report}")),
        None => panic,
    }
}

impl fmt::Debug for RabbitTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The URLs may hold passwords.
        f.debug_struct("RabbitTest")
            .field("timeout", &self.timeout)
            .field("multi_thread", &self.multi_thread)
            .finish_non_exhaustive()
    }
}
