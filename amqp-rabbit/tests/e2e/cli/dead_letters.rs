//! `amqp-rabbit dead-letters`.

use amqp_rabbit::{prelude::*, test::*};
use serde_json::{Value as Json, json};

use super::{Ended, run};

/// Parks each message in `orders.dlq`, with its `why` header as the reason.
async fn park(rabbit: &Rabbit, messages: impl IntoIterator<Item = Message>) -> anyhow::Result<()> {
    let refuse = async |message: Message| -> Result<(), HandlerError> {
        Err(HandlerError::fatal(message.header::<String>("why")?.unwrap_or_default()))
    };
    let app = rabbit.app().topology(QueueBuilder::durable("orders")).listener(Listener::new(refuse).queues("orders"));
    let app = rabbit.start(app).await?;
    for message in messages {
        rabbit.template().send("", "orders", message).await?;
    }
    rabbit.idle().await;
    Ok(app.shutdown().await?)
}

fn three() -> [Message; 3] {
    [("a", "database down", 1), ("b", "bad order", 1), ("c", "database down", 2)].map(|(id, why, tenant)| {
        Message::text(format!("order {id}")).with_message_id(id).with_header("why", why).with_header("tenant", tenant)
    })
}

async fn dead_letters(rabbit: &Rabbit, command: &str, options: &[&str]) -> Ended {
    run(&rabbit.url(), &[&["dead-letters", command, "orders.dlq"], options].concat()).await
}

fn ids(output: &Json) -> String {
    output["messages"].as_array().unwrap().iter().map(|message| message["message_id"].as_str().unwrap()).collect()
}

#[rabbit_test]
async fn list_filters_and_takes_nothing(rabbit: Rabbit) -> anyhow::Result<()> {
    park(&rabbit, three()).await?;
    let runs: [(&[&str], _); 10] = [
        (&["--reason", "database"], "ac"),
        (&["--reason", "database", "-H", "tenant=2"], "c"),
        (&["--body", "er b"], "b"),
        (&["--message-id", "c", "--message-id", "b"], "bc"),
        (&["--from-queue", "orders", "--routing-key", "orders"], "abc"),
        (&["--from-queue", "other"], ""),
        (&["--routing-key", "other"], ""),
        (&["--limit", "1", "-H", "tenant=2"], "c"),
        (&["--limit", "2"], "ab"),
        (&[], "abc"),
    ];
    for (options, expected) in runs {
        let listed = dead_letters(&rabbit, "list", &[options, &["--json"]].concat()).await.json(0);
        assert_eq!(ids(&listed), expected, "{options:?}");
    }
    let text = "a from 'orders', sent to exchange '' with key 'orders'\n  reason: database down\n  body:   order a\n";
    dead_letters(&rabbit, "list", &[]).await.says(0, text);
    Ok(())
}

#[rabbit_test]
async fn replay_moves_what_a_dry_run_shows(rabbit: Rabbit) -> anyhow::Result<()> {
    park(&rabbit, three()).await?;
    let dry = dead_letters(&rabbit, "replay", &["--reason", "database", "--dry-run", "--json"]).await.json(0);
    assert_eq!((ids(&dry), &dry["replayed"], &dry["dry_run"]), ("ac".into(), &json!(2), &json!(true)));
    rabbit.expect_nothing("orders").await;

    let replayed = dead_letters(&rabbit, "replay", &["--reason", "database"]).await;
    assert_eq!((replayed.code, &*replayed.stdout, &*replayed.stderr), (Some(0), "replayed 2 from 'orders.dlq'\n", ""));
    for (queue, body) in [("orders", "order a"), ("orders", "order c"), ("orders.dlq", "order b")] {
        assert_eq!(rabbit.expect::<String>(queue).await, body);
    }
    rabbit.expect_nothing("orders.dlq").await;
    Ok(())
}

#[rabbit_test]
async fn what_cannot_be_replayed_stays_and_is_code_8(rabbit: Rabbit) -> anyhow::Result<()> {
    park(&rabbit, three()).await?;
    rabbit.template().send("", "orders.dlq", Message::text("no headers").with_message_id("d")).await?;
    rabbit.admin().delete_queue("orders").await?;
    rabbit.admin().declare(QueueBuilder::durable("rest")).await?;
    for options in [&["--json", "--dry-run"][..], &["--json"]] {
        let json = dead_letters(&rabbit, "replay", options).await.json(8);
        assert_eq!((&json["replayed"], json["left"].as_array().map(Vec::len)), (&json!(0), Some(4)));
    }
    dead_letters(&rabbit, "replay", &["--or-to-queue", "rest"]).await.says(8, "3 stayed in 'orders.dlq'");
    assert_eq!(rabbit.expect::<String>("rest").await, "no headers");
    assert_eq!(ids(&dead_letters(&rabbit, "list", &["--json"]).await.json(0)), "abc");
    Ok(())
}

#[rabbit_test]
async fn a_missing_queue_is_code_6(rabbit: Rabbit) {
    dead_letters(&rabbit, "list", &[]).await.says(6, "no queue 'orders.dlq'");
}

