//! What all requests share.

use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use remand_service::Service;

use crate::plans::Plans;
use crate::problem::{Problem, Result};

pub(crate) struct App {
    pub(crate) service: Service,
    pub(crate) plans: Plans,
    pub(crate) is_read_only: bool,
}

impl App {
    /// Makes a blocking call under the config as it is now.
    pub(crate) async fn call<T: Send + 'static>(
        self: Arc<App>,
        call: impl FnOnce(Service, &Plans) -> Result<T> + Send + 'static,
    ) -> Result<Json<T>> {
        let answer =
            tokio::task::spawn_blocking(move || call(self.service.renewed()?, &self.plans));
        answer.await.map_err(|why| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, why))?.map(Json)
    }

    /// Even a preview takes locks in the sink.
    pub(crate) fn check_may_act(&self) -> Result<()> {
        let why = "this page is read-only; start `remand ui` without --read-only to change rows";
        if self.is_read_only { Err(Problem::new(StatusCode::FORBIDDEN, why)) } else { Ok(()) }
    }
}
