//! Who may use the API, and what a browser may do with the answers.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use headers::authorization::Basic;
use headers::{Authorization, HeaderMapExt};

use super::App;
use super::error::{ApiError, Result};
use super::visitor::{Visitor, not_authorised};
use crate::handle::Effect;

pub(super) async fn admit(
    State(app): State<Arc<App>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Result {
    let headers = request.headers();
    if is_cross_site(headers) {
        return Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden", "requests from other sites are refused"));
    }
    let refusal = |reason| ApiError::new(StatusCode::UNAUTHORIZED, "not_authorized", reason);
    let Some(Authorization(given)) = headers.typed_get::<Authorization<Basic>>() else {
        let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"amqp-broker\"")];
        return Ok((challenge, refusal("log in with a user of the broker")).into_response());
    };
    // Any site can point a name of its own at 127.0.0.1, and everyone knows guest's password.
    let from = if names_this_machine(headers) { peer.ip() } else { Ipv4Addr::UNSPECIFIED.into() };
    let visitor = app.broker.try_call(Effect::Read, move |engine| {
        let login = engine.log_in(given.username(), given.password().as_bytes(), from);
        let user = login.and_then(|login| engine.accounts.get(login.user));
        Ok(login.zip(user).map(|(login, user)| Visitor { login, user: user.describe(&engine.topology.vhosts) }))
    });
    let Some(visitor) = visitor.await? else {
        return Err(refusal("Wrong user or password. guest works only from the broker's machine, at localhost."));
    };
    if !visitor.may_use_the_api() {
        return Err(not_authorised("Not management user"));
    }
    request.extensions_mut().insert(visitor);
    Ok(next.run(request).await)
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Browsers send `Sec-Fetch-Site` to localhost and over HTTPS, and `Origin` with every request that could change
/// something. Scripts send neither.
fn is_cross_site(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, host)| Some(host) != text(headers, "host")),
        (None, None) => false,
    }
}

fn names_this_machine(headers: &HeaderMap) -> bool {
    text(headers, "host").and_then(|host| host.parse::<Authority>().ok()).is_some_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
    })
}

pub(super) async fn harden(mut response: Response) -> Response {
    let policy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                  require-trusted-types-for 'script'";
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
