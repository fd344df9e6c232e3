//! Seeded random operations. The bundled broker's answers become a scenario that a second broker must repeat.
//!
//! The generator keeps out what RabbitMQ leaves to chance. Each queue has a channel and a dead-letter queue of its
//! own, so no order depends on a race between queues, and every operation is followed by a count of all queues.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::player::{Player, split_address};
use crate::script::{Scenario, Step};
use crate::target::Target;

const OPERATIONS: usize = 120;
const EXCHANGES: [&str; 4] = ["direct", "topic", "fanout", "headers"];
const KEYS: [&str; 6] = ["a", "b", "a.b", "a.c", "a.b.c", "\"\""];
const PATTERNS: [&str; 9] = ["a", "b", "a.b", "a.*", "*.b", "#", "a.#", "#.c", "*"];
const MATCHES: [&str; 5] = ["", "{h=1}", "{h=1 k=2}", "{x-match=any h=2 k=2}", "{x-match=all-with-x x-h=1}"];
const HEADERS: [&str; 7] = ["", "", "{h=1}", "{h=i64:1 k=2}", "{h=2 x-h=1}", "{CC=[a.b]}", "{BCC=[b] k=2}"];
const LIMITS: [&str; 7] = [
    "",
    "x-max-length=3",
    "x-max-length-bytes=14",
    "x-max-length=2 x-overflow=reject-publish",
    "x-max-length=2 x-overflow=reject-publish-dlx",
    "x-max-priority=3",
    "x-single-active-consumer=true",
];
const QUORUM_LIMITS: [&str; 7] = [
    "",
    "x-max-length=3",
    "x-max-length-bytes=14",
    "x-max-length=2 x-overflow=reject-publish",
    "x-delivery-limit=1",
    "x-delivery-limit=-1",
    "x-single-active-consumer=true",
];
/// An operator policy can have each of these too.
const POLICIES: [&str; 8] = [
    "max-length=1",
    "max-length=4",
    "max-length-bytes=9",
    "max-length=2 overflow=reject-publish",
    "max-length=3 overflow=reject-publish delivery-limit=2",
    "delivery-limit=0",
    "delivery-limit=-1",
    "message-ttl=600000",
];
const APPLY_TO: [&str; 5] = ["all", "queues", "classic_queues", "quorum_queues", "exchanges"];
/// None of these matches a dead-letter queue.
const POLICY_PATTERNS: [&str; 4] = [r"\.q", "q2", "q3|q4", r"\.(?!dead|q3)"];
const RIGHTS: [&str; 6] = [".*", ".*", r#""""#, "q2|q3|topic", "direct|default|q4", r"\.(?!q2|fanout)"];
/// Queue `$qN` is read on channel N. Channel 1 publishes.
const QUEUES: [u16; 3] = [2, 3, 4];

/// What a walk has beside classic queues.
#[derive(Clone, Copy, Debug, Default)]
struct Features {
    quorum_queues: bool,
    /// Policies and a restricted user, which change as it goes.
    operator: bool,
}

#[derive(Default)]
struct Reader {
    consumers: BTreeSet<String>,
    unsettled: BTreeSet<u64>,
}

struct Walk<'a> {
    rng: Rng,
    features: Features,
    player: Player<'a>,
    steps: Vec<Step>,
    readers: BTreeMap<u16, Reader>,
}

