//! An operator's changes, on either broker. All that a definitions file can add is sent as one.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    BrokerHandle, Rabbit, UserLimit, VhostLimit,
    environment::{Vhost, escape},
};
use crate::BoxError;

pub(super) enum Operator {
    Bundled(BrokerHandle),
    Management(Arc<Vhost>),
}

#[derive(Clone, Copy)]
pub(super) enum PolicyKind {
    Regular,
    Operator,
}

impl Rabbit {
    pub(super) fn operator(&self) -> Result<&Operator, BoxError> {
        const NEEDED: &str = "that needs RabbitMQ's management API. Enable the plugin rabbitmq_management, and give an \
                              administrator's login in AMQP_TEST_URL or AMQP_TEST_MANAGEMENT_URL";
        self.shared.operator.as_ref().ok_or_else(|| NEEDED.into())
    }

    pub(super) fn vhost(&self) -> String {
        self.config().connection.vhost
    }
}

impl Operator {
    /// `definitions` must name no virtual host and no user but the test's own.
    pub(super) async fn import(&self, definitions: Value) -> Result<(), BoxError> {
        match self {
            Self::Bundled(broker) => {
                for left_out in broker.import_definitions(definitions.to_string()).await? {
                    eprintln!("{left_out}");
                }
                Ok(())
            }
            Self::Management(vhost) => off_runtime(vhost, |vhost| vhost.import(definitions)).await,
        }
    }

    pub(super) async fn clear_policy(&self, kind: PolicyKind, name: &str) -> Result<(), BoxError> {
        let existed = match (self, kind) {
            (Self::Bundled(broker), PolicyKind::Regular) => broker.clear_policy(name).await,
            (Self::Bundled(broker), PolicyKind::Operator) => broker.clear_operator_policy(name).await,
            (Self::Management(vhost), _) => {
                let list = match kind {
                    PolicyKind::Regular => "policies",
                    PolicyKind::Operator => "operator-policies",
                };
                let path = format!("{list}/{}/{}", vhost.name, escape(name));
                off_runtime(vhost, move |vhost| vhost.delete(&path)).await?
            }
        };
        if existed { Ok(()) } else { Err("there is none of that name".into()) }
    }

    pub(super) async fn set_vhost_limit(&self, limit: VhostLimit, most: Option<u32>) -> Result<(), BoxError> {
        match self {
            Self::Bundled(broker) => {
                broker.set_vhost_limit(limit, most).await;
                Ok(())
            }
            Self::Management(vhost) => {
                set_limit(vhost, format!("vhost-limits/{}/{}", vhost.name, limit.as_str()), most).await
            }
        }
    }

    pub(super) async fn set_user_limit(&self, user: &str, limit: UserLimit, most: Option<u32>) -> Result<(), BoxError> {
        match self {
            Self::Bundled(broker) => Ok(broker.set_user_limit(user, limit, most).await?),
            Self::Management(vhost) => {
                set_limit(vhost, format!("user-limits/{}/{}", escape(user), limit.as_str()), most).await
            }
        }
    }
}

async fn set_limit(vhost: &Arc<Vhost>, path: String, most: Option<u32>) -> Result<(), BoxError> {
    off_runtime(vhost, move |vhost| match most {
        Some(most) => vhost.put(&path, &json!({ "value": most })),
        None => vhost.delete(&path).map(drop),
    })
    .await
}

/// The test's apps go on while the call blocks.
async fn off_runtime<T: Send + 'static>(
    vhost: &Arc<Vhost>,
    call: impl FnOnce(&Vhost) -> Result<T, BoxError> + Send + 'static,
) -> Result<T, BoxError> {
    let vhost = vhost.clone();
    tokio::task::spawn_blocking(move || call(&vhost)).await?
}
