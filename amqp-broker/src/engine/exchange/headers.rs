//! The headers exchange.

use std::rc::Rc;

use foldhash::HashMap;

use crate::Value;
use crate::engine::binding::{Binding, Target};
use crate::engine::equivalence::show;
use crate::wire::{Failure, Result, table};

#[derive(Clone, Copy)]
struct Mode {
    any: bool,
    /// Whether arguments that start with `x-` take part.
    with_x: bool,
}

impl Mode {
    fn of(binding: &Binding) -> Result<Self> {
        let (any, with_x) = match binding.arguments.get("x-match") {
            None => (false, false),
            Some(Value::Text(mode)) => match mode.as_str() {
                "all" => (false, false),
                "any" => (true, false),
                "all-with-x" => (false, true),
                "any-with-x" => (true, true),
                _ => {
                    return Err(Failure::precondition(format!(
                        "Invalid x-match field value <<{mode:?}>>; expected all, any, all-with-x, or any-with-x"
                    )));
                }
            },
            Some(other) => {
                let (kind, value) = (other.type_name(), show(other));
                return Err(Failure::precondition(format!(
                    "Invalid x-match field type {kind} (value {value}); expected longstr"
                )));
            }
        };
        Ok(Self { any, with_x })
    }

    fn conditions(self, binding: &Binding) -> impl Iterator<Item = (&str, &Value)> {
        binding.arguments.iter().filter(move |(key, _)| *key != "x-match" && (self.with_x || !key.starts_with("x-")))
    }

    fn matches(self, binding: &Binding, headers: &[u8]) -> bool {
        let mut met = self.conditions(binding).map(|(key, wanted)| {
            table::find(headers, key)
                .is_some_and(|found| *wanted == Value::Void || wanted.is_equivalent(&found.decode()))
        });
        if self.any { met.any(|met| met) } else { met.all(|met| met) }
    }

    /// A header and its text that every matching message must have.
    fn anchor(self, binding: &Binding) -> Option<(&[u8], &[u8])> {
        let required = !self.any || self.conditions(binding).count() == 1;
        self.conditions(binding).filter(|_| required).find_map(|(key, value)| Some((key.as_bytes(), value.as_bytes()?)))
    }
}

type Rules = HashMap<Rc<Binding>, Mode>;
type ByBytes<T> = HashMap<Box<[u8]>, T>;

/// Bindings that need a certain text in a certain header are found through it. The rest are tried one by one.
#[derive(Default)]
pub(crate) struct HeaderRules {
    anchored: ByBytes<ByBytes<Rules>>,
    others: Rules,
}

impl HeaderRules {
    pub(super) fn add(&mut self, binding: &Rc<Binding>) -> Result {
        let mode = Mode::of(binding)?;
        let rules = match mode.anchor(binding) {
            Some((key, text)) => self.anchored.entry(key.into()).or_default().entry(text.into()).or_default(),
            None => &mut self.others,
        };
        rules.insert(binding.clone(), mode);
        Ok(())
    }

    pub(super) fn remove(&mut self, binding: &Binding) {
        self.others.remove(binding);
        if let Some((key, text)) = Mode::of(binding).ok().and_then(|mode| mode.anchor(binding))
            && let Some(texts) = self.anchored.get_mut(key)
            && let Some(rules) = texts.get_mut(text)
        {
            rules.remove(binding);
            if rules.is_empty() {
                texts.remove(text);
            }
            if texts.is_empty() {
                self.anchored.remove(key);
            }
        }
    }

    pub(super) fn route(&self, headers: &[u8], found: &mut Vec<Target>) {
        let anchored = table::entries(headers).filter_map(|(key, value)| self.anchored.get(key)?.get(value.bytes()?));
        let candidates = anchored.flatten().chain(&self.others);
        let start = found.len();
        found.extend(candidates.filter(|(binding, mode)| mode.matches(binding, headers)).map(|(rule, _)| rule.target));
        // The order of a hash map would make deliveries differ from run to run.
        found[start..].sort_unstable();
    }
}