impl<'a> Walk<'a> {
    fn new(seed: u64, features: Features, target: &'a Target) -> Self {
        let (steps, readers) = Default::default();
        Self { rng: Rng::with_seed(seed), features, player: Player::new(target), steps, readers }
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.rng.usize(..N)]
    }

    fn step(&mut self, line: String) -> &[String] {
        let mut step = Step { line, ..Step::default() };
        step.answers = self.player.play(&step);
        let own = split_address(&step.line, ('a', 1)).0;
        for answer in &step.answers {
            let (('a', channel), answer) = split_address(answer, own) else { continue };
            let reader = self.readers.entry(channel).or_default();
            match answer.split(' ').collect::<Vec<_>>()[..] {
                ["deliver", _, tag, ..] | ["get-ok", tag, ..] => {
                    reader.unsettled.extend(tag.parse::<u64>());
                }
                ["channel.close", ..] => *reader = Reader::default(),
                _ => {}
            }
        }
        self.steps.push(step);
        &self.steps[self.steps.len() - 1].answers
    }

    fn declare(&mut self) {
        if self.features.operator {
            self.step("vhost".to_owned());
            self.step("user $user".to_owned());
            self.step("permit $user .* .* .*".to_owned());
            self.step("b1: connect user=$user".to_owned());
            self.change_policies();
        }
        for kind in EXCHANGES {
            let alternate = if self.rng.u8(..3) == 0 {
                format!("{{alternate-exchange=${}}}", self.pick(EXCHANGES))
            } else {
                String::new()
            };
            self.step(format!("exchange.declare ${kind} {kind} {alternate}"));
        }
        for n in QUEUES {
            let limit = if self.features.quorum_queues && self.rng.u8(..3) > 0 {
                format!("x-queue-type=quorum {}", self.pick(QUORUM_LIMITS))
            } else {
                self.pick(LIMITS).to_owned()
            };
            self.step(format!("queue.declare $dead{n} durable"));
            self.step(format!(
                "queue.declare $q{n} durable {{x-dead-letter-exchange=\"\" x-dead-letter-routing-key=$dead{n} {limit}}}"
            ));
            self.bind("bind");
            self.bind("bind");
        }
        self.step("confirm.select".to_owned());
    }

    fn bind(&mut self, verb: &str) {
        let (source, pattern) = (self.pick(EXCHANGES), self.pick(PATTERNS));
        let arguments = if source == "headers" { self.pick(MATCHES) } else { "" };
        let (kind, destination) = match self.rng.u8(..4) {
            0 => ("exchange", self.pick(EXCHANGES).to_owned()),
            _ => ("queue", format!("q{}", self.pick(QUEUES))),
        };
        self.step(format!("{kind}.{verb} ${destination} ${source} {pattern} {arguments}"));
    }

    fn unbind(&mut self) {
        let binds: Vec<_> = self.steps.iter().filter(|step| step.line.contains(".bind ")).collect();
        let line = binds[self.rng.usize(..binds.len())].line.replace(".bind ", ".unbind ");
        self.step(line);
    }

    fn publish(&mut self) {
        let route = match self.rng.u8(..3) {
            0 => format!("\"\" $q{}", self.pick(QUEUES)),
            _ => format!("${} {}", self.pick(EXCHANGES), self.pick(KEYS)),
        };
        let options = self.pick(["", "mandatory", "priority=1", "priority=7 delivery-mode=2", "expiration=600000"]);
        let headers = self.pick(HEADERS);
        self.step(format!("publish {route} m{} {options} {headers}", self.steps.len()));
    }

    /// Does something on the channel of queue `n`.
    fn read(&mut self, n: u16) {
        let choice = self.rng.u8(..14);
        let reader = self.readers.entry(n).or_default();
        let line = match choice {
            0..=2 => format!("get $q{n}"),
            3 | 4 if reader.consumers.len() < 2 => {
                let tag = format!("c{}", self.steps.len());
                reader.consumers.insert(tag.clone());
                let prefetch = self.rng.u8(1..4);
                self.step(format!("{n}: qos {prefetch}"));
                format!("consume $q{n} {tag} {}", self.pick(["", "", "{x-priority=1}"]))
            }
            5 => format!("cancel {}", reader.consumers.pop_first().unwrap_or_else(|| "nobody".to_owned())),
            6 => {
                *reader = Reader::default();
                "channel.close".to_owned()
            }
            _ => {
                let Some(&tag) = self.rng.choice(&reader.unsettled) else { return };
                let verbs =
                    ["ack", "ack multiple", "reject", "reject requeue", "nack multiple", "nack multiple requeue"];
                let mut verb = verbs[self.rng.usize(..verbs.len())];
                // When a quorum queue serves two consumers at once, either one's deliveries can come first.
                if self.features.quorum_queues && reader.consumers.len() > 1 && verb.contains("multiple") {
                    verb = "reject requeue";
                }
                reader.unsettled.retain(|&other| other > tag || (other < tag && !verb.contains("multiple")));
                let (verb, flags) = verb.split_once(' ').unwrap_or((verb, ""));
                format!("{verb} {tag} {flags}")
            }
        };
        self.step(format!("{n}: {line}"));
    }

    fn change_policies(&mut self) {
        // Each name has a priority of its own, since RabbitMQ leaves a tie to chance.
        let priority = self.rng.u8(..3);
        let verb = self.pick(["policy", "policy", "operator-policy"]);
        let target = format!("{} apply-to={}", self.pick(POLICY_PATTERNS), self.pick(APPLY_TO));
        let line = match self.rng.u8(..6) {
            0 => format!("clear-{verb} p{priority}"),
            1 => format!(
                "policy p{priority} {target} priority={priority} {{alternate-exchange=${}}}",
                self.pick(EXCHANGES)
            ),
            _ => format!("{verb} p{priority} {target} priority={priority} {{{}}}", self.pick(POLICIES)),
        };
        self.step(line);
    }

    /// The restricted user tries something, sometimes with new rights.
    fn try_as_user(&mut self, n: u16) {
        let exchange = self.pick(EXCHANGES);
        let key = self.pick(KEYS);
        if self.rng.u8(..3) == 0 {
            let rights = [(); 3].map(|()| self.pick(RIGHTS)).join(" ");
            let topics = [(); 2].map(|()| self.pick([".*", r"^a\.", "^b"])).join(" ");
            self.step(format!("permit $user {rights}"));
            self.step(format!("permit-topics $user $topic {topics}"));
        }
        let line = match self.rng.u8(..8) {
            0 => format!("publish \"\" $q{n} m{}", self.steps.len()),
            1 | 2 => format!("publish ${exchange} {key} m{} {}", self.steps.len(), self.pick(HEADERS)),
            3 => format!("get $q{n} no-ack"),
            4 => format!("queue.purge $q{n}"),
            5 => format!("queue.bind $q{n} ${exchange} {key}"),
            6 => format!("queue.delete $q{n}-absent"),
            _ => format!("queue.declare $q{n}-new{} durable {{x-dead-letter-exchange=${exchange}}}", self.steps.len()),
        };
        // A channel of RabbitMQ remembers what it was allowed, so each try has a new one.
        self.step("b1: confirm.select".to_owned());
        self.step(format!("b1: {line}"));
        self.step("b1: channel.close".to_owned());
    }

    fn operate(&mut self) {
        let n = self.pick(QUEUES);
        match self.rng.u8(..if self.features.operator { 52 } else { 40 }) {
            40..=44 => self.change_policies(),
            45.. => self.try_as_user(n),
            0..=2 => self.bind("bind"),
            3 => self.bind("unbind"),
            4 => self.unbind(),
            5 => drop(self.step(format!("queue.purge $q{n}"))),
            6..=20 => self.publish(),
            _ => self.read(n),
        }
        for n in QUEUES {
            self.step(format!("count $q{n}"));
            self.step(format!("count $dead{n}"));
        }
    }

    /// Reads out a queue, message by message.
    fn empty(&mut self, queue: &str) {
        while self.step(format!("5: get {queue} no-ack"))[0].starts_with("get-ok") {}
    }

    fn finish(&mut self) {
        for n in QUEUES {
            self.step(format!("{n}: channel.close"));
            self.step(format!("count $q{n}"));
            self.step(format!("count $dead{n}"));
            self.empty(&format!("$q{n}"));
            self.empty(&format!("$dead{n}"));
        }
    }
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("CONFORMANCE_SEEDS").map_or(8, |count| count.parse().expect("CONFORMANCE_SEEDS is a number"))
}

