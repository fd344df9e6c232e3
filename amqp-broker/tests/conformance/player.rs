//! Plays the steps of one scenario on a broker and gathers the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use amq_protocol::protocol::{AMQPClass, basic, connection, exchange, queue};
use amq_protocol::uri::AMQPUri;

use crate::client::{Client, DEADLINE};
use crate::encode::{self, method};
use crate::names::Names;
use crate::operator::Operator;
use crate::script::{Scenario, Step, matches};
use crate::syntax::Command;
use crate::target::Target;

/// `count` and `drain` use a channel of their own, so that they leave delivery tags and errors out of the others.
const PROBE_CHANNEL: u16 = 9;
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// A connection, by letter, and a channel of it.
type Address = (char, u16);

pub(crate) struct Player<'a> {
    target: &'a Target,
    /// The target's, or with the scenario's own virtual host.
    uri: AMQPUri,
    operator: Operator<'a>,
    names: Names,
    clients: BTreeMap<char, Client>,
    declared: BTreeSet<(String, String)>,
    stopwatch: Instant,
    /// How long to wait for an expected answer.
    patience: Duration,
    /// How long to wait for answers that nobody has written down yet.
    lull: Duration,
}

impl<'a> Player<'a> {
    pub(crate) fn new(target: &'a Target) -> Self {
        let (names, stopwatch) = (Names::new(&target.uri), Instant::now());
        let (clients, declared, lull) = Default::default();
        Self {
            target,
            uri: target.uri.clone(),
            operator: Operator::new(target),
            names,
            clients,
            declared,
            stopwatch,
            patience: DEADLINE,
            lull,
        }
    }

    /// Plays the scenario up to its first difference, and describes that.
    pub(crate) fn check(mut self, scenario: &Scenario) -> Result<(), String> {
        for (done, step) in scenario.steps.iter().enumerate() {
            let answers = self.play(step);
            if !step.accepts(&answers) {
                let before: String =
                    scenario.steps[done.saturating_sub(12)..done].iter().map(Step::to_string).collect();
                let got: String = answers.iter().map(|answer| format!("  < {answer}\n")).collect();
                return Err(format!(
                    "== {}\n{before}-- step {} expects\n{step}-- but got\n{got}",
                    scenario.title,
                    done + 1
                ));
            }
        }
        Ok(())
    }

    /// Replaces each wrong or missing answer with the broker's.
    pub(crate) fn record(mut self, scenario: &mut Scenario) {
        (self.patience, self.lull) = (Duration::from_secs(5), Duration::from_millis(100));
        for step in &mut scenario.steps {
            let answers = self.play(step);
            if !step.accepts(&answers) {
                step.answers = answers;
            }
        }
    }

    pub(crate) fn play(&mut self, step: &Step) -> Vec<String> {
        let (address, line) = split_address(&step.line, ('a', 1));
        let command = Command::parse(&self.names.expand(line));
        if command.verb.ends_with(".declare") && line.contains(" $") {
            self.declared.insert((command.verb.clone(), command.words[0].clone()));
        }
        self.perform(address, &command, step);
        self.wait_for_answers(address, step);
        // A barrier would land in the middle of the message that raw frames are building.
        if !matches!(&*command.verb, "frame" | "bytes" | "socket") {
            self.barrier(address);
        }
        self.take_answers(address)
    }

    fn perform(&mut self, (name, id): Address, command: &Command, step: &Step) {
        if command.verb == "vhost" {
            self.uri.vhost = self.names.expand("$vhost");
        }
        if let Some(outcome) = self.operator.perform(command, &self.uri.vhost) {
            return outcome.unwrap_or_else(|refusal| self.client(name).log.push((id, refusal)));
        }
        let uri = &self.uri;
        match &*command.verb {
            "connect" => drop(self.clients.insert(name, Client::connect(uri, command))),
            "socket" => drop(self.clients.insert(name, Client::socket(uri))),
            "disconnect" => drop(self.clients.remove(&name)),
            "bytes" => self.client(name).wire.send_bytes(&command.hex(0)),
            "frame" => {
                let payload = command.option("size").map_or_else(|| command.hex(1), encode::filler);
                let size = (payload.len() as u32).to_be_bytes();
                let frame = [&[command.number(0)][..], &id.to_be_bytes(), &size, &payload, &[0xce]].concat();
                self.client(name).wire.send_bytes(&frame);
            }
            "heartbeat" => self.client(name).wait_for_heartbeat(),
            "listen" => {}
            "count" => self.count((name, id), command, step),
            "drain" => self.drain((name, id), command, step),
            "stopwatch" => self.stopwatch = Instant::now(),
            "at-least" => {
                let elapsed = self.stopwatch.elapsed();
                if elapsed < Duration::from_millis(command.number(0)) {
                    self.client(name).log.push((id, format!("only {elapsed:?} have passed")));
                }
            }
            "advance" => self.target.advance(Duration::from_millis(command.number(0))),
            "pass" => self.target.pass(Duration::from_millis(command.number(0))),
            "token" => {
                let token = self.target.token(&command.words[1], Duration::from_millis(command.number(2)));
                self.names.define(format!("%{}", command.words[0]), token);
            }
            "burst" => self.burst((name, id), command),
            "first-offset" => self.first_offset((name, id), command, step),
            _ => self.send((name, id), command),
        }
    }

