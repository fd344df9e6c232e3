//! `amqp-rabbit delays`.

use std::time::Duration;

use amqp_rabbit::{DelayLevel, MAX_DELAY, RabbitConfig, TopologyMode};
use amqp_template::SharedParts;
use serde_json::json;

use crate::{
    connect::connected,
    failure::{Failure, Problem},
    output::Report,
};

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    /// The ladder's name [default: the setting template.delay-ladder, else amqp-rabbit.delay]
    #[arg(long, global = true, value_name = "NAME")]
    ladder: Option<String>,
    /// Add a line for each level that holds messages
    #[arg(long)]
    levels: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Declare a ladder ahead, so that its users need no right to configure it
    Declare(Declare),
}

#[derive(clap::Args)]
struct Declare {
    /// The longest delay or wait for a retry that it is to hold
    #[arg(long, value_name = "DURATION", default_value = "30days", value_parser = parse_delay)]
    up_to: Duration,
    /// A broker user that will send delayed messages or retry. Can be repeated [default: the user of this login]
    #[arg(long = "user", value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    users: Vec<String>,
}

fn parse_delay(text: &str) -> Result<Duration, String> {
    let delay = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if delay > MAX_DELAY { Err("the longest delay is 30 days".into()) } else { Ok(delay) }
}

impl Options {
    pub(crate) async fn run(self, mut config: RabbitConfig) -> Result<Report, Failure> {
        if let Some(ladder) = self.ladder {
            config.template.delay_ladder = ladder;
            config.validate().map_err(|error| Failure::new(Problem::Usage, error))?;
        }
        match self.command {
            Some(Command::Declare(declare)) => declare.run(config).await,
            None => show(config, self.levels).await,
        }
    }
}

async fn show(config: RabbitConfig, by_level: bool) -> Result<Report, Failure> {
    let waiting = connected(&config, async |template| Ok(template.delays().waiting().await?)).await?;
    let ladder = &config.template.delay_ladder;

    let mut lines = vec![match waiting.messages() {
        0 if waiting.levels.is_empty() => format!("0 waiting: the ladder '{ladder}' has not been declared"),
        0 => format!("0 waiting in '{ladder}'"),
        count => format!("{count} waiting in '{ladder}', due within {}", rounded_up(waiting.longest_wait())),
    }];
    if by_level {
        lines.extend(waiting.levels.iter().filter(|level| level.messages > 0).map(level_line));
    }
    lines.push(format!("{} parked in '{}'", waiting.parked, waiting.parking_queue));

    let json = json!({
        "ladder": ladder,
        "waiting": waiting.messages(),
        "longest_wait_ms": waiting.longest_wait().as_millis(),
        "parking_queue": waiting.parking_queue,
        "parked": waiting.parked,
        "levels": waiting.levels.iter().map(level_json).collect::<Vec<_>>(),
    });
    Ok(Report { lines, json, failure: None })
}

fn level_line(level: &DelayLevel) -> String {
    format!("  {} in '{}', due within {}", level.messages, level.queue, rounded_up(level.longest_wait))
}

fn level_json(level: &DelayLevel) -> serde_json::Value {
    json!({ "queue": level.queue, "waiting": level.messages, "longest_wait_ms": level.longest_wait.as_millis() })
}

/// In whole seconds, or from an hour on in whole minutes. It is an upper bound, so more digits would mislead.
fn rounded_up(wait: Duration) -> humantime::FormattedDuration {
    let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
    let unit = if wait < Duration::from_hours(1) { 1 } else { 60 };
    humantime::format_duration(Duration::from_secs(seconds.next_multiple_of(unit)))
}

impl Declare {
    async fn run(self, mut config: RabbitConfig) -> Result<Report, Failure> {
        let Self { up_to, mut users } = self;
        // The settings may be those of a service that leaves declaring to this very command.
        config.topology_mode = TopologyMode::Declare;
        connected(&config, async |template| {
            if users.is_empty() {
                users.push(template.connections().login_name().to_owned());
            }
            Ok(template.delays().declare(up_to, &users).await?)
        })
        .await?;

        let ladder = &config.template.delay_ladder;
        let longest = humantime::format_duration(up_to);
        let names = users.join("', '");
        Ok(Report {
            lines: vec![format!("declared '{ladder}' for delays of up to {longest}, with an exit for '{names}'")],
            json: json!({ "ladder": ladder, "up_to_ms": up_to.as_millis(), "users": users }),
            failure: None,
        })
    }
}
