//! Export and import of definitions, for all virtual hosts or the one in the path.

use super::done;
use crate::config::DEFAULT_VHOST;
use crate::console::call::{Body, Call};
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;
use crate::definitions::{self, Definitions};

async fn host(call: &Call) -> Result<Host<'_>> {
    call.host().await.map_err(|_| ApiError::bad_request("vhost_not_found"))
}

pub(super) async fn export(call: Call) -> Result {
    call.item(Some(match call.optional_segment("vhost") {
        Some(_) => host(&call).await?.read(|engine, vhost| definitions::export_one(engine, vhost)).await,
        None => call.read(|engine| definitions::export_all(engine)).await?,
    }))
}

pub(super) async fn import(call: Call, Body(json): Body<serde_json::Value>) -> Result {
    let definitions = Definitions::read(json).map_err(ApiError::bad_request)?;
    let (definitions, vhost) = match call.optional_segment("vhost") {
        Some(_) => (definitions.confined(), host(&call).await?.name),
        None => (definitions, DEFAULT_VHOST.to_owned()),
    };
    let login = call.visitor.login;
    let warnings = call.change(move |engine| Ok(definitions.apply(engine, &vhost, Some(login)))).await?;
    for what in warnings.map_err(ApiError::bad_request)? {
        tracing::warn!("importing definitions: {what}");
    }
    done()
}
