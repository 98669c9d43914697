//! What every source and every sink must do, tried on each pair of them through the real command.
//!
//! `scenarios` says what befalls a job, `trial` runs the command, and `audit` is the one check that
//! follows each run. A connector joins by implementing `Source` or `Sink`, and with a line below.
//! The suite uses only what a user can: commands, configs, files, signals and the servers' protocols.

mod audit;
mod planted;
mod policy;
mod record;
mod scenarios;
mod sink;
mod sinks;
mod source;
mod sources;
#[cfg(feature = "kafka")]
mod topic;
mod trial;

/// Makes a test named `SOURCE::SINK` for each pair.
macro_rules! pairs {
    (sources { $($(#[$only:meta])? $name:ident: $source:expr,)* } sinks $sinks:tt) => {
        $($(#[$only])? mod $name {
            use super::*;
            pairs!($source => $sinks);
        })*
    };
    ($source:expr => { $($name:ident: $sink:expr,)* }) => {
        $(#[test]
        fn $name() {
            scenarios::run_all(trial::Pair { source: Box::new($source), sink: Box::new($sink) });
        })*
    };
}

pairs! {
    sources {
        file: sources::File,
        standard_input: sources::StandardInput::default(),
        jetstream: sources::JetStream::start(),
        #[cfg(feature = "kafka")]
        kafka: topic::Topic::start(),
        replay: sources::Replay,
    }
    sinks {
        into_json_lines: sinks::JsonLines,
        into_postgres_append: sinks::Table::append(),
        into_postgres_upsert: sinks::Table::upsert(),
    }
}
