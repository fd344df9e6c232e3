//! A message that ends the process which handles it.

use super::*;

const SERVICE_URL: &str = "CRASH_TEST_SERVICE_URL";
const POISON: u32 = 40;
const COUNT: u32 = 120;

/// It ends by itself when its queue is empty and the poison is parked.
async fn service(url: String) -> anyhow::Result<()> {
    async fn handle(Payload(number): Payload<u32>) {
        if number == POISON {
            std::process::exit(3);
        }
        println!("\nhandled {number}");
    }

    let app = RabbitApp::new(RabbitConfig::from_url(&url)?).listener(Listener::new(handle).queues(WORK).concurrency(4));
    let app = app.start().await?;
    let messages = async |queue| app.admin().queue_info(queue).await.unwrap().map_or(0, |queue| queue.messages);
    until(async || messages(PARKED).await > 0 && messages(WORK).await == 0).await;
    until(async || app.probe().await.iter().all(|probe| probe.is_some_and(|probe| probe.drained))).await;
    Ok(app.shutdown().await?)
}

#[rabbit_test]
async fn it_is_parked_with_the_reason_and_the_rest_are_handled(rabbit: Rabbit) -> anyhow::Result<()> {
    if let Ok(url) = std::env::var(SERVICE_URL) {
        return service(url).await;
    }
    declare_elsewhere(&rabbit).await;
    send(&rabbit, 0..COUNT).await;

    let mut handled = std::collections::BTreeSet::new();
    for run in 1.. {
        let mut command = test_command(module_path!(), "it_is_parked_with_the_reason_and_the_rest_are_handled");
        command.env(SERVICE_URL, rabbit.url()).env_remove("AMQP_TEST_URL");
        let output = tokio::task::spawn_blocking(move || command.output()).await??;
        let lines = String::from_utf8(output.stdout)?;
        handled.extend(lines.lines().filter_map(|line| line.strip_prefix("handled ")?.parse::<u32>().ok()));
        if output.status.success() {
            break;
        }
        assert_eq!(output.status.code(), Some(3), "{lines}");
        assert!(run < 20, "it goes on crashing");
    }

    assert_eq!(Vec::from_iter(handled), Vec::from_iter((0..COUNT).filter(|number| *number != POISON)));
    let parked = take(&rabbit, PARKED).await;
    assert_eq!(parked.body, POISON.to_string());
    assert_holds(reason(&parked), "crashes the process");
    Ok(())
}
