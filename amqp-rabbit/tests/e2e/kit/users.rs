//! Restricted users, the login that `start` keeps, and refusals in the report.

use amqp_rabbit::{Credentials, prelude::*, test::*};
use anyhow::Result;

use super::{assert_says, failure_of, queues};
use crate::rig::{BRIEF, recorder, verdict};

async fn send_as(template: &RabbitTemplate, exchange: &str, key: &str) -> &'static str {
    verdict(&template.convert_and_send(exchange, key, &1).allow_unroutable().await)
}

/// The report's section of refusals.
fn refused_in(report: &str) -> &str {
    let (_, rest) = report.split_once("\nRefused:").expect("no such section");
    rest.split_once("\nMessages:").expect("no section follows").0
}

#[rabbit_test]
async fn a_user_has_only_its_rights(rabbit: Rabbit) -> Result<()> {
    rabbit.admin().declare(queues(["orders", "secrets"])).await?;
    let shop = rabbit.user("shop", Permissions::none().read("^orders$")).await;

    let (listener, mut seen) = recorder("orders");
    let app = rabbit.start(shop.app().listener(listener)).await?;
    rabbit.template().convert_and_send("", "orders", &1).await?;
    seen.next().await;
    assert_eq!(send_as(&app.template(), "amq.topic", "a").await, "403");

    let error = shop.start(rabbit.app().listener(recorder("secrets").0)).await.unwrap_err();
    assert_says(&error.to_string(), &["access to queue 'secrets'", shop.name()]);

    shop.set_permissions(Permissions::none().write(r"^amq\.topic$")).await;
    assert_eq!(send_as(&app.template(), "amq.topic", "a").await, "ok");
    Ok(())
}

#[rabbit_test]
async fn topic_permissions_know_a_user_by_the_name_that_the_test_gave(rabbit: Rabbit) -> Result<()> {
    let shop = rabbit.user("shop", Permissions::all()).await;
    shop.set_topic_permissions(TopicPermissions::on("amq.topic").write(r"^{username}\.")).await;
    let template = RabbitTemplate::connect(shop.config()).await?;
    assert_eq!(send_as(&template, "amq.topic", "shop.placed").await, "ok");
    assert_eq!(send_as(&template, "amq.topic", "bank.paid").await, "403");
    assert_says(refused_in(&rabbit.report().await), &["access to topic 'bank.paid'"]);
    Ok(())
}

#[rabbit_test]
async fn any_name_works_in_a_url_and_debug_shows_no_password(rabbit: Rabbit) -> Result<()> {
    let odd = rabbit.user("a/b@c:d %41?é", Permissions::all()).await;
    let template = RabbitTemplate::connect(RabbitConfig::from_url(odd.url())?).await?;
    template.send("amq.topic", "a", Message::new("").with_user_id(odd.name())).allow_unroutable().await?;
    assert!(!format!("{odd:?} {:?} {}", odd.config(), rabbit.report().await).contains(odd.password()));

    odd.set_limit(UserLimit::Connections, Some(0)).await;
    let impatient = odd.app().configure(|config| config.startup_timeout(Duration::ZERO));
    assert_says(&rabbit.start(impatient).await.unwrap_err().to_string(), &["limit"]);
    odd.set_limit(UserLimit::Connections, None).await;
    rabbit.start(odd.app()).await?;
    Ok(())
}

#[rabbit_test]
async fn start_keeps_each_kind_of_chosen_login(rabbit: Rabbit) -> Result<()> {
    let shop = rabbit.user("shop", Permissions::none()).await;
    let file = tempfile::NamedTempFile::new()?;
    for (password, is_right) in [(shop.password(), true), ("hunter2", false)] {
        std::fs::write(&file, password)?;
        let credentials = Credentials::new("shop", password);
        for config in [
            RabbitConfig::default().credentials("shop", password),
            RabbitConfig::default().credentials("shop", "unused").password_file(file.path()),
            RabbitConfig::default().credentials_provider(move || std::future::ready(Ok(credentials.clone()))),
        ] {
            let started = rabbit.start(RabbitApp::new(config)).await;
            if is_right {
                assert_eq!(send_as(&started?.template(), "amq.topic", "a").await, "403");
            } else {
                assert_says(&started.unwrap_err().to_string(), &["403", shop.name()]);
            }
        }
    }
    let report = rabbit.report().await;
    assert_says(refused_in(&report), &["Login was refused", shop.name()]);
    assert!(!report.contains("hunter2"));
    Ok(())
}