    fn client(&mut self, name: char) -> &mut Client {
        self.clients.entry(name).or_insert_with(|| Client::connect(&self.uri, &Command::default()))
    }

    fn send(&mut self, (name, id): Address, command: &Command) {
        let client = self.client(name);
        let id = if command.verb.starts_with("connection.") { 0 } else { id };
        if id != 0 && command.verb != "channel.open" {
            client.ensure_channel(id);
        }
        client.wire.send(&encode::frames(command, id, client.wire.frame_max));
        if encode::is_call(command) && client.reply(id).is_some_and(|reply| is_plain_success(&reply.method, command)) {
            client.log.pop();
        }
        if let Some(milliseconds) = command.option("linger") {
            client.linger(Duration::from_millis(milliseconds));
        }
    }

    /// Sends one step many times, with `#` for its number, and then the other steps, all in one write.
    fn burst(&mut self, (name, id): Address, command: &Command) {
        let repeated = (1..=command.number(0)).map(|number: usize| command.words[1].replace('#', &number.to_string()));
        let commands: Vec<_> =
            repeated.chain(command.words[2..].iter().cloned()).map(|line| Command::parse(&line)).collect();
        let client = self.client(name);
        client.ensure_channel(id);
        let frames = commands.iter().flat_map(|command| encode::frames(command, id, client.wire.frame_max));
        client.wire.send(&frames.collect::<Vec<_>>());
        for command in commands.iter().filter(|command| encode::is_call(command)) {
            if client.reply(id).is_some_and(|reply| is_plain_success(&reply.method, command)) {
                client.log.pop();
            }
        }
    }

