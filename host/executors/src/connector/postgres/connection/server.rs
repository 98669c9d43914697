//! A server, from a URL as libpq reads it.

use remand::Engine;
use tokio_postgres::Client;

use super::connect::connect;
use super::options::Options;
use super::parameters::Parameters;
use super::watch::Watch;
use crate::delivery::SinkError;

/// It serves one connection at a time.
pub(crate) struct Server {
    options: Options,
    watch: Watch,
}

impl Server {
    /// The error completes a sentence that starts with the name of the URL's variable.
    pub(crate) fn parse(url: &str) -> Result<Server, String> {
        let options = Options::new(&Parameters::gather(url.trim())?)?;
        Ok(Server { options, watch: Watch::default() })
    }

    /// Leaves no state in the session, which a pooler would hand to others.
    pub(crate) async fn connect(&self) -> Result<Client, SinkError> {
        self.watch.follow(None);
        let (client, link) = Box::pin(connect(&self.options)).await.map_err(SinkError::Failed)?;
        self.watch.follow(Some(link));
        Ok(client)
    }

    /// Runs `work`, which talks to this server, until the server has been silent for too long or the
    /// engine has shut down. Then the connection is closed, and a commit may or may not have gone
    /// through.
    pub(crate) async fn watch<T>(
        &self,
        engine: Option<&Engine>,
        work: impl Future<Output = Result<T, SinkError>>,
    ) -> Result<T, SinkError> {
        let error = tokio::select! {
            biased;
            done = work => return done,
            () = self.watch.shutdown(engine) => SinkError::Broken(remand::Error::Shutdown.into()),
            timeout = self.watch.silence(&self.options) => timeout.into(),
        };
        Box::pin(self.watch.hang_up(&self.options)).await;
        Err(error)
    }
}
