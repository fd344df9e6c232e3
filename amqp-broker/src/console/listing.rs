//! The query parameters that shape a list: `columns`, `sort` and paging.

use std::cmp::Ordering;

use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{ApiError, Result};
use crate::engine::Pattern;

const MAX_PAGE_SIZE: usize = 500;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Listing {
    columns: Option<String>,
    sort: Option<String>,
    sort_reverse: bool,
    page: Option<usize>,
    page_size: Option<usize>,
    /// Filters by name, but as on RabbitMQ only together with `page`.
    name: String,
    use_regex: bool,
}

impl Listing {
    pub(super) fn list(&self, mut items: Vec<Value>) -> Result<Value> {
        if let Some(key) = &self.sort {
            items.sort_by(|a, b| compare(field(a, key), field(b, key)));
        }
        if self.sort_reverse {
            items.reverse();
        }
        match self.page {
            Some(page) => self.page(items, page),
            None => Ok(items.into_iter().map(|item| self.columns_of(item)).collect()),
        }
    }

    fn page(&self, mut items: Vec<Value>, page: usize) -> Result<Value> {
        let (size, total_count) = (self.page_size.unwrap_or(100), items.len());
        if page == 0 || !(1..=MAX_PAGE_SIZE).contains(&size) {
            let reason = format!("page starts at 1, and page_size lies between 1 and {MAX_PAGE_SIZE}");
            return Err(ApiError::new(StatusCode::BAD_REQUEST, "invalid_pagination_parameters", reason));
        }
        let pattern = if self.use_regex { self.name.clone() } else { fancy_regex::escape(&self.name).into() };
        let pattern = Pattern::new(&format!("(?i){pattern}")).map_err(ApiError::bad_request)?;
        items.retain(|item| pattern.matches(item["name"].as_str().unwrap_or_default().as_bytes()));
        let (filtered_count, page_count) = (items.len(), items.len().div_ceil(size));
        if page > page_count.max(1) {
            let reason = format!("Page out of range, page: {page} page size: {size}, len: {filtered_count}");
            return Err(ApiError::new(StatusCode::BAD_REQUEST, "page_out_of_range", reason));
        }
        let items: Vec<_> =
            items.into_iter().skip((page - 1) * size).take(size).map(|item| self.columns_of(item)).collect();
        Ok(json!({
            "total_count": total_count,
            "filtered_count": filtered_count,
            "item_count": items.len(),
            "page": page,
            "page_size": size,
            "page_count": page_count,
            "items": items,
        }))
    }

    pub(super) fn columns_of(&self, item: Value) -> Value {
        match &self.columns {
            Some(columns) => select(item, &columns.split(',').collect::<Vec<_>>()),
            None => item,
        }
    }
}

/// Keeps the fields that `paths` name, such as `name` and `message_stats.publish`.
fn select(item: Value, paths: &[&str]) -> Value {
    let Value::Object(fields) = item else { return item };
    let keep = |(name, value): (String, Value)| {
        let inner: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(&name)?.strip_prefix('.')).collect();
        if paths.contains(&name.as_str()) {
            Some((name, value))
        } else {
            (!inner.is_empty()).then(|| (name, select(value, &inner)))
        }
    };
    Value::Object(fields.into_iter().filter_map(keep).collect())
}

fn field<'a>(item: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(item, |item, name| &item[name])
}

fn compare(a: &Value, b: &Value) -> Ordering {
    let number = |value: &Value| value.as_f64().unwrap_or(f64::NEG_INFINITY);
    number(a).total_cmp(&number(b)).then_with(|| (a.as_str(), a.as_bool()).cmp(&(b.as_str(), b.as_bool())))
}
