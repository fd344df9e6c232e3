//! Tests that share a broker do not meet.

use std::{net::Ipv4Addr, thread};

use amqp_rabbit::{prelude::*, test::*};
use futures::executor::block_on;
use tokio::net::TcpSocket;

use super::{assert_says, failure_of, queues};

/// Runs tests side by side that declare one name in ways that clash, and leave messages behind. Some of them fail.
fn clash(test: impl Fn() -> RabbitTest + Sync) {
    let body = async |rabbit: Rabbit, number: u64| {
        // Not the kit's admin: whatever a test connects with must be cleaned up after.
        let admin = RabbitAdmin::connect(RabbitConfig::from_url(rabbit.url())?).await?;
        anyhow::ensure!(admin.queue_info("kit.orders").await?.is_none(), "another test's queue is here");
        let exchange = if number.is_multiple_of(2) { ExchangeBuilder::topic } else { ExchangeBuilder::direct };
        let topology = Topology::new()
            .with(exchange("kit.shop"))
            .with(QueueBuilder::durable("kit.orders").max_length(10 + number))
            .with(QueueBuilder::non_durable("kit.mine").exclusive())
            .with(BindingBuilder::bind("kit.orders").to("kit.shop").with("order"));
        admin.declare(topology).await?;
        for _ in 0..2 {
            rabbit.template().convert_and_send("kit.shop", "order", &number).await?;
        }
        anyhow::Ok(rabbit.expect::<u64>("kit.orders").await)
    };
    thread::scope(|scope| {
        for number in 0..4 {
            let run = async move |rabbit: Rabbit| -> () { panic!("got {:?}", body(rabbit, number).await) };
            let test = &test;
            scope.spawn(move || assert_says(&failure_of(|| test().run(run)), &[&format!("got Ok({number})")]));
        }
    });
}

#[test]
fn each_test_has_its_own_queues() {
    clash(RabbitTest::new);
}

#[test]
fn with_no_management_api_tests_take_turns_and_remove_only_what_they_made() -> anyhow::Result<()> {
    // This gives the inner tests a virtual host to share, on either broker.
    RabbitTest::new().run(async |rabbit: Rabbit| {
        let (admin, url) = (rabbit.admin(), rabbit.url());
        let standing = queues(["standing"]).with(ExchangeBuilder::fanout("standing"));
        admin.declare(standing.clone()).await?;

        tokio::task::spawn_blocking(move || {
            let test = || RabbitTest::new().url(&url).management_url("none");
            clash(test);
            test().run(async |rabbit: Rabbit| rabbit.admin().declare(standing).await)
        })
        .await??;

        assert!(admin.queue_info("kit.orders").await?.is_none());
        assert!(admin.queue_info("standing").await?.is_some());
        let send = |exchange| rabbit.template().convert_and_send(exchange, "", "one").allow_unroutable();
        assert!(matches!(send("kit.shop").await, Err(SendError::Refused { code: 404, .. })));
        Ok(send("standing").await?)
    })
}

#[test]
fn nothing_of_a_failed_test_can_be_reached_afterwards() {
    let mut config = None;
    let failure = failure_of(|| {
        RabbitTest::new().run(async |rabbit: Rabbit| -> () {
            // A bundled broker's port may go to another program, so only a virtual host is looked for.
            config = Some(rabbit.config()).filter(|it| it.connection.vhost.starts_with("amqp-rabbit-test-"));
            panic!("as planned");
        })
    });
    assert_says(&failure, &["as planned"]);
    if let Some(config) = config {
        let connected = tokio::runtime::Runtime::new().unwrap().block_on(RabbitTemplate::connect(config));
        assert_says(&connected.unwrap_err().to_string(), &["530", "not found"]);
    }
}

#[test]
fn a_test_with_controls_ignores_the_url() {
    let other = block_on(Broker::start()).unwrap();
    let test = || RabbitTest::new().url(other.url()).management_url("none");
    test().run(async |rabbit: Rabbit| assert!(!rabbit.is_bundled()));
    test().run(async |rabbit: Rabbit, _: Broker| assert!(rabbit.is_bundled()));
    test().broker(Broker::builder()).run(async |rabbit: Rabbit| assert!(rabbit.is_bundled()));
}

#[test]
fn wrong_settings_are_named_without_their_passwords() -> anyhow::Result<()> {
    let broker = block_on(Broker::start())?;
    let closed = TcpSocket::new_v4()?;
    closed.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let management = format!("http://admin:hunter2@{}", closed.local_addr()?);
    for (url, management, expected) in [
        (broker.url(), management.as_str(), "AMQP_TEST_MANAGEMENT_URL: PUT http://127.0.0.1"),
        (broker.url().replace(":guest", ":hunter2"), "none", "403"),
        (broker.url().replace("amqp://guest:guest", "ftp://guest:hunter2"), "none", "AMQP_TEST_URL"),
    ] {
        let failure = failure_of(|| RabbitTest::new().url(url).management_url(management).run(async |_: Rabbit| ()));
        assert_says(&failure, &["cannot give this test a broker", expected]);
        assert!(!failure.contains("hunter2"), "{failure}");
    }
    Ok(())
}
