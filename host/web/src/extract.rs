//! The parts of a request, each refused with a [`Problem`].

use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use remand_service::Selection;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::problem::{Problem, Result};

pub(crate) const MAX_BODY: usize = 4 << 20;
const BODY_PATIENCE: Duration = Duration::from_secs(30);
const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

/// A query string. A mistyped filter is refused, as it would choose too much.
pub(crate) struct Chosen {
    pub(crate) selection: Selection,
    pub(crate) limit: usize,
}

impl<S: Sync> FromRequestParts<S> for Chosen {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Chosen> {
        let Query(mut query) =
            Query::<Map<String, Value>>::try_from_uri(&parts.uri).map_err(Problem::bad_request)?;
        let limit =
            query.remove("limit").map_or(Some(DEFAULT_LIMIT), |it| it.as_str()?.parse().ok());
        let limit = limit.filter(|limit| (1..=MAX_LIMIT).contains(limit));
        Ok(Chosen {
            limit: limit.ok_or_else(|| Problem::bad_request("limit: expected 1 to 1,000"))?,
            selection: serde_path_to_error::deserialize(Value::from(query))
                .map_err(Problem::bad_request)?,
        })
    }
}

pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Body<T>> {
        let read = tokio::time::timeout(BODY_PATIENCE, Json::from_request(request, state)).await;
        match read {
            Ok(Ok(Json(body))) => Ok(Body(body)),
            Ok(Err(why)) if why.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(Problem::new(
                why.status(),
                "a body takes up to 4 MiB; correct a larger record in an export",
            )),
            Ok(Err(why)) => {
                let cause = std::error::Error::source(&why).and_then(|it| it.source());
                let cause = cause.map_or_else(|| why.body_text(), ToString::to_string);
                Err(Problem::bad_request(format!(
                    "the body is not the JSON that /api/v1/openapi.json describes: {cause}"
                )))
            }
            Err(_) => {
                Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body did not come within 30 s"))
            }
        }
    }
}
