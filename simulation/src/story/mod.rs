//! The story of one run. A run has one thread, so the story is that thread's; while none is kept, telling is free.

mod logs;

use std::{cell::RefCell, collections::HashMap, fmt, time::Duration};

use amqp_broker::{Event, Step};
pub(crate) use logs::listen_to_logs;
use tokio::{task, time::Instant};

use crate::scenario::Id;

/// Who speaks when no process does.
const NARRATOR: &str = "-";
const BROKER: &str = "broker";
const UUID_LENGTH: usize = 36;

thread_local!(static STORY: RefCell<Option<Story>> = const { RefCell::new(None) });

struct Story {
    started: Instant,
    lines: Vec<Line>,
    /// The process that each task belongs to.
    owners: HashMap<task::Id, String>,
}

struct Line {
    at: Duration,
    speaker: String,
    text: String,
}

/// Adds a line to the story, as the process whose task is running.
macro_rules! tell {
    ($($text:tt)*) => { $crate::story::add_line(format_args!($($text)*)) };
}
pub(crate) use tell;

fn with_story(change: impl FnOnce(&mut Story)) {
    STORY.with_borrow_mut(|story| story.as_mut().map(change));
}

pub(crate) fn begin() {
    STORY.set(Some(Story { started: Instant::now(), lines: Vec::new(), owners: HashMap::new() }));
}

fn is_kept() -> bool {
    STORY.with_borrow(Option::is_some)
}

pub(crate) fn add_line(text: fmt::Arguments<'_>) {
    with_story(|story| {
        let speaker = task::try_id().and_then(|task| story.owners.get(&task)).map_or(NARRATOR, String::as_str);
        story.lines.push(Line { at: story.started.elapsed(), speaker: speaker.into(), text: text.to_string() });
    });
}

fn add_brokers_line(text: String) {
    with_story(|story| story.lines.push(Line { at: story.started.elapsed(), speaker: BROKER.into(), text }));
}

/// Makes the running task, and all that it spawns, belong to `process`.
pub(crate) fn speak_as(process: &str) {
    with_story(|story| story.owners.extend(task::try_id().map(|task| (task, process.to_owned()))));
}

/// Gives a new task the owner of the task that spawns it.
#[cfg(tokio_unstable)]
pub(crate) fn on_spawn(child: task::Id) {
    with_story(|story| {
        let owner = task::try_id().and_then(|parent| story.owners.get(&parent)).cloned();
        story.owners.extend(owner.map(|owner| (child, owner)));
    });
}

/// Leaves out what the tasks of a dead process still log.
pub(crate) fn silence(process: &str) {
    with_story(|story| story.owners.values_mut().filter(|owner| *owner == process).for_each(String::clear));
}

/// Ends the story, and weaves in what the broker has recorded.
pub(crate) fn finish(events: &[Event]) -> Option<String> {
    let mut lines = STORY.take()?.lines;
    lines.retain(|line| !line.speaker.is_empty());
    lines.extend(events.iter().map(|event| Line { at: event.at, speaker: BROKER.into(), text: describe(event) }));
    lines.sort_by_key(|line| line.at);
    let lines = lines.iter().map(|Line { at, speaker, text }| format!("{:9.3} {speaker:8} {text}\n", at.as_secs_f64()));
    Some(without_uuids(&lines.collect::<String>()))
}

fn describe(event: &Event) -> String {
    match &event.step {
        Step::Delivered { consumer: Some(tag), .. } => format!("{event} to consumer {tag}"),
        _ => event.to_string(),
    }
}

/// The ids that the client makes up differ from run to run, so the story numbers them.
fn without_uuids(text: &str) -> String {
    let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let is_uuid = |word: &str| word.len() == UUID_LENGTH && word.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let mut numbers = HashMap::new();
    let mut result = String::new();
    for piece in text.split_inclusive(|c| !is_in_word(c)) {
        match piece.split_at_checked(UUID_LENGTH) {
            Some((uuid, rest)) if is_uuid(uuid) => {
                let next_number = numbers.len() + 1;
                let number = numbers.entry(uuid).or_insert(next_number);
                result.push_str(&format!("uuid-{number}{rest}"));
            }
            _ => result.push_str(piece),
        }
    }
    result
}

/// Leaves out the lines of a story that are only about other messages than the one with this number.
pub fn narrow(story: &str, message: usize) -> String {
    let is_relevant = |line: &&str| {
        let words = line.split(|c: char| !c.is_ascii_alphanumeric());
        let mentioned: Vec<_> = words.filter_map(|word| Id::read(word.as_bytes())).collect();
        mentioned.is_empty() || mentioned.contains(&Id(message))
    };
    story.split_inclusive('\n').filter(is_relevant).collect()
}
