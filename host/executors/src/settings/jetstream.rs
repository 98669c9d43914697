//! The keys of a JetStream source.

use std::time::Duration;

use serde::Deserialize;

use super::url::UrlVariable;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct JetStreamSettings {
    pub(crate) url_env: UrlVariable,
    pub(crate) stream: String,
    pub(crate) subject: Option<String>,
    pub(crate) consumer: Option<String>,
    pub(crate) ack_wait: Option<AckWait>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct AckWait(pub(crate) Duration);

impl TryFrom<String> for AckWait {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<AckWait, &'static str> {
        let allowed = Duration::from_secs(1)..=Duration::from_secs(24 * 3600);
        let wait =
            humantime::parse_duration(text.trim()).ok().filter(|wait| allowed.contains(wait));
        wait.map(AckWait).ok_or("ack_wait must be a duration from \"1s\" to \"24h\"")
    }
}
