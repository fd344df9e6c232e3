//! Reads one virtual host's part of a definitions file. No error quotes a value, which may be a password.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::BoxError;

/// The lists whose entries belong to a virtual host.
const VHOST_LISTS: [&str; 7] =
    ["permissions", "topic_permissions", "policies", "parameters", "exchanges", "queues", "bindings"];

pub(super) struct Export {
    /// An object, in which each list that is read holds only objects.
    file: Value,
    /// The export of a single virtual host does not name it.
    pub(super) vhost: Option<String>,
}

impl Export {
    pub(super) fn parse(json: &[u8], wanted: Option<&str>) -> Result<Self, BoxError> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let file = serde_json::from_slice(json)
            .map_err(|error| format!("the text is not JSON ({error}). Give the file's contents, not its path"))?;
        check_shape(&file)?;
        let vhost = choose_vhost(&file, wanted)?;
        Ok(Self { file, vhost })
    }

    /// The entries of a list that belong to the virtual host.
    pub(super) fn entries(&self, name: &str) -> impl Iterator<Item = &Value> {
        let is_here = |entry: &&Value| entry["vhost"].as_str().is_none_or(|it| Some(it) == self.vhost.as_deref());
        list(&self.file, name).iter().filter(is_here)
    }

    /// The users that may connect to the virtual host.
    pub(super) fn user_names(&self) -> impl Iterator<Item = &str> {
        self.entries("permissions").filter_map(|entry| entry["user"].as_str())
    }

    pub(super) fn user(&self, name: &str) -> Option<&Value> {
        list(&self.file, "users").iter().find(|user| user["name"] == name)
    }

    pub(super) fn default_queue_type(&self) -> Option<&str> {
        let named = list(&self.file, "vhosts").iter().find(|vhost| vhost["name"].as_str() == self.vhost.as_deref());
        let settings = named.unwrap_or(&self.file);
        let is_set = |kind: &&str| !matches!(*kind, "" | "undefined");
        let kind = settings["metadata"]["default_queue_type"].as_str().filter(is_set);
        if settings["default_queue_type"].as_str().filter(is_set).is_some_and(|outside| Some(outside) != kind) {
            eprintln!(
                "\"default_queue_type\" of the definitions is ignored, as on RabbitMQ: move it into \"metadata\""
            );
        }
        kind
    }
}

fn list<'a>(file: &'a Value, name: &str) -> &'a [Value] {
    file[name].as_array().map(Vec::as_slice).unwrap_or_default()
}

fn check_shape(file: &Value) -> Result<(), BoxError> {
    let mut has_list = false;
    for name in VHOST_LISTS.into_iter().chain(["users", "vhosts"]) {
        match &file[name] {
            Value::Null => {}
            Value::Array(entries) if entries.iter().all(Value::is_object) => has_list = true,
            _ => return Err(format!("the file's {name:?} is not a list of objects").into()),
        }
    }
    if has_list { Ok(()) } else { Err("the file has no list such as \"queues\" or \"users\"".into()) }
}

fn choose_vhost(file: &Value, wanted: Option<&str>) -> Result<Option<String>, BoxError> {
    let listed = list(file, "vhosts").iter().map(|vhost| &vhost["name"]);
    let used = VHOST_LISTS.iter().flat_map(|name| list(file, name)).map(|entry| &entry["vhost"]);
    let names: BTreeSet<_> = listed.chain(used).filter_map(Value::as_str).collect();
    match wanted {
        Some(wanted) if names.is_empty() || names.contains(wanted) => Ok(Some(wanted.to_owned())),
        Some(_) => Err(format!("the file has only the virtual hosts {names:?}").into()),
        None if names.len() > 1 => {
            Err(format!("the file has the virtual hosts {names:?}. Name one with Rabbit::import_definitions_of").into())
        }
        None => Ok(names.first().map(|name| (*name).to_owned())),
    }
}
