//! What handlers take from a request.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::response::IntoResponse;
use axum::{Extension, Json, RequestPartsExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::App;
use super::error::{ApiError, Result};
use super::guard::User;
use super::host::Host;
use super::listing::Listing;

/// A request that has been let in, without its body.
pub(super) struct Call {
    pub(super) app: Arc<App>,
    pub(super) user: String,
    segments: HashMap<String, String>,
    parts: Parts,
}

impl FromRequestParts<Arc<App>> for Call {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let Path(segments) = parts.extract().await.map_err(ApiError::bad_request)?;
        let Extension(User(user)) = parts.extract().await.map_err(ApiError::bad_request)?;
        Ok(Self { app: app.clone(), user, segments, parts: parts.clone() })
    }
}

impl Call {
    /// The part of the path with this name in the route; empty if the route has none.
    pub(super) fn segment(&self, name: &str) -> &str {
        self.segments.get(name).map_or("", String::as_str)
    }

    /// The same for an exchange, where `amq.default` stands for the empty name.
    pub(super) fn exchange(&self, name: &str) -> &str {
        Some(self.segment(name)).filter(|&name| name != "amq.default").unwrap_or_default()
    }

    pub(super) fn query<T: DeserializeOwned>(&self) -> Result<T> {
        Query::try_from_uri(&self.parts.uri).map(|Query(query)| query).map_err(ApiError::bad_request)
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.parts.headers.get(name)?.to_str().ok()
    }

    /// The virtual host in the path.
    pub(super) async fn host(&self) -> Result<Host<'_>> {
        Host::find(&self.app, self.segment("vhost")).await.ok_or_else(ApiError::no_object)
    }

    /// The same, for a request that makes something in it.
    pub(super) async fn parent_host(&self) -> Result<Host<'_>> {
        self.host().await.map_err(|_| ApiError::not_found("vhost_not_found"))
    }

    /// Lists what `items` finds in the path's virtual host, or in all of them if the path has none.
    pub(super) async fn gather<'a, F>(&'a self, items: impl Fn(Host<'a>) -> F) -> Result<Vec<Value>>
    where
        F: Future<Output = Vec<Value>>,
    {
        let hosts =
            if self.segment("vhost").is_empty() { Host::all(&self.app).await } else { vec![self.host().await?] };
        let mut all = Vec::new();
        for host in hosts {
            all.extend(items(host).await);
        }
        Ok(all)
    }

    /// Answers with a list, sorted, paged and cut to columns as the query asks.
    pub(super) fn list(&self, items: impl IntoIterator<Item = Value>) -> Result {
        Ok(Json(self.query::<Listing>()?.list(items.into_iter().collect())?).into_response())
    }

    /// Answers with one object, or 404.
    pub(super) fn item(&self, item: Option<Value>) -> Result {
        Ok(Json(self.query::<Listing>()?.columns_of(item.ok_or_else(ApiError::no_object)?)).into_response())
    }
}

/// A JSON body. As on RabbitMQ, the content type is not checked, and no body means `{}`.
pub(super) struct Body<T>(pub(super) T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let bytes = Bytes::from_request(request, state)
            .await
            .map_err(|rejection| ApiError::new(rejection.status(), "bad_request", rejection))?;
        super::json::parse(if bytes.is_empty() { b"{}" } else { &bytes }).map(Self).map_err(ApiError::bad_request)
    }
}
