//! Reads the lists of a definitions file one entry at a time, so that an error or a warning can name its entry.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::DefinitionsError;
use super::review::Review;

/// A file whose lists are being taken out of it.
pub(super) struct File {
    fields: serde_json::Map<String, Value>,
    pub(super) warnings: Vec<String>,
}

impl File {
    pub(super) fn new(json: Value) -> Result<Self, DefinitionsError> {
        match json {
            Value::Object(fields) => Ok(Self { fields, warnings: Vec::new() }),
            _ => Err(DefinitionsError::Invalid("expected an object with lists such as \"queues\"".into())),
        }
    }

    /// What is not a list.
    pub(super) fn field<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, DefinitionsError> {
        read(name, self.fields.remove(name).unwrap_or_default())
    }

    /// `review` sees each entry before it is read.
    pub(super) fn list<T: DeserializeOwned>(
        &mut self,
        list: &str,
        review: fn(&mut Review<'_>),
    ) -> Result<Vec<T>, DefinitionsError> {
        let entries = match self.fields.remove(list) {
            None => Vec::new(),
            Some(Value::Array(entries)) => entries,
            Some(_) => return Err(DefinitionsError::Invalid(format!("{list} is not a list"))),
        };
        let mut all = Vec::new();
        for (index, entry) in entries.into_iter().enumerate() {
            let place = place_of(list, index, &entry);
            let Value::Object(mut fields) = entry else {
                return Err(DefinitionsError::Invalid(format!("{place} is not an object")));
            };
            review(&mut Review { place: &place, fields: &mut fields, warnings: &mut self.warnings });
            all.push(read(&place, fields.into())?);
        }
        Ok(all)
    }
}

/// Such as `queues[2] ("orders")`.
fn place_of(list: &str, index: usize, entry: &Value) -> String {
    match ["name", "user", "destination"].into_iter().find_map(|key| entry[key].as_str()) {
        Some(name) => format!("{list}[{index}] ({name:?})"),
        None => format!("{list}[{index}]"),
    }
}

fn read<T: DeserializeOwned>(place: &str, json: Value) -> Result<T, DefinitionsError> {
    serde_json::from_value(json).map_err(|error| DefinitionsError::Invalid(format!("{place}: {error}")))
}
