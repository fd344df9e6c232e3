//! `amqp-rabbit dead-letters`.

use amqp_rabbit::{DeadLetter, DeadLetters, DryRun, RabbitConfig, RabbitTemplate};
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;

use crate::{
    connect::connected,
    failure::{Failure, Problem},
    letter,
    output::Report,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show dead letters, and leave them in the queue
    List(Selection),
    /// Send dead letters back to the queues that they failed on, and undelivered delays to their exchanges
    Replay(Replay),
}

#[derive(clap::Args)]
pub(crate) struct Replay {
    /// Show what would be replayed, and move nothing
    #[arg(long)]
    dry_run: bool,
    /// The queue for messages whose headers name none, such as those that Spring republished, and for undelivered delays
    #[arg(long, value_name = "QUEUE")]
    or_to_queue: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// The dead-letter queue, such as orders.dlq
    queue: String,
    /// Stop after this many messages that pass the filter
    #[arg(long, short = 'n', value_name = "COUNT")]
    limit: Option<usize>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Filter (a message must pass all)")]
struct Filter {
    /// Its reason contains this
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Its body contains this
    #[arg(long, value_name = "TEXT")]
    body: Option<String>,
    /// It failed on this queue
    #[arg(long, value_name = "QUEUE")]
    from_queue: Option<String>,
    /// It was first sent with this key
    #[arg(long, value_name = "KEY")]
    routing_key: Option<String>,
    /// It has this id. Can be repeated, to take any of them
    #[arg(long, value_name = "ID")]
    message_id: Vec<String>,
    /// It has this header, of any type. Can be repeated
    #[arg(long, short = 'H', value_name = "NAME=TEXT", value_parser = parse_header)]
    header: Vec<(String, String)>,
}

fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=TEXT")
}

impl Filter {
    fn passes(&self, letter: &DeadLetter) -> bool {
        let properties = &letter.message.properties;
        let has_header =
            |(name, text): &(String, String)| properties.headers.get(name).is_some_and(|it| it.to_string() == *text);
        self.reason.as_ref().is_none_or(|text| letter.reason.as_ref().is_some_and(|reason| reason.contains(text)))
            && (self.from_queue.is_none() || self.from_queue == letter.queue)
            && self.routing_key.as_ref().is_none_or(|key| *key == letter.routing_key)
            && (self.message_id.is_empty()
                || properties.message_id.as_ref().is_some_and(|id| self.message_id.contains(id)))
            && self.header.iter().all(has_header)
            && self.body.as_ref().is_none_or(|text| letter::text(letter).is_some_and(|body| body.contains(text)))
    }
}

impl Selection {
    /// The bar is drawn on standard error if that is a terminal, and goes when the scan ends.
    fn scan(&self, template: &RabbitTemplate) -> DeadLetters {
        let (filter, bar) = (self.filter.clone(), ProgressBar::no_length().with_finish(ProgressFinish::AndClear));
        template
            .dead_letters(&self.queue)
            .filter(move |letter| filter.passes(letter))
            .limit(self.limit.unwrap_or(usize::MAX))
            .on_progress(move |seen, total| {
                bar.set_length(total.into());
                bar.set_position(seen.into());
            })
    }
}

impl Command {
    pub(crate) async fn run(self, config: RabbitConfig) -> Result<Report, Failure> {
        // Ending in the middle would hand back what it holds, which a quorum queue counts toward its delivery limit.
        connected(&config, async |template| {
            tokio::select! {
                biased;
                Ok(()) = amqp_listener::stop_signal() => Err(Failure::new(Problem::Other, "interrupted; no message is lost")),
                report = self.run_on(template) => report,
            }
        })
        .await
    }

    async fn run_on(self, template: &RabbitTemplate) -> Result<Report, Failure> {
        match self {
            Self::List(selection) => list(template, selection).await,
            Self::Replay(replay) if replay.dry_run => replay.rehearse(template).await,
            Self::Replay(replay) => replay.run(template).await,
        }
    }
}

async fn list(template: &RabbitTemplate, selection: Selection) -> Result<Report, Failure> {
    let letters = selection.scan(template).list().await?;
    let mut lines: Vec<_> = letters.iter().flat_map(letter::lines).collect();
    lines.push(format!("{} found in '{}'", letters.len(), selection.queue));
    let messages: Vec<_> = letters.iter().map(letter::json).collect();
    Ok(Report { lines, json: json!({ "queue": selection.queue, "messages": messages }), failure: None })
}

impl Replay {
    fn scan(&self, template: &RabbitTemplate) -> DeadLetters {
        self.or_to_queue.iter().fold(self.selection.scan(template), DeadLetters::or_to_queue)
    }

    async fn run(self, template: &RabbitTemplate) -> Result<Report, Failure> {
        let done = self.scan(template).replay().await?;
        Ok(self.report(done.replayed, &done.left))
    }

    async fn rehearse(self, template: &RabbitTemplate) -> Result<Report, Failure> {
        let DryRun { movable, left, .. } = self.scan(template).dry_run().await?;
        let mut report = self.report(movable.len(), &left);
        report.lines.splice(..0, movable.iter().flat_map(letter::lines));
        report.json["messages"] = movable.iter().map(letter::json).collect();
        Ok(report)
    }

    fn report(&self, replayed: usize, left: &[(DeadLetter, String)]) -> Report {
        let (queue, dry_run) = (&self.selection.queue, self.dry_run);
        let (moved, stayed) = if dry_run { ("would replay", "would stay") } else { ("replayed", "stayed") };
        let mut lines: Vec<_> = left.iter().map(|(it, why)| format!("{} {stayed}: {why}", letter::name(it))).collect();
        lines.push(format!("{moved} {replayed} from '{queue}'"));
        let failure = (!left.is_empty())
            .then(|| Failure::new(Problem::Incomplete, format!("{} {stayed} in '{queue}'", left.len())));
        let left: Vec<_> = left.iter().map(|(it, why)| json!({ "message": letter::json(it), "why": why })).collect();
        Report {
            lines,
            json: json!({ "queue": queue, "dry_run": dry_run, "replayed": replayed, "left": left }),
            failure,
        }
    }
}