    /// Retention works in the background on RabbitMQ, so this reads the stream's first message until its offset agrees.
    fn first_offset(&mut self, (name, id): Address, command: &Command, step: &Step) {
        let give_up = Instant::now() + self.patience;
        std::thread::sleep(self.lull);
        let client = self.client(name);
        loop {
            let consume = format!("consume {} probe {{x-stream-offset=first}}", command.words[0]);
            for line in ["qos 1", &consume] {
                client.ask(PROBE_CHANNEL, encode::method_of(&Command::parse(line)));
            }
            client.wait_for(1, DEADLINE);
            let (_, delivery) = client.log.pop().unwrap_or_default();
            client.ask(PROBE_CHANNEL, encode::method_of(&Command::parse("channel.close")));
            let answer = delivery.rsplit("i64:").next().unwrap_or_default().trim_end_matches('}').to_owned();
            if step.answers.first().is_none_or(|expected| *expected == answer) || Instant::now() > give_up {
                return client.log.push((id, answer));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// RabbitMQ lets a passive declare overtake messages on their way to the queue, so this asks until it agrees.
    fn count(&mut self, (name, id): Address, command: &Command, step: &Step) {
        let give_up = Instant::now() + self.patience;
        std::thread::sleep(self.lull);
        let client = self.client(name);
        loop {
            let reply =
                client.ask(PROBE_CHANNEL, method!(Queue queue::Declare { queue: command.name(0), passive: true }));
            let answer = match reply.map(|reply| reply.method) {
                Some(AMQPClass::Queue(queue::AMQPMethod::DeclareOk(ok))) => {
                    format!("ready={} consumers={}", ok.message_count, ok.consumer_count)
                }
                _ => match client.log.pop().unwrap_or_default().1 {
                    error if error.starts_with("channel.close 404") => "absent".to_owned(),
                    error => error,
                },
            };
            if step.answers.first().is_none_or(|expected| matches(expected, &answer)) || Instant::now() > give_up {
                return client.log.push((id, answer));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Takes every message, waiting for as many as the step expects, and answers with their bodies.
    fn drain(&mut self, (name, id): Address, command: &Command, step: &Step) {
        let expected = step.answers.first().map_or(0, |line| line.split(' ').count() - 1);
        let give_up = Instant::now() + self.patience;
        std::thread::sleep(self.lull);
        let client = self.client(name);
        let mut bodies = Vec::new();
        while let Some(reply) =
            client.ask(PROBE_CHANNEL, method!(Basic basic::Get { queue: command.name(0), no_ack: true }))
        {
            if !reply.body.is_empty() {
                bodies.push(format!(" {}", reply.body));
            } else if bodies.len() >= expected || Instant::now() > give_up {
                break;
            } else {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        client.log.push((id, format!("bodies{}", bodies.concat())));
    }

    fn wait_for_answers(&mut self, address: Address, step: &Step) {
        for (&name, client) in &mut self.clients {
            let expected = step.answers.iter().filter(|answer| split_address(answer, address).0.0 == name).count();
            client.wait_for(expected, self.patience);
            if !self.lull.is_zero() {
                client.wait_for(usize::MAX, self.lull);
            }
        }
    }

    /// Flushes the step's own channel and then all others, to bring out answers that should not have come.
    fn barrier(&mut self, (name, id): Address) {
        if let Some(client) = self.clients.get_mut(&name) {
            client.barrier(id);
        }
        for (&other, client) in &mut self.clients {
            for channel in client.channels.clone() {
                if channel != PROBE_CHANNEL && (other, channel) != (name, id) {
                    client.barrier(channel);
                }
            }
        }
    }

    /// The protocol orders frames within a channel only, so answers are listed by channel, the step's own first.
    fn take_answers(&mut self, own: Address) -> Vec<String> {
        let mut answers = Vec::new();
        for (&name, client) in &mut self.clients {
            for (id, line) in client.log.drain(..) {
                let from = Some((name, id)).filter(|&from| from != own && from != (own.0, 0));
                answers.push((from, self.names.abbreviate(&line)));
            }
        }
        self.clients.retain(|_, client| client.is_connected);
        answers.sort_by_key(|(from, _)| *from);
        let label = |(from, line)| match from {
            None => line,
            Some(('a', id)) => format!("{id}: {line}"),
            Some((name, id)) => format!("{name}{id}: {line}"),
        };
        answers.into_iter().map(label).collect()
    }
}

impl Drop for Player<'_> {
    fn drop(&mut self) {
        self.clients.clear();
        // A virtual host of its own goes as a whole.
        if self.target.is_bundled()
            || self.uri != self.target.uri
            || self.declared.is_empty()
            || std::thread::panicking()
        {
            return;
        }
        let mut client = Client::connect(&self.target.uri, &Command::default());
        for (verb, name) in &self.declared {
            let name = name.as_str().into();
            let delete = match verb.as_str() {
                "queue.declare" => method!(Queue queue::Delete { queue: name }),
                _ => method!(Exchange exchange::Delete { exchange: name }),
            };
            client.ask(1, delete);
        }
        client.wire.send_method(0, method!(Connection connection::Close { reply_code: 200 }));
        client.reply(0);
    }
}

/// Splits off a leading `2: ` (a channel of connection `a`) or `b1: `.
pub(crate) fn split_address(line: &str, default: Address) -> (Address, &str) {
    let parsed = line.split_once(": ").and_then(|(label, rest)| {
        let name = label.chars().next().filter(char::is_ascii_lowercase);
        let id = label[name.map_or(0, char::len_utf8)..].parse().ok()?;
        Some(((name.unwrap_or('a'), id), rest))
    });
    parsed.unwrap_or((default, line))
}

/// Whether the reply is the method's own `-ok` and says nothing new. Scenarios leave those out.
fn is_plain_success(reply: &AMQPClass, command: &Command) -> bool {
    use basic::AMQPMethod::{CancelOk, ConsumeOk, GetEmpty, GetOk};
    use queue::AMQPMethod::{DeclareOk, DeleteOk, PurgeOk};
    match reply {
        AMQPClass::Queue(DeclareOk(ok)) => ok.queue == command.name(0) && ok.message_count + ok.consumer_count == 0,
        AMQPClass::Basic(ConsumeOk(ok)) => ok.consumer_tag == command.name(1),
        AMQPClass::Basic(CancelOk(ok)) => ok.consumer_tag == command.name(0),
        AMQPClass::Queue(DeleteOk(_) | PurgeOk(_)) | AMQPClass::Basic(GetOk(_) | GetEmpty(_)) => false,
        _ => {
            let request = encode::method_of(command);
            // Every reply has the id after its request's, except that of exchange.unbind.
            let step = if command.verb == "exchange.unbind" { 11 } else { 1 };
            (reply.get_amqp_class_id(), reply.get_amqp_method_id())
                == (request.get_amqp_class_id(), request.get_amqp_method_id() + step)
        }
    }
}
