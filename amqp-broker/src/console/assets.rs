//! The page's files, compiled into the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

/// `files!(type: a, b)` lists each file's path, media type and text.
macro_rules! files {
    ($($media_type:literal: $($name:literal),+;)+) => {
        [$($((concat!("/assets/", $name), $media_type, include_str!(concat!("assets/", $name))),)+)+]
    };
}

pub(super) fn router() -> Router {
    let page = ("/", "text/html; charset=utf-8", include_str!("assets/index.html"));
    let files = files! {
        "image/svg+xml": "logo.svg";
        "text/css; charset=utf-8": "base.css", "pages.css";
        "text/javascript; charset=utf-8":
            "access.js", "actions.js", "address.js", "api.js", "app.js", "bindings.js", "connections.js", "delays.js",
            "dialog.js", "dom.js", "exchanges.js", "filter.js", "format.js", "graph.js", "input.js", "journeys.js",
            "json.js", "layout.js", "map.js", "messages.js", "overview.js", "publish.js", "queues.js", "removals.js",
            "sections.js", "store.js", "unrouted.js", "updates.js", "widgets.js";
    };
    files.into_iter().chain([page]).fold(Router::new(), |router, (path, media_type, text)| {
        router.route(path, get(move || async move { ([(CONTENT_TYPE, media_type)], text) }))
    })
}
