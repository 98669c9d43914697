//! The page's files, which are part of the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! files {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!("../page/", $name)))),+]
    };
}

const INDEX: &str = "index.html";
const FILES: &[(&str, &str)] = files![
    "actions.js",
    "api.js",
    "cause.js",
    "chart.js",
    "controls.css",
    "deeds.js",
    "dom.js",
    "fixes.js",
    "frame.css",
    "frame.js",
    "history.js",
    "icon.svg",
    "index.html",
    "live.js",
    "main.js",
    "memory.js",
    "mend.js",
    "naming.js",
    "outcome.js",
    "overview.js",
    "panel.css",
    "parts.css",
    "parts.js",
    "patch.js",
    "plan.js",
    "record.js",
    "route.js",
    "row.js",
    "rows.js",
    "rule.js",
    "search.js",
    "shadow.js",
    "style.css",
    "table.js",
    "tables.css",
    "text.js",
    "token.js",
    "views.css",
    "words.js",
];

pub(crate) fn routes() -> Router {
    FILES.iter().fold(Router::new(), |router, &(name, text)| {
        let path = format!("/{}", if name == INDEX { "" } else { name });
        router.route(&path, get(async move || ([(CONTENT_TYPE, media_type(name))], text)))
    })
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
