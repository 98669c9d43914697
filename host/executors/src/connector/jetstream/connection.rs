//! A connection to NATS on which no wait is endless and no refusal goes unheard.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_nats::{Client, ConnectOptions, Event, RequestErrorKind, ServerAddr, ServerError};
use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::time::sleep;

use super::settings::JetStreamSettings;
use crate::error::{Error, Result};
use crate::section::Section;

/// How long the broker may be silent.
const PATIENCE: Duration = Duration::from_secs(5);
/// Less than this in [`PATIENCE`] is the chatter of an idle worker, and no answer on its way.
const SIGN_OF_LIFE: u64 = 16 << 10;
/// The client tries another server after three of these without a word.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// A refusal may be of another request, so the answer still gets this long.
const AFTER_A_REFUSAL: Duration = Duration::from_secs(1);

/// The codes of JetStream's errors that we act on.
pub(super) mod code {
    pub(crate) const NO_CONSUMER: u32 = 10014;
    pub(crate) const NO_MESSAGE: u32 = 10037;
    pub(crate) const OFF_FOR_ACCOUNT: u32 = 10039;
    pub(crate) const NO_STREAM: u32 = 10059;
    pub(crate) const OFF: u32 = 10076;
    pub(crate) const TOO_MANY_PENDING: u32 = 10121;
}

/// Why a request has no answer that we can use.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unanswered {
    /// The broker may be frozen, restarting or electing a leader, all of which pass.
    #[error("no answer on {0}")]
    Silence(String),
    /// A permission or a limit is in the way, which takes a person to change.
    #[error("{0}")]
    Refused(String),
    #[error("{}", .0.description)]
    Api(ApiError),
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ApiError {
    /// As in HTTP.
    #[serde(rename = "code")]
    status: u16,
    err_code: u32,
    description: String,
}

impl ApiError {
    /// Whether the same request will go on failing until somebody changes a setting.
    pub(super) fn is_lasting(&self) -> bool {
        (400..500).contains(&self.status)
            || matches!(self.err_code, code::OFF | code::OFF_FOR_ACCOUNT)
    }
}

impl Unanswered {
    pub(super) fn is(&self, code: u32) -> bool {
        matches!(self, Unanswered::Api(error) if error.err_code == code)
    }
}

impl From<Unanswered> for Error {
    fn from(why: Unanswered) -> Error {
        match why {
            Unanswered::Refused(words) => Error::Mismatch(format!(
                "NATS refuses this user: {words}; allow that in the config of the server or the account"
            )),
            other => Error::environment("NATS", other),
        }
    }
}

/// The runtime that a connection's tasks run on.
pub(super) fn runtime() -> Result<Runtime> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.map_err(|cause| Error::environment("cannot start a runtime", cause))
}

#[derive(Clone)]
pub(super) struct Connection {
    pub(super) client: Client,
    /// The server's words for the first thing that it did not allow.
    refusal: watch::Receiver<Option<String>>,
}

impl Connection {
    pub(super) async fn open(
        section: &Section,
        settings: &JetStreamSettings,
    ) -> Result<Connection> {
        let urls = settings.url_env.read(&section.config, &section.key("source"))?;
        let servers: Option<Vec<ServerAddr>> =
            urls.split(',').map(|url| url.trim().parse().ok()).collect();
        let servers = servers.ok_or_else(|| {
            let variable = &settings.url_env.0;
            section
                .error("source", format!("{variable} holds no NATS URL; expected nats://HOST:4222"))
        })?;
        let listener = Arc::new(Listener::default());
        let refusal = listener.refusal.subscribe();
        let client = credentials(&servers)
            .await?
            .name("remand")
            .connection_timeout(PATIENCE)
            .ping_interval(PING_INTERVAL)
            .request_timeout(None)
            .event_callback(move |event| {
                listener.hear(event);
                std::future::ready(())
            })
            .connect(servers)
            .await
            .map_err(|cause| Error::environment("cannot connect to NATS", cause))?;
        Ok(Connection { client, refusal })
    }

