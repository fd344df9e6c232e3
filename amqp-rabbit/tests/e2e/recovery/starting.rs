//! The first connection, credentials, and what errors and logs give away.

use amqp_rabbit::{ConnectError, ConnectionRole, Credentials, prelude::*, test::*};
use anyhow::Result;

use crate::rig::*;

const PASSWORD: &str = "hunter2-secret";

#[rabbit_test]
async fn a_wrong_password_or_virtual_host_fails_at_once_and_by_name(rabbit: Rabbit) -> Result<()> {
    let patient = rabbit.config().startup_timeout(PATIENCE * 2);
    for (config, code, name) in [
        (patient.clone().credentials("stranger", PASSWORD), 403, "stranger"),
        (patient.vhost("nowhere"), 530, "nowhere"),
    ] {
        let error = soon(RabbitTemplate::connect(config.clone())).await.unwrap_err();
        assert!(matches!(error, ConnectError::Refused { code: got, .. } if got == code), "{error:?}");
        assert_mentions(&error, &[name]);
        assert!(!format!("{error} {error:?} {config:?}").contains(PASSWORD));
        assert_mentions(soon(RabbitApp::new(config).start()).await.unwrap_err(), &[name]);
    }
    Ok(())
}

#[rabbit_test]
async fn a_setting_that_cannot_work_fails_before_dialling(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let error = RabbitTemplate::connect(rabbit.config().frame_max(4096)).await.unwrap_err();
    assert!(matches!(error, ConnectError::Config(_)), "{error:?}");
    assert_eq!(broker.connections().await, []);
    Ok(())
}

#[rabbit_test]
async fn the_first_start_waits_for_the_broker_and_names_it_on_giving_up(rabbit: Rabbit) -> Result<()> {
    let proxy = Proxy::start(rabbit.config()).await?;
    proxy.shut();
    let waiting = tokio::spawn(RabbitTemplate::connect(proxy.config()));
    let error = RabbitTemplate::connect(proxy.config().startup_timeout(BRIEF)).await.unwrap_err();
    assert!(error.is_transient());
    assert_mentions(error, &[&proxy.address().to_string()]);
    proxy.reopen();
    assert!(waiting.await??.health().ready);
    Ok(())
}

#[rabbit_test]
async fn a_connection_limit_is_named_and_waited_out_at_the_start_and_after_a_cut(rabbit: Rabbit) -> Result<()> {
    let shop = rabbit.user("shop", Permissions::all()).await;
    let proxy = Proxy::start(shop.config()).await?;
    shop.set_limit(UserLimit::Connections, Some(0)).await;
    let waiting = tokio::spawn(RabbitTemplate::connect(proxy.config()));
    let error = RabbitTemplate::connect(proxy.config().startup_timeout(Duration::ZERO)).await.unwrap_err();
    assert!(matches!(error, ConnectError::ConnectionLimit { .. }) && error.is_transient(), "{error:?}");
    assert_mentions(error, &["user connection limit (0)"]);
    shop.set_limit(UserLimit::Connections, None).await;
    let template = waiting.await??;

    rabbit.set_limit(VhostLimit::Connections, Some(0)).await;
    proxy.cut();
    until(async || template.health().reason.is_some_and(|reason| reason.contains("at a connection limit"))).await;
    let pending = template.convert_and_send("", "nobody", &1).allow_unroutable().enqueue().await;
    rabbit.set_limit(VhostLimit::Connections, None).await;
    Ok(pending.await?)
}

#[rabbit_test]
async fn a_port_that_speaks_another_protocol_is_called_that(rabbit: Rabbit) -> Result<()> {
    let web_server = Proxy::relaying(rabbit.config(), async |mut client, _| {
        tokio::io::AsyncWriteExt::write_all(&mut client, b"HTTP/1.1 400 Bad Request\r\n\r\n").await?;
        std::future::pending().await
    });
    let web_server = web_server.await?;
    let error = RabbitTemplate::connect(web_server.config().startup_timeout(BRIEF * 5)).await.unwrap_err();
    assert_mentions(error, &["does not speak AMQP"]);
    Ok(())
}

#[rabbit_test]
async fn a_url_that_ends_in_a_slash_means_the_default_virtual_host(broker: Broker) -> Result<()> {
    let _template = RabbitTemplate::connect(RabbitConfig::from_url(format!("amqp://{}/", broker.addr()))?).await?;
    assert_eq!(broker.connections().await[0].vhost, "/");
    let error = RabbitConfig::from_url(format!("amqp://app:{PASSWORD}@{}/?hartbeat=5", broker.addr())).unwrap_err();
    assert!(!format!("{error} {error:?}").contains(PASSWORD));
    Ok(())
}

