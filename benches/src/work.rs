//! The records that the benchmarks work on. They are seeded, and vary as real ones do, so that
//! compression gets no gift.

use std::fmt::Write;
use std::path::Path;

use fastrand::Rng;
use remand::{Class, Config, Failure, Origin, Size};

/// The code of each failure.
pub const CODE: &str = "cast.invalid";
/// The message of each failure.
pub const MESSAGE: &str = "amount: `n/a` is no decimal(10,2), expected digits";
const CITIES: [&str; 8] =
    ["Oslo", "Lisbon", "Nairobi", "Osaka", "Quito", "Perth", "Tartu", "Montreal"];

pub(crate) const COLUMNS: &str = r#"columns = [
  { name = "id", type = "bigint" }, { name = "customer", type = "text" }, { name = "city", type = "text" },
  { name = "amount", type = "decimal(10,2)" }, { name = "day", type = "date" }, { name = "note", type = "text" },
]"#;
pub(crate) const SQL_COLUMNS: &str = "id bigint, customer text, city text, amount numeric(10,2) CHECK (amount >= 0), day date, note text";

/// One order's six fields. `amount` replaces the sound one.
pub(crate) fn order(rng: &mut Rng, id: u64, amount: Option<&str>) -> [String; 6] {
    let sound = format!("{}.{:02}", rng.u32(..5000), rng.u32(..100));
    [
        id.to_string(),
        format!("customer-{}", rng.u32(..100_000)),
        CITIES[rng.usize(..CITIES.len())].to_owned(),
        amount.map_or(sound, str::to_owned),
        format!("2025-{:02}-{:02}", rng.u32(1..=12), rng.u32(1..=28)),
        format!("parcel {:016x} at dock {}", rng.u64(..), rng.u32(..40)),
    ]
}

/// A CSV file in which about `share` of the rows have the amount `bad`; and how many do.
pub(crate) fn csv(rows: u64, share: f64, bad: &str) -> (String, u64) {
    let (mut rng, mut text, mut count) =
        (Rng::with_seed(1), "id,customer,city,amount,day,note\n".to_owned(), 0);
    for id in 0..rows {
        let is_bad = rng.f64() < share;
        count += u64::from(is_bad);
        let _ = writeln!(text, "{}", order(&mut rng, id, is_bad.then_some(bad)).join(","));
    }
    (text, count)
}

pub(crate) fn json([id, customer, city, amount, day, note]: [String; 6]) -> String {
    format!(
        r#"{{"id":{id},"customer":"{customer}","city":"{city}","amount":"{amount}","day":"{day}","note":"{note}"}}"#
    )
}

/// JSON records of exactly 250 bytes.
pub(crate) fn payloads(count: u64) -> Vec<String> {
    let mut rng = Rng::with_seed(1);
    let payload = |id| {
        let mut fields = order(&mut rng, id, Some("n/a"));
        while fields[5].len() < 250 {
            let _ = write!(
                fields[5],
                ", then {} on {}",
                CITIES[rng.usize(..CITIES.len())],
                rng.u32(..31)
            );
        }
        let excess = json(fields.clone()).len() - 250;
        fields[5].truncate(fields[5].len() - excess);
        json(fields)
    };
    (0..count).map(payload).collect()
}

pub(crate) fn failure(payload: &str, line: u64) -> Failure<'_> {
    let failure = Failure::new(Class::Data, CODE, MESSAGE).stage("parse").payload(payload);
    failure.column("amount", "n/a").origin(Origin::line("orders.jsonl", line))
}

pub(crate) fn config(store: &Path) -> Config {
    let mut config = Config::default();
    config.store.path = store.join("errors");
    config.store.max_size = Size::from(64 << 30);
    config
}