    /// Calls JetStream's API at `$JS.API.{endpoint}`.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        endpoint: &str,
        body: &serde_json::Value,
    ) -> std::result::Result<T, Unanswered> {
        #[derive(Deserialize)]
        struct Failed {
            error: ApiError,
        }
        let answer = self.request(&format!("$JS.API.{endpoint}"), body.to_string().into()).await?;
        if let Ok(Failed { error }) = serde_json::from_slice(&answer) {
            return Err(Unanswered::Api(error));
        }
        // The parser's own words might quote a record.
        serde_json::from_slice(&answer).map_err(|_| {
            let description = format!("the answer on $JS.API.{endpoint} is not JetStream's");
            Unanswered::Api(ApiError { description, ..ApiError::default() })
        })
    }

    pub(super) async fn request(
        &self,
        subject: &str,
        body: Bytes,
    ) -> std::result::Result<Bytes, Unanswered> {
        let answer = tokio::select! {
            biased;
            answer = self.client.request(subject.to_owned(), body) => answer,
            words = self.refused() => return Err(Unanswered::Refused(words)),
            () = self.silence() => return Err(Unanswered::Silence(subject.to_owned())),
        };
        answer.map(|message| message.payload).map_err(|cause| match cause.kind() {
            RequestErrorKind::MaxPayloadExceeded | RequestErrorKind::InvalidSubject => {
                Unanswered::Refused(format!("{subject:?}: {cause}"))
            }
            _ => Unanswered::Silence(subject.to_owned()),
        })
    }

    /// Ends when the broker has been silent for too long. On a slow link an answer queues behind
    /// other bytes, so time alone does not tell.
    pub(super) async fn silence(&self) {
        loop {
            let before = self.bytes_received();
            sleep(PATIENCE).await;
            if self.bytes_received() - before < SIGN_OF_LIFE {
                return;
            }
        }
    }

    pub(super) fn bytes_received(&self) -> u64 {
        self.client.statistics().in_bytes.load(Ordering::Relaxed)
    }

    /// Goes up each time that a lost connection is made again.
    pub(super) fn connects(&self) -> u64 {
        self.client.statistics().connects.load(Ordering::Relaxed)
    }

    /// Fails if the server has refused anything, which is all that shows of a refused publication.
    pub(super) fn check_allowed(&self) -> std::result::Result<(), Unanswered> {
        self.refusal.borrow().clone().map_or(Ok(()), |words| Err(Unanswered::Refused(words)))
    }

    async fn refused(&self) -> String {
        let words = self.refusal.clone().wait_for(Option::is_some).await.map(|it| it.clone());
        sleep(AFTER_A_REFUSAL).await;
        words.ok().flatten().unwrap_or_else(|| "the connection is closed".to_owned())
    }
}

/// Hears what the server says outside any answer.
#[derive(Default)]
struct Listener {
    refusal: watch::Sender<Option<String>>,
    /// Reconnecting fails in the same way many times over, and once in the log is enough.
    last_complaint: std::sync::Mutex<String>,
}

impl Listener {
    fn hear(&self, event: Event) {
        match event {
            Event::Connected => {
                self.is_news("");
                tracing::info!("connected to NATS");
            }
            Event::Disconnected => tracing::warn!("lost the connection to NATS; reconnecting"),
            Event::ServerError(ServerError::Other(words)) if is_refusal(&words) => {
                self.refusal.send_if_modified(|first| {
                    let is_first = first.is_none();
                    first.get_or_insert(words);
                    is_first
                });
            }
            Event::ServerError(_) | Event::ClientError(_) => {
                let words = event.to_string();
                if self.is_news(&words) {
                    tracing::warn!(cause = ?words, "the connection to NATS has a fault");
                }
            }
            _ => {}
        }
    }

    fn is_news(&self, complaint: &str) -> bool {
        let last = self.last_complaint.lock();
        last.is_ok_and(|mut last| std::mem::replace(&mut *last, complaint.to_owned()) != complaint)
    }
}

/// The protocol gives these errors no code, and the server keeps the connection open after them.
fn is_refusal(words: &str) -> bool {
    let words = words.to_lowercase();
    ["permissions violation", "maximum subscriptions"].iter().any(|it| words.starts_with(it))
}

/// Credentials come from the URL, or from the variables that the `nats` tool reads.
async fn credentials(servers: &[ServerAddr]) -> Result<ConnectOptions> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let decoded =
        |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let mut options = ConnectOptions::new();
    let in_url = servers
        .iter()
        .find_map(|server| Some((decoded(server.username()?), server.password().map(decoded))));
    options = match in_url.or_else(|| Some((variable("NATS_USER")?, variable("NATS_PASSWORD")))) {
        Some((user, Some(password))) => options.user_and_password(user, password),
        Some((token, None)) => options.token(token),
        None => options,
    };
    if let Some(path) = variable("NATS_CREDS") {
        options = options
            .credentials_file(&path)
            .await
            .map_err(|cause| Error::environment("NATS_CREDS", cause))?;
    }
    if let Some(path) = variable("NATS_NKEY") {
        let seed = std::fs::read_to_string(path)
            .map_err(|cause| Error::environment("NATS_NKEY", cause))?;
        options = options.nkey(seed.trim().to_owned());
    }
    if let Some(path) = variable("NATS_CA") {
        options = options.add_root_certificates(path.into()).require_tls(true);
    }
    if let Some((certificate, key)) = variable("NATS_CERT").zip(variable("NATS_KEY")) {
        options = options.add_client_certificate(certificate.into(), key.into());
    }
    Ok(options)
}
