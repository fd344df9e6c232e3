//! What is in force on a queue, once its arguments and its policies are combined.

use crate::engine::clock::{Micros, from_millis};
use crate::engine::policy::Matched;
use crate::{Setting, Source, Table, Value};

/// Which value holds when a setting is given twice: by an argument and a policy, or by a policy and an operator policy.
#[derive(Clone, Copy)]
pub(crate) enum Combine {
    /// The stricter limit. A negative number is no limit at all.
    Smaller,
    /// The first of the two.
    Own,
    /// The second of the two.
    Imposed,
}

impl Combine {
    pub(crate) fn choose<'a>(
        self,
        own: Option<(&'a Value, Source)>,
        imposed: Option<(&'a Value, Source)>,
    ) -> Option<(&'a Value, Source)> {
        let limit = |value: &Value| value.as_i64().and_then(|number| u64::try_from(number).ok()).unwrap_or(u64::MAX);
        match self {
            Self::Smaller => own.into_iter().chain(imposed).min_by_key(|(value, _)| limit(value)),
            Self::Own => own.or(imposed),
            Self::Imposed => imposed.or(own),
        }
    }
}

#[derive(Default)]
pub(crate) struct Settings(Vec<Setting>);

impl Settings {
    pub(super) fn combine(keys: &[(&'static str, Combine)], arguments: &Table, policies: &Matched) -> Self {
        let settings = keys.iter().filter_map(|&(key, combine)| {
            let argument = arguments.iter().find(|(name, _)| name.strip_prefix("x-") == Some(key));
            let argument = argument.map(|(_, value)| (value, Source::Argument));
            let (value, source) = combine.choose(argument, policies.get(key))?;
            Some(Setting { key, value: value.clone(), source })
        });
        Self(settings.collect())
    }

    /// The number in force, which is `default` if none was set.
    pub(super) fn integer_or(&mut self, key: &'static str, default: i64) -> i64 {
        self.integer(key).unwrap_or_else(|| {
            self.0.retain(|setting| setting.key != key);
            self.0.push(Setting { key, value: default.into(), source: Source::Default });
            default
        })
    }

    /// For a setting that is read only once: the first call saves it in `first`, and each later one puts that back.
    pub(super) fn keep_first(&mut self, key: &str, first: &mut Option<Setting>) {
        if let Some(setting) = self.0.iter_mut().find(|setting| setting.key == key) {
            *setting = first.get_or_insert_with(|| setting.clone()).clone();
        }
    }

    pub(super) fn list(&self) -> Vec<Setting> {
        self.0.clone()
    }

    fn get(&self, key: &str) -> Option<&Value> {
        self.0.iter().find(|setting| setting.key == key).map(|setting| &setting.value)
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    fn integer(&self, key: &str) -> Option<i64> {
        self.get(key)?.as_i64()
    }

    /// A limit on a count or a size; the largest number if there is none.
    pub(super) fn limit(&self, key: &str) -> usize {
        self.integer(key).and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
    }

    /// A time that is given in milliseconds.
    pub(super) fn span(&self, key: &str) -> Option<Micros> {
        self.get(key).and_then(span)
    }
}

pub(super) fn span(millis: &Value) -> Option<Micros> {
    millis.as_i64().and_then(|millis| millis.try_into().ok()).map(from_millis)
}
