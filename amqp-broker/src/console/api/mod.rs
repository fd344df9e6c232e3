//! The routes under `/api`: RabbitMQ's, the controls under `/api/control`, and the page's own under `/api/console`.

mod bindings;
mod clients;
mod controls;
mod definitions;
mod delays;
mod exchanges;
mod global_parameters;
mod health;
mod journeys;
mod limits;
mod messages;
mod overview;
mod page;
mod parameters;
mod permissions;
mod policies;
mod queues;
mod users;
mod vhosts;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, delete, get, post, put};
use axum::{Extension, Router};
use serde::Deserialize;

use super::error::{ApiError, Result};
use super::visitor::Needs;
use super::{App, guard};
use crate::engine::Level::{Operator, Regular};

/// Room for a message of RabbitMQ's default maximum size in base64.
const MAX_BODY: usize = 24 << 20;
const NODE: &str = "amqp-broker@localhost";

type Routes = Vec<(&'static str, MethodRouter<Arc<App>>)>;

pub(super) fn router(app: &Arc<App>) -> Router {
    let groups = [
        (Needs::Nothing, for_anyone()),
        (Needs::Vhost, for_users_of_the_vhost()),
        (Needs::SightOfVhost, for_those_who_see_the_vhost()),
        (Needs::Policymaker, for_policymakers()),
        (Needs::Monitoring, vec![("/nodes", get(overview::list_nodes)), ("/nodes/{name}", get(overview::show_node))]),
        (Needs::Administrator, for_administrators()),
    ];
    let mut router = Router::new();
    for (needs, routes) in groups {
        for (path, methods) in routes {
            let methods = methods.route_layer(Extension(needs));
            router = router.route(&format!("{path}/"), methods.clone()).route(path, methods);
        }
    }
    router
        .fallback(async || ApiError::no_object())
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer(axum::middleware::from_fn_with_state(app.clone(), guard::admit))
        // A readiness probe has no login, so these come after the guard.
        .route("/health/checks/is-in-service", get(health::is_running))
        .route("/health/checks/ready-to-serve-clients", get(health::is_running))
        .route("/version", get(overview::version))
        .with_state(app.clone())
}

/// Each of these shows a user only what it may see.
fn for_anyone() -> Routes {
    vec![
        ("/overview", get(overview::show)),
        ("/whoami", get(overview::whoami)),
        ("/cluster-name", get(global_parameters::show_cluster_name)),
        ("/health/checks/alarms", get(health::check_alarms)),
        ("/health/checks/local-alarms", get(health::check_alarms)),
        ("/health/checks/port-listener/{port}", get(health::check_port)),
        ("/health/checks/protocol-listener/{protocol}", get(health::check_protocol)),
        ("/health/checks/virtual-hosts", get(health::is_running)),
        ("/health/checks/node-is-quorum-critical", get(health::is_running)),
        ("/vhosts", get(vhosts::list)),
        ("/connections", get(clients::list_connections)),
        ("/connections/{name}", get(clients::show_connection).delete(clients::close_connection)),
        ("/connections/{name}/channels", get(clients::list_channels_of_connection)),
        (
            "/connections/username/{user}",
            get(clients::list_connections_of_user).delete(clients::close_connections_of_user),
        ),
        ("/channels", get(clients::list_channels)),
        ("/channels/{name}", get(clients::show_channel)),
        ("/consumers", get(clients::list_consumers)),
        ("/consumers/{vhost}", get(clients::list_consumers)),
        ("/user-limits", get(limits::list_of_users)),
        ("/user-limits/{user}", get(limits::list_of_users)),
        ("/console/state", get(page::state)),
    ]
}

fn for_users_of_the_vhost() -> Routes {
    vec![
        ("/aliveness-test/{vhost}", get(health::check_vhost)),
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
        ("/queues/detailed", get(queues::list)),
        ("/queues/{vhost}", get(queues::list)),
        ("/queues/{vhost}/{name}", get(queues::show).put(queues::declare).delete(queues::delete)),
        ("/queues/{vhost}/{name}/bindings", get(bindings::list_to_queue)),
        ("/queues/{vhost}/{name}/contents", delete(queues::purge)),
        ("/queues/{vhost}/{name}/get", post(messages::get)),
        ("/bindings", get(bindings::list)),
        ("/bindings/{vhost}", get(bindings::list)),
        ("/bindings/{vhost}/e/{source}/{kind}/{name}", get(bindings::list_between).post(bindings::create)),
        ("/bindings/{vhost}/e/{source}/{kind}/{name}/{key}", get(bindings::show).delete(bindings::delete)),
        ("/policies", policies::all(Regular)),
        ("/policies/{vhost}", policies::all(Regular)),
        ("/operator-policies", policies::all(Operator)),
        ("/operator-policies/{vhost}", policies::all(Operator)),
        ("/console/messages/{vhost}/{name}", get(messages::peek)),
        ("/console/delays/{vhost}", get(delays::list)),
        ("/console/journeys/{vhost}", get(journeys::list)),
        ("/console/journeys/{vhost}/{serial}", get(journeys::show)),
    ]
}

fn for_those_who_see_the_vhost() -> Routes {
    vec![("/vhost-limits", get(limits::list_of_vhosts)), ("/vhost-limits/{vhost}", get(limits::list_of_vhosts))]
}

/// As on RabbitMQ, the parameters give a policymaker a way to operator policies and limits, too.
fn for_policymakers() -> Routes {
    vec![
        ("/policies/{vhost}/{name}", policies::one(Regular)),
        ("/parameters", get(parameters::list)),
        ("/parameters/{component}", get(parameters::list)),
        ("/parameters/{component}/{vhost}", get(parameters::list)),
        (
            "/parameters/{component}/{vhost}/{name}",
            get(parameters::show).put(parameters::put).delete(parameters::delete),
        ),
        ("/global-parameters", get(global_parameters::list)),
        (
            "/global-parameters/{name}",
            get(global_parameters::show).put(global_parameters::put).delete(global_parameters::delete),
        ),
    ]
}

fn for_administrators() -> Routes {
    vec![
        ("/cluster-name", put(global_parameters::put_cluster_name)),
        ("/definitions", get(definitions::export).post(definitions::import)),
        ("/definitions/{vhost}", get(definitions::export).post(definitions::import)),
        ("/vhosts/{vhost}", get(vhosts::show).put(vhosts::put).delete(vhosts::delete)),
        ("/vhosts/{vhost}/deletion/protection", post(vhosts::protect).delete(vhosts::unprotect)),
        ("/vhosts/{vhost}/permissions", get(permissions::list)),
        ("/vhosts/{vhost}/topic-permissions", get(permissions::list_topics)),
        ("/users", get(users::list)),
        ("/users/without-permissions", get(users::list_without_permissions)),
        ("/users/bulk-delete", post(users::delete_many)),
        ("/users/{user}", get(users::show).put(users::put).delete(users::delete)),
        ("/users/{user}/permissions", get(permissions::list)),
        ("/users/{user}/topic-permissions", get(permissions::list_topics)),
        ("/permissions", get(permissions::list)),
        ("/permissions/{vhost}/{user}", get(permissions::show).put(permissions::put).delete(permissions::delete)),
        ("/topic-permissions", get(permissions::list_topics)),
        (
            "/topic-permissions/{vhost}/{user}",
            get(permissions::show_topics).put(permissions::put_topic).delete(permissions::delete_topics),
        ),
        (
            "/topic-permissions/{vhost}/{user}/{exchange}",
            get(permissions::show_topics).delete(permissions::delete_topics),
        ),
        ("/operator-policies/{vhost}/{name}", policies::one(Operator)),
        ("/vhost-limits/{vhost}/{name}", put(limits::put_of_vhost).delete(limits::delete_of_vhost)),
        ("/user-limits/{user}/{name}", put(limits::put_of_user).delete(limits::delete_of_user)),
        ("/control/advance", post(controls::advance)),
        ("/control/restart", post(controls::restart)),
        ("/control/alarm", put(controls::raise_alarm).delete(controls::clear_alarm)),
        ("/control/link", put(controls::set_link).delete(controls::clear_link)),
        ("/control/tokens", post(controls::add_token)),
        ("/control/connections", delete(controls::drop_connections)),
    ]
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

fn deleted(existed: bool) -> Result {
    if existed { done() } else { Err(ApiError::no_object()) }
}
