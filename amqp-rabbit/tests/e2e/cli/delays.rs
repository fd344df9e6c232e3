//! `amqp-rabbit delays`, and delayed messages in the other commands.

use amqp_rabbit::{TopologyMode, prelude::*, test::*};
use anyhow::Result;
use serde_json::json;

use super::{file, run};
use crate::rig::*;

const PARKING: &str = "amqp-rabbit.delay.dlq";
const SHORT: Duration = Duration::from_millis(30);

#[rabbit_test]
async fn it_counts_what_waits_and_what_is_parked_in_the_chosen_ladder(rabbit: Rabbit) -> Result<()> {
    let url = rabbit.url();
    let mut config = rabbit.config();
    config.template.delay_ladder = "shop.delay".into();
    let shop = connect(config, &["due"]).await?;
    shop.convert_and_send("amq.direct", "nowhere", &1).delay(SHORT).await?;
    until_depth(&shop, "shop.delay.dlq", 1).await;
    for seconds in [200, 90, 100] {
        shop.convert_and_send("", "due", &1).delay(Duration::from_secs(seconds)).await?;
    }

    let shown = run(&url, &["delays", "--ladder", "shop.delay", "--levels"]).await;
    let lines = [
        "3 waiting in 'shop.delay', due within 5m 28s",
        "  2 in 'shop.delay.level.13', due within 2m 44s",
        "  1 in 'shop.delay.level.14', due within 5m 28s",
        "1 parked in 'shop.delay.dlq'",
    ];
    assert_eq!(shown.stdout.lines().collect::<Vec<_>>(), lines, "{shown:?}");

    let settings = file("ladder.properties", "amqp-rabbit.template.delay-ladder=shop.delay");
    let shown = run(&url, &["delays", "--config", &settings, "--json"]).await.json(0);
    assert_eq!([&shown["waiting"], &shown["longest_wait_ms"], &shown["parked"]], [3, 327_670, 1]);
    assert_eq!([&shown["ladder"], &shown["parking_queue"]], ["shop.delay", "shop.delay.dlq"]);
    let level = json!({ "queue": "shop.delay.level.13", "waiting": 2, "longest_wait_ms": 163_830 });
    assert_eq!(shown["levels"][13], level);

    run(&url, &["delays"]).await.says(0, "0 waiting: the ladder 'amqp-rabbit.delay' has not been declared");
    assert_eq!(rabbit.admin().queue_info(PARKING).await?, None);
    Ok(())
}

#[rabbit_test]
async fn declare_serves_users_who_may_not_configure(rabbit: Rabbit) -> Result<()> {
    rabbit.admin().declare(fanout("due")).await?;
    let rights = Permissions::none().write(r"^shop\.delay\.|^due$").read(r"^shop\.delay\.");
    let shop = rabbit.user("shop", rights).await;
    let declare = ["delays", "declare", "--ladder", "shop.delay", "--up-to", "1m", "--user", shop.name(), "--json"];
    assert_eq!(run(&shop.url(), &declare).await.json(5)["problem"], "permission");

    let settings = file("leave.properties", "amqp-rabbit.topology-mode=leave");
    let declared = run(&rabbit.url(), &[&declare[..], &["--user", "other", "--config", &settings]].concat()).await;
    let users = [shop.name(), "other"];
    assert_eq!(declared.json(0), json!({ "ok": true, "ladder": "shop.delay", "up_to_ms": 60_000, "users": users }));
    assert!(rabbit.admin().queue_info("shop.delay.exit.other").await?.is_some());
    assert!(rabbit.admin().queue_info("shop.delay.level.16").await?.is_some());
    assert_eq!(rabbit.admin().queue_info("shop.delay.level.17").await?, None);

    let mut config = shop.config();
    config.template.delay_ladder = "shop.delay".into();
    config.topology_mode = TopologyMode::Verify;
    let template = RabbitTemplate::connect(config).await?;
    template.convert_and_send("due", "", &2).delay(Duration::from_secs(60)).await?;
    template.convert_and_send("due", "", &1).delay(SHORT).await?;
    assert_eq!(next_value::<u32>(&rabbit.template(), "due").await?, 1);
    assert_eq!(depth(&template, "shop.delay.copies").await, 0);
    Ok(())
}

#[rabbit_test]
async fn declare_makes_the_whole_ladder_for_its_own_login_and_can_be_repeated(rabbit: Rabbit) -> Result<()> {
    let user = rabbit.config().connection.credentials.username;
    for _ in 0..2 {
        let text = format!("declared 'amqp-rabbit.delay' for delays of up to 30days, with an exit for '{user}'");
        run(&rabbit.url(), &["delays", "declare"]).await.says(0, &text);
    }
    assert!(rabbit.admin().queue_info(&format!("amqp-rabbit.delay.exit.{user}")).await?.is_some());
    assert_eq!(rabbit.template().delays().waiting().await?.levels.len(), 28);
    run(&rabbit.url(), &["delays"]).await.says(0, "0 waiting in 'amqp-rabbit.delay'");
    Ok(())
}

#[rabbit_test]
async fn bad_names_and_durations_are_code_2(broker: Broker) {
    let runs: [&[&str]; 4] =
        [&["--ladder", "amq.delay"], &["--ladder", ""], &["declare", "--up-to", "31d"], &["declare", "--user", ""]];
    for arguments in runs {
        let ended = run(&broker.url(), &[&["--json", "delays"], arguments].concat()).await;
        assert_eq!(ended.json(2)["problem"], "usage");
    }
    assert!(broker.queues().await.is_empty());
}

#[rabbit_test]
async fn a_delayed_publish_is_delivered_with_no_sender_running(rabbit: Rabbit) -> Result<()> {
    rabbit.admin().declare(QueueBuilder::durable("due")).await?;
    let operator = rabbit.user("operator", Permissions::all()).await;
    run(&operator.url(), &["publish", "due", "later", "--delay", "1s"]).await.says(0, "due in 1s");
    assert_eq!(next_value::<String>(&rabbit.template(), "due").await?, "later");
    Ok(())
}

#[rabbit_test]
async fn an_undelivered_message_is_listed_and_replayed_to_its_exchange(rabbit: Rabbit) -> Result<()> {
    let url = rabbit.url();
    let template = connect(rabbit.config(), &["due"]).await?;
    template.send("amq.direct", "plaecd", Message::text("later").with_message_id("m")).delay(SHORT).await?;
    until_depth(&template, PARKING, 1).await;

    let text = "m, sent to exchange 'amq.direct' with key 'plaecd'\n  reason: not delivered after its delay: ";
    run(&url, &["dead-letters", "list", PARKING]).await.says(0, text);
    let replay = run(&url, &["dead-letters", "replay", PARKING, "--json"]).await.json(8);
    assert_mentions(&replay["left"][0]["why"], &["no queue takes", "plaecd"]);

    template.admin().declare(BindingBuilder::bind("due").to("amq.direct").with("plaecd")).await?;
    run(&url, &["dead-letters", "replay", PARKING]).await.says(0, "replayed 1");
    assert_eq!(next_value::<String>(&template, "due").await?, "later");
    Ok(())
}
