//! Where a service's URL comes from.

use remand::Config;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::Result;

/// The name of the environment variable that holds a URL, which keeps passwords out of the config.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct UrlVariable(pub(crate) String);

impl TryFrom<String> for UrlVariable {
    type Error = &'static str;

    fn try_from(name: String) -> Result<UrlVariable, &'static str> {
        let is_name =
            !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        is_name
            .then_some(UrlVariable(name))
            .ok_or("url_env takes the name of an environment variable, not the URL")
    }
}

impl UrlVariable {
    pub(crate) fn read(&self, config: &Config, key: &str) -> Result<String> {
        let unset = || {
            config.error(
                &format!("{key}.url_env"),
                format!("{} is not set; export it with the server's address", self.0),
            )
        };
        Ok(std::env::var(&self.0).ok().filter(|url| !url.is_empty()).ok_or_else(unset)?)
    }
}
