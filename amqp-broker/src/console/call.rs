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
use super::host::Host;
use super::listing::Listing;
use super::visitor::{Needs, Visitor};
use crate::engine::Engine;
use crate::handle::Effect;
use crate::{UserInfo, wire};

/// A request that has been let in, without its body.
pub(super) struct Call {
    pub(super) app: Arc<App>,
    pub(super) visitor: Visitor,
    segments: HashMap<String, String>,
    parts: Parts,
}

impl FromRequestParts<Arc<App>> for Call {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let Path::<HashMap<_, _>>(mut segments) = parts.extract().await.map_err(ApiError::bad_request)?;
        if parts.headers.contains_key("x-padded-dots") {
            segments.values_mut().for_each(unpad_dots);
        }
        let Extension(visitor) = parts.extract().await.map_err(ApiError::bad_request)?;
        let Extension::<Needs>(needs) = parts.extract().await.map_err(ApiError::bad_request)?;
        let call = Self { app: app.clone(), visitor, segments, parts: parts.clone() };
        let host = if call.segments.contains_key("vhost") { call.host().await.ok() } else { None };
        call.visitor.check(needs, host.as_ref().map(|host| host.name.as_str()))?;
        Ok(call)
    }
}

/// A browser resolves `.` and `..` in a path, even escaped. So the page adds two dots to a name that is all dots.
fn unpad_dots(segment: &mut String) {
    if segment.len() > 2 && segment.bytes().all(|byte| byte == b'.') {
        segment.truncate(segment.len() - 2);
    }
}

impl Call {
    /// The part of the path with this name in the route; empty if the route has none.
    pub(super) fn segment(&self, name: &str) -> &str {
        self.optional_segment(name).unwrap_or_default()
    }

    pub(super) fn optional_segment(&self, name: &str) -> Option<&str> {
        self.segments.get(name).map(String::as_str)
    }

    /// The same for an exchange, where `amq.default` stands for the empty name.
    pub(super) fn exchange(&self, name: &str) -> &str {
        match self.segment(name) {
            "amq.default" => "",
            name => name,
        }
    }

    pub(super) fn query<T: DeserializeOwned>(&self) -> Result<T> {
        Query::try_from_uri(&self.parts.uri).map(|Query(query)| query).map_err(ApiError::bad_request)
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.parts.headers.get(name)?.to_str().ok()
    }

    pub(super) async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T> {
        Ok(self.app.broker.try_call(Effect::Read, |engine| Ok(job(engine))).await?)
    }

    pub(super) async fn change<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Engine) -> wire::Result<T> + Send + 'static,
    ) -> Result<T> {
        Ok(self.app.broker.try_call(Effect::Change, job).await?)
    }

    /// The user in the path, or all of them if the path has none.
    pub(super) async fn users(&self) -> Result<Vec<UserInfo>> {
        let wanted = self.optional_segment("user").map(String::from);
        let users = self.read(move |engine| match wanted {
            Some(name) => engine.user_info(&name).map(|user| vec![user]),
            None => Some(engine.accounts.all().map(|user| user.describe(&engine.topology.vhosts)).collect()),
        });
        users.await?.ok_or_else(ApiError::no_object)
    }

    async fn hosts_where(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Host<'_>> {
        let mut hosts = Host::all(&self.app, &self.visitor).await;
        hosts.retain(|host| is_wanted(&host.name));
        hosts
    }

    /// The virtual hosts whose queues and exchanges the visitor may see.
    pub(super) async fn open_hosts(&self) -> Vec<Host<'_>> {
        self.hosts_where(|name| self.visitor.may_enter(name)).await
    }

    /// The virtual hosts whose totals and clients the visitor may see.
    pub(super) async fn visible_hosts(&self) -> Vec<Host<'_>> {
        self.hosts_where(|name| self.visitor.may_see(name)).await
    }

    /// The virtual host in the path.
    pub(super) async fn host(&self) -> Result<Host<'_>> {
        self.hosts_where(|name| name == self.segment("vhost")).await.pop().ok_or_else(ApiError::no_object)
    }

    /// The same, for a request that makes something in it.
    pub(super) async fn parent_host(&self) -> Result<Host<'_>> {
        self.host().await.map_err(|_| ApiError::not_found("vhost_not_found"))
    }

    /// Lists what `items` finds in the path's virtual host, or in each that is open to the visitor if the path has none.
    pub(super) async fn gather<'a, F>(&'a self, items: impl Fn(Host<'a>) -> F) -> Result<Vec<Value>>
    where
        F: Future<Output = Vec<Value>>,
    {
        self.gather_from(self.open_hosts().await, items).await
    }

    /// The same among `hosts`.
    pub(super) async fn gather_from<'a, F>(
        &'a self,
        mut hosts: Vec<Host<'a>>,
        items: impl Fn(Host<'a>) -> F,
    ) -> Result<Vec<Value>>
    where
        F: Future<Output = Vec<Value>>,
    {
        if self.segments.contains_key("vhost") {
            let wanted = self.host().await?.name;
            hosts.retain(|host| host.name == wanted);
        }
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
        crate::json::parse(if bytes.is_empty() { b"{}" } else { &bytes }).map(Self).map_err(ApiError::bad_request)
    }
}
