//! The cluster as production has it: its defaults, policy, rights and distance, and the restarts of a busy week.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;

use super::{LIMITS, Nodes, PORTS};
use crate::{
    protocol::Outcome,
    relay::Relay,
    run::Run,
    script::{QUEUES, QueueTypes, Script},
};

const ROUND_TRIP: Duration = Duration::from_millis(20);
const PACE: Duration = Duration::from_millis(50);
const USER: &str = "chaos";
const PASSWORD: &str = "chaos";
const POLICY: &str = "blanket";
/// The app's own queues and exchanges, and the ladder.
const OWN_NAMES: &str = r"^chaos($|\.)|^amqp-rabbit\.delay\.";
/// It takes two instances about two seconds to handle these.
const MESSAGES_PER_RESTART: usize = 240;
const RESTARTS_PER_TENTH: usize = 3;
/// In each of these tenths the next node restarts, so each does twice.
const NODE_RESTARTS: [usize; 6] = [1, 2, 3, 6, 7, 8];

#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The policy's delivery limit
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(3..))]
    delivery_limit: u32,
    /// The policy's limit on the length of every queue
    #[arg(long, default_value_t = 1_000)]
    max_length: usize,
}

pub(crate) async fn run(options: Options) -> Result<bool> {
    let nodes = Nodes::form().await?;
    configure(&nodes, &options).await?;
    let relays = try_join_all(PORTS.map(|port| Relay::start(port, ROUND_TRIP))).await?;
    let script = Script {
        app_ports: relays.iter().map(|relay| relay.port).collect(),
        login: Some((USER.into(), PASSWORD.into())),
        queue_types: QueueTypes::Untyped,
        pace: PACE,
        ..Script::new(options.seed, &PORTS)
    };
    Run::conduct(script, LIMITS, async |run| drive(run, &nodes, &options).await).await
}

async fn configure(nodes: &Nodes, options: &Options) -> Result<()> {
    let policy = json!({
        "max-length": options.max_length,
        "overflow": "reject-publish",
        "delivery-limit": options.delivery_limit,
    });
    let writable = format!(r"{OWN_NAMES}|^amq\.default$");
    nodes.ctl(PORTS[0], &["update_vhost_metadata", "/", "--default-queue-type", "quorum"]).await?;
    nodes.ctl(PORTS[0], &["set_policy", POLICY, ".*", &policy.to_string(), "--apply-to", "queues"]).await?;
    nodes.ctl(PORTS[0], &["add_user", USER, PASSWORD]).await?;
    nodes.ctl(PORTS[0], &["set_permissions", USER, OWN_NAMES, &writable, OWN_NAMES]).await?;
    Ok(())
}

async fn drive(run: &mut Run, nodes: &Nodes, options: &Options) -> Result<()> {
    check_queues(nodes).await?;
    run.add_instance().await?;
    overfill(run, options.max_length).await?;
    let mut ports = PORTS.into_iter().cycle();
    for tenth in 0..10 {
        if NODE_RESTARTS.contains(&tenth)
            && let Some(port) = ports.next()
        {
            tokio::try_join!(nodes.restart(port), restart_instances(run))?;
            run.log(format_args!("restarted node {port}"));
        } else {
            restart_instances(run).await?;
        }
        run.end_tenth(async || nodes.count_channels().await).await?;
    }
    Ok(())
}

/// The run proves little unless the broker's default and its policy have reached the app's queues.
async fn check_queues(nodes: &Nodes) -> Result<()> {
    let listed = nodes.ctl(PORTS[0], &["list_queues", "name", "type", "policy"]).await?;
    for queue in QUEUES {
        let expected = format!("{queue}\tquorum\t{POLICY}");
        ensure!(listed.lines().any(|line| line == expected), "{queue} is no quorum queue under the policy:\n{listed}");
    }
    Ok(())
}

/// Sends more than the queues may hold, so that the first restarts meet full queues.
async fn overfill(run: &mut Run, max_length: usize) -> Result<()> {
    let burst = QUEUES.len() * max_length * 3 / 2;
    run.release(burst)?;
    run.until_resolved(burst).await?;
    let nacked = run.ledger.lock().accounts.iter().filter(|account| account.outcome == Some(Outcome::Nacked)).count();
    run.log(format_args!("the length limit refused {nacked} of {burst} sends"));
    ensure!(nacked > 0, "the length limit refused no send");
    Ok(())
}

/// Restarts the second instance in good order, each time in front of a backlog.
async fn restart_instances(run: &mut Run) -> Result<()> {
    for _ in 0..RESTARTS_PER_TENTH {
        let handled_before = run.ledger.lock().handled;
        run.release_more(MESSAGES_PER_RESTART)?;
        // By then the instance has taken what it thinks it can handle.
        let has_worked = async || run.ledger.lock().handled >= handled_before + MESSAGES_PER_RESTART / 4;
        run.until("the instances have handled some messages", has_worked).await?;
        run.restart_instance().await?;
    }
    Ok(())
}