#[rabbit_test]
async fn message_text_cannot_steer_the_terminal(rabbit: Rabbit) -> anyhow::Result<()> {
    let text = "\x1b]0;title\x07\u{9b}2J\r\nforged line\x7f\u{202e}é";
    park(&rabbit, [Message::text(text).with_message_id(text).with_header("why", text).with_header(text, 1)]).await?;
    rabbit.admin().delete_queue("orders").await?;
    let runs = [
        dead_letters(&rabbit, "list", &["--json"]).await,
        dead_letters(&rabbit, "list", &[]).await,
        dead_letters(&rabbit, "replay", &[]).await,
        run(&rabbit.url(), &["publish", text, "one"]).await,
    ];
    for output in runs.iter().map(|ended| format!("{}{}", ended.stdout, ended.stderr)) {
        assert!(output.contains("forged line") && output.contains('é') && !output.contains("\nforged"), "{output:?}");
        assert!(!output.contains(['\x1b', '\x07', '\u{9b}', '\r', '\x7f', '\u{202e}']), "{output:?}");
    }
    assert_eq!(runs[0].json(0)["messages"][0]["body"], text);
    Ok(())
}

#[rabbit_test]
async fn compressed_text_is_shown_and_other_bytes_are_base64(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.admin().declare(QueueBuilder::durable("orders.dlq")).await?;
    let long = "word ".repeat(1000);
    rabbit.template().convert_and_send("", "orders.dlq", &long).process_with(Compress::gzip()).await?;
    rabbit.template().send("", "orders.dlq", Message::new(vec![0xff, 0, 1])).await?;
    let messages = &dead_letters(&rabbit, "list", &["--json"]).await.json(0)["messages"];
    assert_eq!((&messages[0]["body"], &messages[1]["body_base64"]), (&json!(long), &json!("/wAB")));
    dead_letters(&rabbit, "list", &[]).await.says(0, "word ... (5000 bytes)");
    Ok(())
}

#[rabbit_test]
async fn a_dry_run_says_what_would_be_refused(rabbit: Rabbit) -> anyhow::Result<()> {
    park(&rabbit, three()).await?;
    let reader = rabbit.user("reader", Permissions::none().read(".*")).await;
    let dry = run(&reader.url(), &["dead-letters", "replay", "orders.dlq", "--dry-run", "--json"]).await.json(8);
    assert_eq!((&dry["replayed"], dry["left"].as_array().map(Vec::len)), (&json!(0), Some(3)));
    crate::rig::assert_mentions(&dry["left"][0]["why"], &["403", "amq.default"]);
    Ok(())
}

#[rabbit_test]
async fn looking_at_a_quorum_queue_outlasts_a_policy_and_needs_the_write_right(rabbit: Rabbit) -> anyhow::Result<()> {
    rabbit.set_policy(Policy::new("limit", "dlq$").set("delivery-limit", 3)).await;
    rabbit.admin().declare(QueueBuilder::durable("orders.dlq").quorum()).await?;
    park(&rabbit, three()).await?;
    for _ in 0..4 {
        assert_eq!(ids(&dead_letters(&rabbit, "list", &["--json"]).await.json(0)), "abc");
        assert_eq!(ids(&dead_letters(&rabbit, "replay", &["--dry-run", "--json"]).await.json(0)), "abc");
    }
    let reader = rabbit.user("reader", Permissions::none().read(".*")).await;
    run(&reader.url(), &["dead-letters", "list", "orders.dlq"]).await.says(5, "write right on 'amq.default'");
    Ok(())
}

#[cfg(unix)]
#[rabbit_test]
async fn ctrl_c_during_a_list_loses_and_repeats_no_dead_letter(rabbit: Rabbit) -> anyhow::Result<()> {
    use crate::{rig::*, sending::links};
    let template = rabbit.template();
    template.admin().declare(QueueBuilder::durable("orders.dlq").quorum()).await?;
    let sends = (0..1500usize).map(|number| template.convert_and_send("", "orders.dlq", &number));
    template.send_all(sends).await.into_iter().collect::<Result<(), _>>()?;
    until_depth(&template, "orders.dlq", 1500).await;

    // Over a far link the list takes seconds.
    let link = links::link(&rabbit, links::FAR, links::FAST).await?;
    let address = &link.config().connection.addresses[0];
    let mut url = url::Url::parse(&rabbit.url())?;
    url.set_port(Some(address.port)).expect("it has a host");
    let child = super::command(url.as_str(), &["dead-letters", "list", "orders.dlq"]).spawn()?;
    until(async || depth(&template, "orders.dlq").await < 1500).await;
    std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status()?;
    let output = tokio::task::spawn_blocking(|| child.wait_with_output()).await??;
    assert_eq!(output.status.code(), Some(1));

    until(async || depth(&template, "orders.dlq").await >= 1500).await;
    let mut numbers = numbers_in(&template, "orders.dlq").await?;
    numbers.sort_unstable();
    assert_eq!(numbers, (0..1500).collect::<Vec<_>>());
    Ok(())
}
