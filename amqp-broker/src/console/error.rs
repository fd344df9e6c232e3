//! Refusals, in the shape that RabbitMQ's API gives them.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::ControlError;

pub(super) type Result<T = Response, E = ApiError> = std::result::Result<T, E>;

#[derive(Debug)]
pub(super) struct ApiError {
    status: StatusCode,
    error: &'static str,
    reason: String,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, error: &'static str, reason: impl ToString) -> Self {
        Self { status, error, reason: reason.to_string() }
    }

    pub(super) fn bad_request(reason: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", reason)
    }

    /// The thing that the path names does not exist.
    pub(super) fn no_object() -> Self {
        Self::new(StatusCode::NOT_FOUND, "Object Not Found", "Not Found")
    }

    /// Something else that the request needs does not exist.
    pub(super) fn not_found(reason: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", reason)
    }
}

impl From<ControlError> for ApiError {
    fn from(error: ControlError) -> Self {
        let ControlError::Refused { code, text } = &error else {
            return Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", error);
        };
        let reason = text.split_once(" - ").map_or(text.as_str(), |(_code_name, reason)| reason);
        match code {
            403 => Self::new(StatusCode::UNAUTHORIZED, "not_authorised", reason),
            404 => Self::not_found(reason),
            _ => Self::bad_request(reason),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(json!({ "error": self.error, "reason": self.reason }))).into_response()
    }
}
