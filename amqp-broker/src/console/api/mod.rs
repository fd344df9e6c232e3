//! The routes under `/api`: RabbitMQ's, and the page's own under `/api/console`.

mod bindings;
mod clients;
mod definitions;
mod exchanges;
mod journeys;
mod messages;
mod overview;
mod page;
mod queues;
mod vhosts;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{delete, get, post};
use serde::Deserialize;

use super::error::{ApiError, Result};
use super::{App, guard};

/// Room for a message of RabbitMQ's default maximum size in base64.
const MAX_BODY: usize = 24 << 20;
const NODE: &str = "amqp-broker@localhost";

pub(super) fn router(app: &Arc<App>) -> Router {
    let routes = [
        ("/overview", get(overview::show)),
        ("/whoami", get(overview::whoami)),
        ("/health/checks/alarms", get(overview::check_alarms)),
        ("/health/checks/local-alarms", get(overview::check_alarms)),
        ("/aliveness-test/{vhost}", get(overview::check_vhost)),
        ("/definitions", get(definitions::export).post(definitions::import)),
        ("/definitions/{vhost}", get(definitions::export).post(definitions::import)),
        ("/vhosts", get(vhosts::list)),
        ("/vhosts/{vhost}", get(vhosts::show).put(vhosts::create).delete(vhosts::delete)),
        ("/vhosts/{vhost}/connections", get(clients::list_connections)),
        ("/vhosts/{vhost}/channels", get(clients::list_channels)),
        ("/exchanges", get(exchanges::list)),
        ("/exchanges/{vhost}", get(exchanges::list)),
        ("/exchanges/{vhost}/{name}", get(exchanges::show).put(exchanges::declare).delete(exchanges::delete)),
        ("/exchanges/{vhost}/{name}/publish", post(messages::publish)),
        ("/exchanges/{vhost}//publish", post(messages::publish)),
        ("/exchanges/{vhost}/{name}/bindings/source", get(bindings::list_from_exchange)),
        ("/exchanges/{vhost}/{name}/bindings/destination", get(bindings::list_to_exchange)),
        ("/queues", get(queues::list)),
        ("/queues/{vhost}", get(queues::list)),
        ("/queues/{vhost}/{name}", get(queues::show).put(queues::declare).delete(queues::delete)),
        ("/queues/{vhost}/{name}/bindings", get(bindings::list_to_queue)),
        ("/queues/{vhost}/{name}/contents", delete(queues::purge)),
        ("/queues/{vhost}/{name}/get", post(messages::get)),
        ("/bindings", get(bindings::list)),
        ("/bindings/{vhost}", get(bindings::list)),
        ("/bindings/{vhost}/e/{source}/{kind}/{name}", get(bindings::list_between).post(bindings::create)),
        ("/bindings/{vhost}/e/{source}/{kind}/{name}/{key}", get(bindings::show).delete(bindings::delete)),
        ("/connections", get(clients::list_connections)),
        ("/connections/{name}", get(clients::show_connection).delete(clients::close_connection)),
        ("/connections/{name}/channels", get(clients::list_channels_of_connection)),
        ("/channels", get(clients::list_channels)),
        ("/consumers", get(clients::list_consumers)),
        ("/consumers/{vhost}", get(clients::list_consumers)),
        ("/console/state", get(page::state)),
        ("/console/advance", post(page::advance)),
        ("/console/connections", delete(page::drop_connections)),
        ("/console/messages/{vhost}/{name}", get(messages::peek)),
        ("/console/journeys/{vhost}", get(journeys::list)),
        ("/console/journeys/{vhost}/{serial}", get(journeys::show)),
    ];
    routes
        .into_iter()
        .fold(Router::new(), |router, (path, methods)| {
            router.route(&format!("{path}/"), methods.clone()).route(path, methods)
        })
        .fallback(async || ApiError::no_object())
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(axum::middleware::from_fn_with_state(app.clone(), guard::admit))
        .with_state(app.clone())
}

/// The conditions on a delete.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Conditions {
    if_unused: bool,
    if_empty: bool,
}

fn done() -> Result {
    Ok(StatusCode::NO_CONTENT.into_response())
}

fn declared(existed: bool) -> Result {
    if existed { done() } else { Ok(StatusCode::CREATED.into_response()) }
}
