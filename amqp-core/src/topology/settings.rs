//! Compares two declarations of one name as the broker does.

use std::collections::BTreeSet;

use super::{Exchange, Queue};
use crate::message::{Table, Value};

pub(super) trait Declaration {
    /// What is declared besides the name and the arguments.
    fn flags(&self) -> Table;

    fn arguments(&self) -> &Table;

    /// Each setting on which the two disagree, with both values.
    fn differences(&self, other: &Self) -> Vec<String> {
        let mut differences = compare(&self.flags(), &other.flags());
        differences.extend(compare(self.arguments(), other.arguments()));
        differences
    }
}

impl Declaration for Queue {
    fn flags(&self) -> Table {
        Table::from([("durable", self.durable), ("exclusive", self.exclusive), ("auto_delete", self.auto_delete)])
    }

    fn arguments(&self) -> &Table {
        &self.arguments
    }
}

impl Declaration for Exchange {
    fn flags(&self) -> Table {
        let mut flags = Table::from([
            ("durable", self.durable),
            ("auto_delete", self.auto_delete),
            ("internal", self.internal),
            ("delayed", self.delayed),
        ]);
        flags.insert("type", self.kind.as_str());
        flags
    }

    fn arguments(&self) -> &Table {
        &self.arguments
    }
}

fn compare(first: &Table, second: &Table) -> Vec<String> {
    let names: BTreeSet<_> = first.keys().chain(second.keys()).collect();
    let shown = |value: Option<&Value>| value.map_or_else(|| "unset".to_owned(), |value| value.to_json().to_string());
    names
        .into_iter()
        .map(|name| (name, shown(first.get(name)), shown(second.get(name))))
        // JSON has one kind of integer, and the broker does not mind their width either.
        .filter(|(_, first, second)| first != second)
        .map(|(name, first, second)| format!("{name} is {first} in one and {second} in the other"))
        .collect()
}
