//! A policy for tests, which does as it is told: by a word such as `!panic` in the failure's code or
//! payload, and otherwise by its settings.

use std::hint::black_box;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use remand_policy::{Backoff, Decision, Failure, Policy, Severity, export_policy, log};

#[derive(serde::Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Probe {
    otherwise: String,
    delay_ms: u64,
    prepares: bool,
}

/// Takes several decisions' fuel, once in each instance.
static COSTLY: LazyLock<u32> = LazyLock::new(|| (0..5_000_000).map(black_box).fold(0, u32::max));

impl Policy for Probe {
    fn prepare(&mut self) -> Result<(), String> {
        if self.prepares {
            LazyLock::force(&COSTLY);
        }
        Ok(())
    }

    fn decide(&self, failure: &Failure) -> Decision {
        let payload = String::from_utf8_lossy(failure.payload().unwrap_or_default());
        let told = [failure.code(), &payload].into_iter().find_map(|text| text.split_once('!'));
        let order = told.map_or(self.otherwise.as_str(), |(_, order)| order);
        match order.split(|it: char| !it.is_ascii_alphabetic()).next().unwrap_or_default() {
            "drop" => Decision::drop("told to"),
            "retry" => Decision::retry(Backoff::fixed(Duration::from_millis(self.delay_ms))),
            "escalate" => Decision::escalate("told to"),
            "truncate" => Decision::record().truncate(5).with_severity(Severity::Warn),
            "redact" => Decision::record().redact_payload("***").redact_message("masked"),
            "edit" => Decision::retry(Backoff::NONE).set("amount", "still bad").set_null("name"),
            "echo" => Decision::record().because(echo(failure)),
            "lazy" => Decision::record().because(COSTLY.to_string()),
            "count" => count(),
            "log" => {
                (1..=20).for_each(|line| log(format!("{line}: {payload}")));
                Decision::record()
            }
            "panic" => panic!("cannot cope with {payload}"),
            "loop" => loop {
                black_box(());
            },
            "allocate" => loop {
                black_box(Vec::<u8>::with_capacity(1 << 20)).leak();
            },
            _ => Decision::record(),
        }
    }
}

/// Keeps state, as no policy should: only an instance's first failure is dropped.
fn count() -> Decision {
    static SEEN: AtomicU32 = AtomicU32::new(0);
    match SEEN.fetch_add(1, Ordering::Relaxed) {
        0 => Decision::drop("the first"),
        _ => Decision::record(),
    }
}

fn echo(it: &Failure) -> String {
    let columns: Vec<_> = it.columns().map(|column| (column.name(), column.value())).collect();
    let attributes: Vec<_> = it.attributes().collect();
    let whose = (it.table(), it.job(), it.operator(), it.source(), it.position());
    let what = (it.stage(), it.class(), it.code(), it.message(), it.payload(), it.payload_len());
    let when = (it.attempt(), it.is_replay(), it.recent_failures(), it.recent_records());
    format!("{whose:?} {what:?} {columns:?} {attributes:?} {when:?}")
}

export_policy!(Probe);
