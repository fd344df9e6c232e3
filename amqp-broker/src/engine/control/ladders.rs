//! Recognises amqp-rabbit's delay ladders by their names, so that the console can show each as one thing.

use crate::engine::{Engine, VhostId};

/// A ladder of the first stored format always has this name.
const DEFAULT_LADDER: &str = "amqp-rabbit.delay";

/// The names of the ladders in one virtual host.
#[derive(Default)]
pub(crate) struct Ladders(Vec<String>);

/// A queue or an exchange of a ladder. Its parking queue is not one: people use that as they do any other.
pub(crate) struct LadderPart<'a> {
    pub(crate) ladder: &'a str,
    pub(crate) role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Level(u32),
    /// Due messages wait here for their sender.
    Exit,
    /// No message waits here.
    Other,
}

impl LadderPart<'_> {
    pub(crate) fn holds_delays(&self) -> bool {
        self.role != Role::Other
    }
}

impl Ladders {
    pub(crate) fn part(&self, name: &str) -> Option<LadderPart<'_>> {
        self.0.iter().find_map(|ladder| {
            let rest = name.strip_prefix(ladder)?.strip_prefix('.')?;
            let role = match role(rest) {
                None if ladder == DEFAULT_LADDER => role_in_first_format(rest),
                role => role,
            };
            Some(LadderPart { ladder, role: role? })
        })
    }
}

fn role(part: &str) -> Option<Role> {
    match part.split_once('.') {
        Some(("level", number)) => level(number),
        Some(("exit", _)) => Some(Role::Exit),
        _ => matches!(part, "exits" | "fallback" | "direct" | "copies" | "unused").then_some(Role::Other),
    }
}

fn role_in_first_format(part: &str) -> Option<Role> {
    if matches!(part, "due" | "recent") { Some(Role::Other) } else { level(part) }
}

fn level(digits: &str) -> Option<Role> {
    digits.parse().ok().filter(|&number| digits.len() == 2 && number < u32::BITS).map(Role::Level)
}

impl Engine {
    /// A ladder of another name than the default is known by its two lowest exchanges.
    pub(crate) fn ladders(&self, vhost: VhostId) -> Ladders {
        let exchanges = &self.topology.vhosts[vhost].exchanges;
        let named = exchanges
            .keys()
            .filter_map(|name| str::from_utf8(name).ok()?.strip_suffix(".exits"))
            .filter(|ladder| exchanges.contains_key(format!("{ladder}.level.00").as_bytes()));
        let mut names: Vec<_> = named.chain([DEFAULT_LADDER]).map(String::from).collect();
        names.sort();
        names.dedup();
        Ladders(names)
    }
}