/// With no `AMQP_TEST_URL` the second broker is another bundled one, which shows that the engine is deterministic.
fn compare(features: Features) {
    let differences: Vec<_> = seeds()
        .filter_map(|seed| {
            let bundled = Target::bundled();
            let mut walk = Walk::new(seed, features, &bundled);
            walk.declare();
            (0..OPERATIONS).for_each(|_| walk.operate());
            walk.finish();
            let scenario = Scenario { title: format!("seed {seed}"), steps: walk.steps };
            Player::new(&Target::external().unwrap_or_else(Target::bundled)).check(&scenario).err()
        })
        .collect();
    assert!(differences.is_empty(), "the bundled broker's answers are the expected ones\n\n{}", differences.join("\n"));
}

#[test]
fn a_second_broker_repeats_random_operations_on_classic_queues() {
    compare(Features::default());
}

#[test]
fn a_second_broker_repeats_random_operations_on_quorum_queues() {
    compare(Features { quorum_queues: true, operator: false });
}

#[test]
fn a_second_broker_repeats_random_operations_under_policies_and_permissions() {
    compare(Features { quorum_queues: true, operator: true });
}

/// With a dead-letter queue behind each limit, a confirmed message ends up acknowledged, dead or still queued, once.
#[test]
fn random_operations_neither_lose_nor_duplicate_a_message() {
    for seed in seeds() {
        let bundled = Target::bundled();
        let mut walk = Walk::new(seed, Features::default(), &bundled);
        walk.declare();
        let mut confirmed = Vec::new();
        for number in 0..OPERATIONS {
            let n = walk.pick(QUEUES);
            let answers = walk.step(format!("publish \"\" $q{n} m{number} priority={}", number % 4));
            let was_taken = answers[0].starts_with("ack");
            let dead_letters_refusals =
                walk.steps.iter().any(|step| step.line.contains(&format!("$dead{n} {}", LIMITS[4])));
            confirmed.extend((was_taken || dead_letters_refusals).then(|| format!("m{number}")));
            let n = walk.pick(QUEUES);
            walk.read(n);
        }
        walk.finish();
        let mut consumed = consumed_bodies(&walk.steps);
        consumed.sort();
        confirmed.sort();
        assert_eq!(consumed, confirmed, "seed {seed}");
    }
}