#[rabbit_test]
async fn guest_with_a_wrong_password_is_a_chosen_login(rabbit: Rabbit) {
    let app = RabbitApp::new(RabbitConfig::default().credentials("guest", "not this one"));
    assert_says(&rabbit.start(app).await.unwrap_err().to_string(), &["403", "guest"]);
}

#[rabbit_test]
async fn a_user_with_the_name_of_the_tests_own_login_is_another_user(rabbit: Rabbit) -> Result<()> {
    let namesake = rabbit.user(&rabbit.config().connection.credentials.username, Permissions::none()).await;
    assert!(rabbit.start(namesake.app().topology(queues(["orders"]))).await.is_err());
    rabbit.start(rabbit.app().topology(queues(["orders"]))).await?;
    Ok(())
}

#[test]
fn a_refusal_that_the_app_swallowed_is_in_the_report_once_and_the_user_is_deleted() {
    let mut login = None;
    let failure = failure_of(|| {
        RabbitTest::new().run(async |rabbit: Rabbit| {
            rabbit.admin().declare(queues(["orders", "shipped"])).await?;
            let shop = rabbit.user("shop", Permissions::none().read("^orders$")).await;
            login = (!rabbit.is_bundled()).then(|| shop.config());
            let ship = async |_: Message, template: RabbitTemplate| {
                let _ = template.convert_and_send("", "shipped", &1).await;
                let _ = template.admin().declare(queues(["audit"])).await;
            };
            rabbit.start(shop.app().listener(Listener::new(ship).queues("orders"))).await?;
            for _ in 0..3 {
                rabbit.template().convert_and_send("", "orders", &1).await?;
            }
            rabbit.idle().await;
            rabbit.within(BRIEF).expect_message("shipped").await;
            anyhow::Ok(())
        })
    });
    let refused = refused_in(&failure);
    assert_says(refused, &["user \"shop", "access to queue 'audit'"]);
    assert_eq!(refused.matches("access to exchange 'amq.default'").count(), 1, "{refused}");

    // A user that was left would get as far as the missing virtual host, which is a 530.
    if let Some(config) = login {
        let connected = tokio::runtime::Runtime::new().unwrap().block_on(RabbitTemplate::connect(config));
        assert_says(&connected.unwrap_err().to_string(), &["Login was refused"]);
    }
}

#[rabbit_test]
async fn the_bundled_broker_names_the_right_that_any_client_lacks(rabbit: Rabbit, _: Broker) -> Result<()> {
    assert!(rabbit.admin().queue_info("absent").await?.is_none());
    assert_eq!(refused_in(&rabbit.report().await), " none");

    let shop = rabbit.user("shop", Permissions::none()).await;
    let template = RabbitTemplate::connect(RabbitConfig::from_url(shop.url())?).await?;
    assert_eq!(send_as(&template, "amq.topic", "a").await, "403");
    assert_says(refused_in(&rabbit.report().await), &[r#"user "shop": write access to exchange 'amq.topic'"#]);
    Ok(())
}

#[test]
fn with_no_management_api_the_helpers_say_what_they_need() {
    let other = futures::executor::block_on(Broker::start()).unwrap();
    let test = RabbitTest::new().url(other.url()).management_url("none");
    let failure = failure_of(|| test.run(async |rabbit: Rabbit| _ = rabbit.user("shop", Permissions::all()).await));
    assert_says(&failure, &[file!(), r#"to make user "shop""#, "rabbitmq_management", "AMQP_TEST_MANAGEMENT_URL"]);
}
