//! The sources and sinks, one folder each. None knows another.

pub(crate) mod file;
mod jetstream;
mod jsonl;
pub(crate) mod postgres;

use crate::delivery::{SinkSettings, StreamSettings};

/// An enum that reads each `type` of the config as its connector's settings.
macro_rules! registry {
    ($name:ident: $contract:ident { $($kind:ident => $settings:ty,)* }) => {
        #[derive(serde::Deserialize)]
        #[serde(tag = "type", rename_all = "kebab-case")]
        pub(crate) enum $name { $($kind($settings),)* }

        impl $name {
            pub(crate) fn settings(self) -> Box<dyn $contract> {
                match self { $($name::$kind(settings) => Box::new(settings),)* }
            }
        }
    };
}

registry!(AnySink: SinkSettings {
    Jsonl => jsonl::JsonLinesSettings,
    Postgres => postgres::PostgresSettings,
});

registry!(AnyStream: StreamSettings {
    Jetstream => jetstream::JetStreamSettings,
});