/// The body of each message that was acknowledged or taken with `no-ack`.
fn consumed_bodies(steps: &[Step]) -> Vec<String> {
    let mut held: BTreeMap<(u16, u64), String> = BTreeMap::new();
    let mut consumed = Vec::new();
    for step in steps {
        let (own, line) = split_address(&step.line, ('a', 1));
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["channel.close"] => held.retain(|&(channel, _), _| channel != own.1),
            [verb @ ("ack" | "nack" | "reject"), tag, ..] => {
                let last: u64 = tag.parse().expect("a tag");
                let first = if line.contains("multiple") { 0 } else { last };
                let settled: Vec<_> = held.extract_if((own.1, first)..=(own.1, last), |_, _| true).collect();
                consumed.extend(settled.into_iter().filter(|_| verb == "ack").map(|(_, body)| body));
            }
            _ => {}
        }
        for answer in &step.answers {
            let ((_, channel), answer) = split_address(answer, own);
            let words: Vec<_> = answer.split(' ').collect();
            if let ["deliver", _, tag, ..] | ["get-ok", tag, ..] = words[..] {
                let body = words.iter().find(|word| word.starts_with('m')).expect("a body").to_string();
                if line.ends_with("no-ack") {
                    consumed.push(body);
                } else {
                    held.insert((channel, tag.parse().expect("a tag")), body);
                }
            }
        }
    }
    consumed
}
