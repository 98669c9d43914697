//! The API, as `openapi.json` describes it.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Path};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use remand::Fingerprint;
use remand_service::{Action, Fix, Selection, current_user};
use serde::Deserialize;
use serde_json::json;

use crate::app::App;
use crate::extract::{Body, Chosen, MAX_BODY};
use crate::problem::{Problem, Result};

const MAX_NAME: usize = 200;

type State = axum::extract::State<Arc<App>>;

pub(crate) fn routes(app: Arc<App>) -> Router {
    let described = ([(CONTENT_TYPE, "application/json")], include_str!("../openapi.json"));
    Router::new()
        .route("/api/v1/openapi.json", get(described))
        .route("/api/v1/session", get(session))
        .route("/api/v1/overview", get(overview))
        .route("/api/v1/causes", get(causes))
        .route("/api/v1/causes/{fingerprint}", get(cause))
        .route("/api/v1/rows", get(rows))
        .route("/api/v1/rows/{id}", get(row))
        .route("/api/v1/history", get(history))
        .route("/api/v1/shadow", get(shadow))
        .route("/api/v1/rule", post(rule))
        .route("/api/v1/plans", post(plan))
        .route("/api/v1/plans/{id}", get(progress))
        .route("/api/v1/plans/{id}/confirm", post(confirm))
        .method_not_allowed_fallback(async || no_route(StatusCode::METHOD_NOT_ALLOWED))
        .fallback(async || no_route(StatusCode::NOT_FOUND))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(app)
}

fn no_route(status: StatusCode) -> Problem {
    Problem::new(status, "there is no such route; /api/v1/openapi.json lists them")
}

async fn session(app: State) -> impl IntoResponse {
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "read_only": app.is_read_only,
        "fleet": app.service.is_fleet(),
        "user": current_user(),
    }))
}

async fn overview(app: State, Chosen { selection, limit }: Chosen) -> impl IntoResponse {
    app.0.call(move |service, _| Ok(service.trends(&selection, limit)?)).await
}

async fn causes(app: State, Chosen { selection, limit }: Chosen) -> impl IntoResponse {
    app.0.call(move |service, _| Ok(service.causes(&selection, limit)?)).await
}

async fn cause(app: State, Path(fingerprint): Path<String>) -> impl IntoResponse {
    let fingerprint = fingerprint.parse().map_err(Problem::bad_request)?;
    app.0.call(move |service, _| Ok(service.cause(fingerprint)?)).await
}

async fn rows(app: State, Chosen { selection, limit }: Chosen) -> impl IntoResponse {
    app.0.call(move |service, _| Ok(service.page(&selection, limit)?)).await
}

async fn row(app: State, Path(id): Path<String>) -> impl IntoResponse {
    app.0.call(move |service, _| Ok(service.detail(&id)?)).await
}

async fn history(app: State, Chosen { limit, .. }: Chosen) -> impl IntoResponse {
    app.0.call(move |service, _| Ok(json!({ "history": service.history(None, limit)? }))).await
}

async fn shadow(app: State) -> impl IntoResponse {
    app.0.call(|service, _| Ok(json!({ "disagreements": service.disagreements()? }))).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleRequest {
    cause: Fingerprint,
    fixes: Vec<Fix>,
}

async fn rule(
    app: State,
    Body(RuleRequest { cause, fixes }): Body<RuleRequest>,
) -> impl IntoResponse {
    app.0.call(move |service, _| Ok(service.rule(cause, &fixes)?)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlanRequest {
    selection: Selection,
    action: Action,
}

async fn plan(app: State, request: Result<Body<PlanRequest>>) -> Result<impl IntoResponse> {
    app.check_may_act()?;
    let Body(PlanRequest { selection, action }) = request?;
    match &action {
        Action::Purge {} => {
            return Err(Problem::bad_request("only `remand errors purge` removes rows"));
        }
        Action::Dismiss { reason } if reason.trim().is_empty() => {
            return Err(Problem::bad_request("say why these rows are given up"));
        }
        _ => {}
    }
    let started = app.0.call(|service, plans| plans.preview(service, selection, action));
    Ok((StatusCode::ACCEPTED, started.await?))
}

async fn progress(app: State, Path(id): Path<String>) -> impl IntoResponse {
    app.0.call(move |service, plans| plans.progress(&service, &id)).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Confirmation {
    by: Option<String>,
}

async fn confirm(
    app: State,
    Path(id): Path<String>,
    request: Result<Body<Confirmation>>,
) -> Result<impl IntoResponse> {
    app.check_may_act()?;
    let name = request?.0.by.filter(|name| !name.trim().is_empty()).unwrap_or_else(current_user);
    if name.chars().count() > MAX_NAME {
        return Err(Problem::bad_request("by: a name takes up to 200 characters"));
    }
    let by = format!("{}, on the page", name.trim());
    let started = app.0.call(move |service, plans| plans.confirm(service, &id, by));
    Ok((StatusCode::ACCEPTED, started.await?))
}
