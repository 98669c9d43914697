//! The sources and sinks, one folder each. None knows another.

pub(crate) mod file;
mod jetstream;
mod jsonl;
#[cfg(feature = "kafka")]
mod kafka;
pub(crate) mod postgres;

use crate::delivery::{DeadLetterSettings, SinkSettings, StreamSettings};

/// An enum that reads each `type` of the config as its connector's settings. Those after `kafka:`
/// are refused in a build without that feature.
macro_rules! registry {
    ($name:ident: $contract:ident { $($kind:ident => $settings:ty,)* } kafka: { $($gated:ident => $its:ty,)* }) => {
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(tag = "type", rename_all = "kebab-case")]
        pub(crate) enum $name {
            $($kind($settings),)*
            $(
                #[cfg(feature = "kafka")]
                $gated($its),
                #[cfg(not(feature = "kafka"))]
                #[schemars(skip)]
                $gated(WithoutKafka),
            )*
        }

        impl $name {
            pub(crate) fn settings(self) -> Box<dyn $contract> {
                match self {
                    $($name::$kind(settings) => Box::new(settings),)*
                    $(
                        #[cfg(feature = "kafka")]
                        $name::$gated(settings) => Box::new(settings),
                    )*
                }
            }
        }
    };
}

registry!(AnySink: SinkSettings {
    Jsonl => jsonl::JsonLinesSettings,
    Postgres => postgres::PostgresSettings,
} kafka: {
    Kafka => kafka::TopicSettings,
});

registry!(AnyStream: StreamSettings {
    Jetstream => jetstream::JetStreamSettings,
} kafka: {
    Kafka => kafka::SourceSettings,
    DeadLetters => kafka::LettersSettings,
});

registry!(AnyDeadLetters: DeadLetterSettings {} kafka: {
    Kafka => kafka::TopicSettings,
});

#[cfg(not(feature = "kafka"))]
#[derive(serde::Deserialize)]
#[serde(try_from = "serde::de::IgnoredAny")]
pub(crate) enum WithoutKafka {}

#[cfg(not(feature = "kafka"))]
impl TryFrom<serde::de::IgnoredAny> for WithoutKafka {
    type Error = &'static str;

    fn try_from(_: serde::de::IgnoredAny) -> Result<WithoutKafka, &'static str> {
        Err("this remand was built without Kafka; install it with `cargo install --path host/cli \
             --features kafka`, which needs make, a C++ compiler and OpenSSL's headers")
    }
}
