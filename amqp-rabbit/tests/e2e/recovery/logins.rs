//! Passwords from files, and logins that expire. `tests/oauth.rs` has real tokens on RabbitMQ.

use std::sync::atomic::{AtomicU32, Ordering};

use amqp_rabbit::{ConnectError, ConnectionRole, Credentials, prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

const LIFETIME: Duration = Duration::from_secs(2);

/// The test's own user with a wrong password, and the right one.
fn without_password(rabbit: &Rabbit) -> (RabbitConfig, String) {
    let Credentials { username, password, .. } = rabbit.config().connection.credentials;
    (rabbit.config().credentials(username, "not this one"), password)
}

#[rabbit_test]
async fn a_password_file_is_read_as_editors_and_shells_write_it(rabbit: Rabbit) -> Result<()> {
    let (file, (config, password)) = (tempfile::NamedTempFile::new()?, without_password(&rabbit));
    let plain = ["", "\n", "\r\n", "\n \n"].map(|end| format!("{password}{end}").into_bytes());
    let with_mark = format!("\u{feff}{password}\r\n");
    let utf16 = with_mark.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in plain.into_iter().chain([with_mark.into_bytes(), utf16]) {
        std::fs::write(&file, bytes)?;
        RabbitTemplate::connect(config.clone().password_file(file.path())).await?.close().await;
    }
    Ok(())
}

#[rabbit_test]
async fn a_password_file_that_cannot_be_used_is_named_and_never_shown(rabbit: Rabbit) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let huge = "hunter2".repeat(10_000);
    for (name, bytes, cause) in [
        ("absent", None, "No such file"),
        ("blank", Some(&b"\n"[..]), "empty"),
        ("lines", Some(b"user\nhunter2\n"), "more than one line"),
        ("binary", Some(b"hunter2\xFF"), "not UTF-8"),
        ("huge", Some(huge.as_bytes()), "64 KiB"),
    ] {
        let path = folder.path().join(name);
        bytes.map(|bytes| std::fs::write(&path, bytes)).transpose()?;
        let config = rabbit.config().password_file(path).startup_timeout(BRIEF);
        let error = RabbitTemplate::connect(config).await.unwrap_err();
        assert!(matches!(error, ConnectError::PasswordFile { .. }), "{error:?}");
        assert_mentions(&error, &[name, cause]);
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
    Ok(())
}

#[rabbit_test]
async fn a_stray_space_in_a_password_file_is_named_when_the_login_is_refused(rabbit: Rabbit) -> Result<()> {
    let (file, (config, password)) = (tempfile::NamedTempFile::new()?, without_password(&rabbit));
    std::fs::write(&file, format!("{password} \r\n"))?;
    let config = config.password_file(file.path()).startup_timeout(Duration::ZERO);
    assert_mentions(RabbitTemplate::connect(config).await.unwrap_err(), &["ends with a space"]);
    Ok(())
}

#[rabbit_test]
async fn a_password_file_is_read_again_at_each_connect(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let rotate = async |password: &str| {
        broker.add_user("app", password).await;
        std::fs::write(&file, password)
    };
    rotate("first").await?;
    let template = connect(rabbit.config().credentials("app", "").password_file(file.path()), &["orders"]).await?;
    let mut events = template.events();

    rotate(" second, with spaces ").await?;
    broker.drop_connections().await;
    until_connected(&mut events, ConnectionRole::Publishing).await;
    Ok(template.convert_and_send("", "orders", &1).await?)
}

#[rabbit_test]
async fn a_login_is_refreshed_on_its_connection_though_the_provider_fails_once(rabbit: Rabbit) -> Result<()> {
    let (tell, mut asked) = probe();
    let (credentials, calls) = (rabbit.config().connection.credentials, AtomicU32::new(0));
    let config = rabbit.config().credentials_provider(move || {
        tell.tell(());
        std::future::ready(match calls.fetch_add(1, Ordering::Relaxed) {
            2 => Err("the vault is sealed".into()),
            _ => Ok(credentials.clone().expires_in(LIFETIME)),
        })
    });
    let template = RabbitTemplate::connect(config).await?;
    let mut events = template.events();
    asked.take(5).await;
    template.convert_and_send("", "nobody", &1).allow_unroutable().await?;
    assert_eq!(cancel_after(1, events.recv()).await, None);
    Ok(())
}

#[rabbit_test]
async fn an_app_works_past_the_expiry_of_its_first_token(rabbit: Rabbit, broker: Broker) -> Result<()> {
    const HOUR: Duration = Duration::from_secs(60 * 60);
    rabbit.admin().declare(QueueBuilder::durable("orders")).await?;
    rabbit.user("shop", Permissions::all()).await;
    broker.add_token("shop", "first", HOUR).await?;
    broker.add_token("shop", "second", HOUR * 10).await?;

    // The broker's clock ends a token, and real time has the client ask for the next.
    let (issue, issued) = tokio::sync::watch::channel("first");
    let (tell, mut asked) = probe();
    let config = rabbit.config().credentials_provider(move || {
        tell.tell(());
        std::future::ready(Ok(Credentials::new("shop", *issued.borrow()).expires_in(LIFETIME)))
    });
    let (listener, mut seen) = recorder("orders");
    let app = rabbit.start(RabbitApp::new(config).listener(listener)).await?;
    app.template().convert_and_send("", "orders", &1).await?;
    seen.next().await;
    let connection_ids = async || Vec::from_iter(broker.connections().await.iter().map(|it| it.id));
    let before = connection_ids().await;

    issue.send_replace("second");
    asked.so_far();
    // Each of the two connections asks again only after it has sent the token that it got.
    asked.take(4).await;
    broker.advance(HOUR * 2).await;

    app.template().convert_and_send("", "orders", &2).await?;
    seen.next().await;
    app.template().admin().declare(QueueBuilder::durable("later")).await?;
    assert_eq!(connection_ids().await, before);
    assert_mentions(rabbit.report().await, &["Refused: none"]);
    Ok(())
}

#[rabbit_test]
async fn a_login_of_another_user_takes_a_new_connection_and_fails_no_send(
    rabbit: Rabbit,
    broker: Broker,
) -> Result<()> {
    broker.add_user("lease-1", "a").await;
    broker.add_user("lease-2", "b").await;
    connect(rabbit.config(), &["orders"]).await?;
    let calls = AtomicU32::new(0);
    let config = rabbit.config().credentials_provider(move || {
        std::future::ready(Ok(match calls.fetch_add(1, Ordering::Relaxed) {
            0 => Credentials::new("lease-1", "a").expires_in(LIFETIME),
            _ => Credentials::new("lease-2", "b"),
        }))
    });
    let template = RabbitTemplate::connect(config).await?;
    let channels_of = async |user: &str| {
        let connections = broker.connections().await;
        connections.iter().filter(|connection| connection.user == user).map(|it| it.channels).sum::<usize>()
    };

    let mut sent = 0;
    while channels_of("lease-2").await == 0 || channels_of("lease-1").await > 0 {
        let sends = (sent..sent + 100).map(|number| template.convert_and_send("", "orders", &number.to_string()));
        template.send_all(sends).await.into_iter().collect::<Result<(), _>>()?;
        sent += 100;
    }
    assert_eq!(numbers_in(&rabbit.template(), "orders").await?, Vec::from_iter(0..sent));

    template.close().await;
    until(async || broker.connections().await.iter().all(|connection| !connection.user.starts_with("lease"))).await;
    Ok(())
}

#[rabbit_test]
async fn a_login_that_cannot_be_refreshed_leaves_the_app_not_ready_until_it_can(rabbit: Rabbit) -> Result<()> {
    let (seal, sealed) = tokio::sync::watch::channel(false);
    let credentials = rabbit.config().connection.credentials;
    let config = rabbit.config().credentials_provider(move || {
        let fresh = credentials.clone().expires_in(LIFETIME);
        std::future::ready(if *sealed.borrow() { Err("the vault is sealed".into()) } else { Ok(fresh) })
    });
    let template = RabbitTemplate::connect(config).await?;

    seal.send_replace(true);
    until(async || template.health().reason.is_some_and(|reason| reason.contains("sealed"))).await;
    let waiting = template.convert_and_send("", "nobody", &1).allow_unroutable().enqueue().await;
    seal.send_replace(false);
    Ok(waiting.await?)
}
