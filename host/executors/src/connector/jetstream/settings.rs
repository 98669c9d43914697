//! The keys of a JetStream source.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::url::UrlVariable;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct JetStreamSettings {
    pub(super) url_env: UrlVariable,
    pub(super) stream: String,
    /// Reads only the messages of this subject.
    pub(super) subject: Option<String>,
    /// The durable consumer; `remand-TABLE` by default.
    pub(super) consumer: Option<String>,
    /// How long the broker waits for an acknowledgement; "30s" by default.
    pub(super) ack_wait: Option<AckWait>,
}

impl JetStreamSettings {
    pub(super) const MIN_ACK_WAIT: Duration = Duration::from_secs(1);

    pub(super) fn consumer_name(&self, table: &str) -> String {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == '-';
        let default = || format!("remand-{}", table.replace(|it| !is_plain(it), "_"));
        self.consumer.clone().unwrap_or_else(default)
    }

    /// The consumer's filter. An empty one is none.
    pub(super) fn filter(&self) -> Option<&str> {
        self.subject.as_deref().filter(|subject| !subject.is_empty())
    }

    /// What is wrong with a name. Each becomes part of a subject, where a wrong one gets no answer.
    pub(super) fn misnaming(&self) -> Option<String> {
        let is_blank = |it: char| it.is_ascii_whitespace();
        let is_name = |name: &str| {
            !name.is_empty() && !name.contains(|it| is_blank(it) || ".*>".contains(it))
        };
        let is_subject = |it: &str| !it.contains(is_blank) && !it.split('.').any(str::is_empty);
        let not_a_name = |key| format!("`{key}` must be a name without spaces, `.`, `*` or `>`");
        if !is_name(&self.stream) {
            Some(not_a_name("stream"))
        } else if !self.consumer.as_deref().is_none_or(is_name) {
            Some(not_a_name("consumer"))
        } else if !self.filter().is_none_or(is_subject) {
            Some("`subject` must be words joined by single dots, without spaces".to_owned())
        } else {
            None
        }
    }
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(super) struct AckWait(pub(super) Duration);

impl TryFrom<String> for AckWait {
    type Error = &'static str;

    fn try_from(text: String) -> Result<AckWait, &'static str> {
        let allowed = JetStreamSettings::MIN_ACK_WAIT..=Duration::from_secs(24 * 3600);
        let wait =
            humantime::parse_duration(text.trim()).ok().filter(|wait| allowed.contains(wait));
        wait.map(AckWait).ok_or("ack_wait must be a duration from \"1s\" to \"24h\"")
    }
}
