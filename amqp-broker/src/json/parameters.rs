//! Runtime parameters, which are another view of policies and limits, and global parameters.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::access::{limit_value, vhost_limit};
use crate::VhostLimit;
use crate::config::DEFAULT_CLUSTER_NAME;
use crate::engine::{Engine, Level};
use crate::wire::{Failure, Result};

/// The one global parameter that has an effect.
pub(crate) const CLUSTER_NAME: &str = "cluster_name";

/// The kinds of runtime parameter that this broker has.
#[derive(Clone, Copy)]
pub(crate) enum Component {
    Policies(Level),
    Limits,
}

impl Component {
    /// Regular policies have a list of their own, so a list of all parameters leaves them out.
    #[cfg(feature = "console")]
    pub(crate) const LISTED: [Self; 2] = [Self::Policies(Level::Operator), Self::Limits];

    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [Self::Policies(Level::Regular), Self::Policies(Level::Operator), Self::Limits];
        all.into_iter().find(|component| component.as_str() == name)
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Policies(Level::Regular) => "policy",
            Self::Policies(Level::Operator) => "operator_policy",
            Self::Limits => "vhost-limits",
        }
    }
}

fn invalid(error: serde_json::Error) -> Failure {
    Failure::precondition(format!("Validation failed\n\n{error}\n"))
}

pub(crate) fn read_policy(value: Value) -> Result<super::PolicySettings> {
    Deserialize::deserialize(value).map_err(invalid)
}

/// All the limits of a virtual host.
pub(crate) fn read_limits(value: Value) -> Result<BTreeMap<VhostLimit, i64>> {
    let table = super::read_table(value).map_err(invalid)?;
    table.iter().map(|(name, value)| Ok((vhost_limit(name)?, limit_value(name, value.as_i64())?))).collect()
}

/// Sets or clears a global parameter. True if it was set before.
pub(crate) fn set_global_parameter(engine: &mut Engine, name: &str, value: Option<Value>) -> Result<bool> {
    if name == CLUSTER_NAME {
        engine.cluster_name = match &value {
            None => DEFAULT_CLUSTER_NAME.into(),
            // The name goes into the handshake, whose frames are small.
            Some(Value::String(text)) if text.len() <= 255 => text.clone(),
            Some(_) => return Err(Failure::precondition("the cluster name must be text of at most 255 bytes")),
        };
    }
    let before = match value {
        Some(value) => engine.global_parameters.insert(name.into(), value),
        None => engine.global_parameters.remove(name),
    };
    Ok(before.is_some())
}
