//! The JSON Schema of the whole config, made from the types that read it.

use std::collections::BTreeMap;

use regex_lite::Regex;
use remand::{StoreConfig, TableConfig};
use remand_formats::Settings;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use crate::connector::postgres::ForwardSettings;
use crate::feed::Feed;
use crate::pipeline::Ends;

/// Remand's config.
#[derive(JsonSchema)]
#[schemars(title = "remand.toml", deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used")]
struct File {
    /// The error table.
    store: Option<StoreConfig>,
    /// For every key that a table does not set.
    defaults: Option<TableConfig>,
    /// Each table's policy and limits, by its name or by a pattern with `*`.
    tables: Option<BTreeMap<String, TableConfig>>,
    /// How each table's records are read, and where they go.
    load: Option<BTreeMap<String, Load>>,
}

#[derive(JsonSchema)]
#[schemars(deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used")]
struct Load {
    #[schemars(flatten)]
    format: Settings,
    #[schemars(flatten)]
    feed: Feed,
    #[schemars(flatten)]
    ends: Ends,
}

/// It has the keys that this build accepts, in draft 7, which editors of TOML know.
pub fn config_schema() -> Value {
    let mut generator = SchemaSettings::draft07().into_generator();
    // The library leaves these keys to whoever forwards.
    let forward = generator.subschema_for::<ForwardSettings>();
    let mut schema = generator.into_root_schema_for::<File>();
    if let Some(keys) = schema.pointer_mut("/definitions/StoreConfig/properties/forward") {
        *keys = forward.to_value();
    }
    let rustdoc_link = Regex::new(r"\[([^\]]+)\]\(crate::[^)]+\)").expect("the pattern is sound");
    RecursiveTransform(|part: &mut Schema| {
        // TOML has no null for an editor to fill in.
        if part.get("default").is_some_and(Value::is_null) {
            part.remove("default");
        }
        if let Some(Value::String(text)) = part.get_mut("description") {
            *text = rustdoc_link.replace_all(text, "$1").replace('\n', " ");
        }
    })
    .transform(&mut schema);
    schema.to_value()
}
