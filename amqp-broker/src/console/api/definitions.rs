//! Export and import of definitions, for all virtual hosts or the one in the path.

use super::done;
use crate::console::call::{Body, Call};
use crate::console::definitions::{self, Definitions};
use crate::console::error::{ApiError, Result};
use crate::console::host::Host;

async fn chosen_host(call: &Call) -> Result<Option<Host<'_>>> {
    if call.segment("vhost").is_empty() { Ok(None) } else { call.parent_host().await.map(Some) }
}

pub(super) async fn export(call: Call) -> Result {
    call.item(Some(match chosen_host(&call).await? {
        Some(host) => definitions::export_one(&host).await,
        None => definitions::export_all(&Host::all(&call.app).await).await,
    }))
}

pub(super) async fn import(call: Call, Body(definitions): Body<Definitions>) -> Result {
    let skipped = match chosen_host(&call).await? {
        Some(host) => definitions.confined().apply(&host).await,
        None => definitions.apply(&call.app.broker).await,
    };
    for what in skipped.map_err(ApiError::bad_request)? {
        tracing::warn!("importing definitions: {what}");
    }
    done()
}
