//! A test under a production export.

use amqp_rabbit::{prelude::*, test::*};
use anyhow::Result;

use super::{assert_says, failure_of, queues};
use crate::rig::{drain, verdict};

const PRODUCTION: &str = include_str!("production.json");
/// The file has only its hash.
const SHOP_PASSWORD: &str = "the real one";

fn app_as(user: &str, password: &str) -> RabbitApp {
    RabbitApp::new(RabbitConfig::default().credentials(user, password).vhost("sales"))
}

#[rabbit_test]
async fn one_virtual_host_of_the_file_becomes_the_tests_own(rabbit: Rabbit) -> Result<()> {
    rabbit.import_definitions_of("sales", PRODUCTION).await;
    let template = rabbit.template();
    for number in 0..3 {
        template.convert_and_send("events", "any", &number).await?;
    }
    assert_eq!(drain::<u32>(&template, "orders").await?, [1, 2]);
    assert_eq!(drain::<u32>(&template, "audit").await?, [2]);
    assert!(rabbit.admin().queue_info("payments").await?.is_none());

    rabbit.admin().declare(queues(["third"])).await?;
    assert_says(&rabbit.admin().declare(queues(["fourth"])).await.unwrap_err().to_string(), &["queue limit"]);
    Ok(())
}

#[rabbit_test]
async fn a_user_of_the_file_has_its_rights_with_or_without_its_password(rabbit: Rabbit) -> Result<()> {
    let production = rabbit.import_definitions_of("sales", PRODUCTION).await;
    let shop = production.user("shop");
    let apps = [shop.start(app_as("shop", "unknown")).await?, rabbit.start(app_as("shop", SHOP_PASSWORD)).await?];
    for app in &apps {
        let send = async |exchange, key| verdict(&app.template().convert_and_send(exchange, key, &1).await);
        assert_eq!(send("events", "sales.shop.placed").await, "ok");
        assert_eq!(send("events", "sales.bank.paid").await, "403");
        assert_eq!(send("", "orders").await, "403");
    }

    shop.set_permissions(Permissions::all()).await;
    for app in &apps {
        app.template().convert_and_send("", "orders", &1).await?;
    }
    // A connection limit is waited out, by default for 30 s.
    let over_limit = production.user("batch").app().configure(|config| config.startup_timeout(Duration::ZERO));
    assert_says(&rabbit.start(over_limit).await.unwrap_err().to_string(), &["limit"]);
    Ok(())
}

#[rabbit_test]
async fn a_wrong_password_and_a_user_of_another_virtual_host_are_refused(rabbit: Rabbit) {
    rabbit.import_definitions_of("sales", PRODUCTION).await;
    for (user, password) in [("shop", "wrong"), ("batch", ""), ("bank", "the real one")] {
        assert_says(&rabbit.start(app_as(user, password)).await.unwrap_err().to_string(), &["403", user]);
    }
}

#[rabbit_test]
async fn the_files_guest_is_not_the_tests_own_login(rabbit: Rabbit) -> Result<()> {
    rabbit.import_definitions_of("sales", PRODUCTION).await;
    RabbitAdmin::connect(rabbit.config()).await?.declare(queues(["mine"])).await?;
    let theirs = rabbit.start(app_as("guest", "not guest")).await?;
    assert_eq!(verdict(&theirs.template().convert_and_send("", "mine", &1).await), "403");
    Ok(())
}

#[rabbit_test]
async fn no_user_of_the_file_is_an_administrator(rabbit: Rabbit, broker: Broker) {
    let guest = rabbit.import_definitions_of("sales", PRODUCTION).await.user("guest");
    assert_eq!(broker.user(guest.name()).await.unwrap().tags, ["impersonator"]);
    assert_eq!(broker.vhosts().await, ["/"]);
}

#[rabbit_test]
async fn the_export_of_a_single_virtual_host_needs_no_name(rabbit: Rabbit) -> Result<()> {
    let file = r#"{"queues": [{"name": "orders", "durable": true, "auto_delete": false, "arguments": {}}]}"#;
    rabbit.import_definitions(file).await;
    assert!(rabbit.admin().queue_info("orders").await?.is_some());
    Ok(())
}

#[test]
fn a_file_that_cannot_be_used_says_why_and_shows_no_password() {
    let bad_limit = r#"{"users": [{"name": "a", "password": "hunter2", "limits": {"max-nothing": 1}}],
        "permissions": [{"user": "a", "configure": "(", "write": "", "read": ""}]}"#;
    for (file, expected) in [
        (PRODUCTION, r#"{"bank", "sales"}. Name one with Rabbit::import_definitions_of"#),
        ("definitions.json", "not its path"),
        ("[]", "no list"),
        (r#"{"users": ["hunter2"]}"#, "not a list of objects"),
        (bad_limit, "to import the definitions"),
    ] {
        let failure = failure_of(|| RabbitTest::new().run(async |it: Rabbit| _ = it.import_definitions(file).await));
        assert_says(&failure, &[file!(), expected]);
        assert!(!failure.contains("hunter2"), "{failure}");
    }
    let misnamed = async |rabbit: Rabbit| _ = rabbit.import_definitions_of("sale", PRODUCTION).await;
    assert_says(&failure_of(|| RabbitTest::new().run(misnamed)), &["has only the virtual hosts"]);
}
