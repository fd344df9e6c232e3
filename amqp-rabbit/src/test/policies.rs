//! What an operator sets for the test's virtual host.

use amqp_broker::{Table, Value as Setting};
use serde_json::{Map, Value, json};

use super::{
    Policy, QueueKind, Rabbit, VhostLimit,
    operator::{Operator, PolicyKind},
};
use crate::BoxError;

/// Each of these panics if the broker refuses the change, or is a RabbitMQ with no management API. If one is
/// cancelled, the change may still happen.
impl Rabbit {
    /// Adds a policy, or replaces the one of its name. It also holds for queues that exist.
    #[track_caller]
    pub fn set_policy(&self, policy: Policy) -> impl Future<Output = ()> + Send {
        self.or_panic(format!("to set policy {:?}", policy.name), async move {
            let mut entry = settings_of(&policy)?;
            entry["vhost"] = self.vhost().into();
            entry["name"] = policy.name.into();
            self.operator()?.import(json!({ "policies": [entry] })).await
        })
    }

    /// Adds an operator policy, or replaces the one of its name. It can only tighten a queue's limits.
    #[track_caller]
    pub fn set_operator_policy(&self, policy: Policy) -> impl Future<Output = ()> + Send {
        self.or_panic(format!("to set operator policy {:?}", policy.name), async move {
            let value = settings_of(&policy)?;
            let entry =
                json!({ "vhost": self.vhost(), "component": "operator_policy", "name": policy.name, "value": value });
            self.operator()?.import(json!({ "parameters": [entry] })).await
        })
    }

    /// Removes a policy, which must exist.
    #[track_caller]
    pub fn clear_policy(&self, name: &str) -> impl Future<Output = ()> + Send {
        self.or_panic(format!("to clear policy {name:?}"), async {
            self.operator()?.clear_policy(PolicyKind::Regular, name).await
        })
    }

    /// Removes an operator policy, which must exist.
    #[track_caller]
    pub fn clear_operator_policy(&self, name: &str) -> impl Future<Output = ()> + Send {
        self.or_panic(format!("to clear operator policy {name:?}"), async {
            self.operator()?.clear_policy(PolicyKind::Operator, name).await
        })
    }

    /// Sets the type of a durable, shared queue that is declared with none. RabbitMQ has this from 3.11.
    #[track_caller]
    pub fn set_default_queue_type(&self, kind: QueueKind) -> impl Future<Output = ()> + Send {
        self.or_panic("to set the default queue type".into(), async move {
            let operator = self.operator()?;
            // In definitions, "classic" would give way to the bundled broker's profile.
            if let Operator::Bundled(broker) = operator {
                broker.set_default_queue_type(kind).await;
                return Ok(());
            }
            operator.import(json!({ "vhosts": [vhost_entry(&self.vhost(), kind.as_str())] })).await
        })
    }

    /// Sets or clears a limit on connections or queues. Those of the test's own helpers count too.
    #[track_caller]
    pub fn set_limit(&self, limit: VhostLimit, most: Option<u32>) -> impl Future<Output = ()> + Send {
        self.or_panic(format!("to set {}", limit.as_str()), async move {
            self.operator()?.set_vhost_limit(limit, most).await
        })
    }
}

pub(super) fn vhost_entry(name: &str, default_queue_type: &str) -> Value {
    // RabbitMQ's versions differ in which of the two they read.
    let metadata = json!({ "description": "", "tags": [], "default_queue_type": default_queue_type });
    json!({ "name": name, "default_queue_type": default_queue_type, "metadata": metadata })
}

fn settings_of(policy: &Policy) -> Result<Value, BoxError> {
    Ok(json!({
        "pattern": policy.pattern,
        "apply-to": policy.apply_to.as_str(),
        "priority": policy.priority,
        "definition": table_json(&policy.definition)?,
    }))
}

fn table_json(table: &Table) -> Result<Value, BoxError> {
    let mut object = Map::new();
    for (key, setting) in table.iter() {
        object.insert(key.to_owned(), setting_json(setting)?);
    }
    Ok(object.into())
}

fn setting_json(setting: &Setting) -> Result<Value, BoxError> {
    match setting {
        Setting::Bool(flag) => Ok((*flag).into()),
        Setting::Text(text) => Ok(text.as_str().into()),
        Setting::Array(items) => items.iter().map(setting_json).collect(),
        Setting::Table(table) => table_json(table),
        _ => {
            let number = setting.as_i64().map(Value::from).or(setting.as_f64().map(Value::from));
            number.ok_or_else(|| format!("a policy is JSON, which cannot hold {setting:?}").into())
        }
    }
}