#[rabbit_test]
async fn the_broker_sees_the_name_and_the_limits_that_were_asked_for(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let config = rabbit.config().connection_name("shop").channel_max(9).frame_max(1 << 30);
    let _template = connect(config, &["orders"]).await?;
    let connections = broker.connections().await;
    let names: Vec<_> = connections.iter().filter_map(|connection| connection.name.as_deref()).collect();
    assert_eq!(names, ["shop (publishing)", "shop (consuming)"]);
    let first = &connections[0];
    assert_eq!((first.heartbeat.as_secs(), first.channel_max, first.frame_max), (10, 9, 131_072));
    Ok(())
}

#[rabbit_test]
async fn dropping_a_template_or_cancelling_its_start_leaves_no_connection(
    rabbit: Rabbit,
    broker: Broker,
) -> Result<()> {
    for turns in 1..30 {
        cancel_after(turns, RabbitTemplate::connect(rabbit.config())).await;
    }
    let template = connect(rabbit.config(), &["orders", "replies"]).await?.on_confirm(async |_| {});
    let mut events = template.events();
    template.convert_and_send("", "orders", &1).delay(BRIEF).await?;
    for template in [template.clone(), template.with_reply_queue("replies")] {
        assert!(template.convert_send_and_receive::<u32>("", "orders", &1).timeout(BRIEF).await.is_err());
    }
    soon(broker.wait_until(|| async { broker.connections().await.is_empty() })).await?;
    while soon(events.recv()).await.is_some() {}
    Ok(())
}

#[rabbit_test]
async fn the_provider_is_asked_at_each_connect_and_may_fail_or_panic(rabbit: Rabbit, broker: Broker) -> Result<()> {
    let calls = std::sync::atomic::AtomicU32::new(0);
    let config = rabbit.config().credentials_provider(move || {
        std::future::ready(match calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            0 => Ok(Credentials::new("app", "first")),
            1 => Err("the vault is sealed".into()),
            2 => panic!("a fault in the provider"),
            3 => Ok(Credentials::new("app", "stale")),
            _ => Ok(Credentials::new("app", "second")),
        })
    });
    broker.add_user("app", "first").await;
    let template = RabbitTemplate::connect(config).await?;
    let mut events = template.events();
    broker.add_user("app", "second").await;
    broker.drop_connections().await;
    until_connected(&mut events, ConnectionRole::Publishing).await;
    assert_eq!(broker.connections().await[0].user, "app");
    Ok(())
}

#[rabbit_test]
async fn a_provider_that_fails_or_hangs_is_blamed_for_it(rabbit: Rabbit) -> Result<()> {
    let config = rabbit.config().startup_timeout(BRIEF * 5).connect_timeout(BRIEF / 10);
    let failing = config.clone().credentials_provider(async || Err("the vault is sealed".into()));
    let hanging = config.credentials_provider(std::future::pending);
    let (failing, hanging) = tokio::join!(RabbitTemplate::connect(failing), RabbitTemplate::connect(hanging));
    assert_mentions(failing.unwrap_err(), &["credentials provider", "sealed"]);
    assert_mentions(hanging.unwrap_err(), &["credentials provider", "no answer"]);
    Ok(())
}

/// The log is the whole process's, lapin's threads included, so the logins run in a process of their own.
#[test]
fn no_password_reaches_the_log_at_any_level() -> Result<()> {
    const IN_CHILD: &str = "AMQP_TEST_LOG_LOGINS";
    if std::env::var_os(IN_CHILD).is_some() {
        tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(std::io::stdout).init();
        return tokio::runtime::Runtime::new()?.block_on(log_in_and_be_refused());
    }
    let this_test = "recovery::starting::no_password_reaches_the_log_at_any_level";
    let mut child = std::process::Command::new(std::env::current_exe()?);
    let output = child.args([this_test, "--exact", "--nocapture"]).env(IN_CHILD, "1").output()?;
    let log = String::from_utf8(output.stdout)?;
    assert!(output.status.success(), "{log}");
    assert_mentions(&log, &["connection lost", "cannot connect", "lapin"]);
    let as_numbers = format!("{:?}", PASSWORD.as_bytes());
    let leak = log.lines().find(|line| line.contains(PASSWORD) || line.contains(as_numbers.trim_matches(['[', ']'])));
    assert_eq!(leak, None);
    Ok(())
}

async fn log_in_and_be_refused() -> Result<()> {
    let broker = Broker::builder().user("app", PASSWORD).start().await?;
    let template = RabbitTemplate::connect(RabbitConfig::from_url(format!("amqp://app:{PASSWORD}@{}", broker.addr()))?);
    let template = template.await?;
    broker.add_user("app", "changed").await;
    broker.drop_connections().await;
    until(|| async { template.health().reason.is_some_and(|reason| reason.contains("refused user")) }).await;
    tracing::info!(?template, health = ?template.health());
    Ok(())
}
