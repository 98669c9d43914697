//! Decimals and times that come as plain integers or bytes, with a name that says what they mean:
//! Kafka Connect's, Debezium's or Avro's.

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time, date};
use num_bigint::BigInt;

const NANOS_PER_DAY: i128 = 86_400_000_000_000;
/// Room for the most digits that a column can have.
const MAX_DECIMAL_BYTES: usize = 512;
const MAX_SCALE: u32 = 16_383;

/// A count of some unit, with that unit in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Counted {
    Date,
    TimeOfDay(i128),
    Local(i128),
    Instant(i128),
}

const MS: i128 = 1_000_000;
const US: i128 = 1000;

impl Counted {
    pub(crate) fn named(name: &str) -> Option<Counted> {
        let prefixes = ["io.debezium.time.", "org.apache.kafka.connect.data."];
        let short = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix));
        Some(match (short, name) {
            (Some("Date"), _) | (_, "date") => Counted::Date,
            (Some("Time"), _) | (_, "time-millis") => Counted::TimeOfDay(MS),
            (Some("MicroTime"), _) | (_, "time-micros") => Counted::TimeOfDay(US),
            (Some("NanoTime"), _) => Counted::TimeOfDay(1),
            (_, "org.apache.kafka.connect.data.Timestamp" | "timestamp-millis") => {
                Counted::Instant(MS)
            }
            (_, "timestamp-micros") => Counted::Instant(US),
            (_, "timestamp-nanos") => Counted::Instant(1),
            (Some("Timestamp"), _) | (_, "local-timestamp-millis") => Counted::Local(MS),
            (Some("MicroTimestamp"), _) | (_, "local-timestamp-micros") => Counted::Local(US),
            (Some("NanoTimestamp"), _) | (_, "local-timestamp-nanos") => Counted::Local(1),
            _ => return None,
        })
    }

    /// In ISO 8601. `None` if there is no such time, as for Debezium's infinities.
    pub(crate) fn text(self, count: i64) -> Option<String> {
        Some(match self {
            Counted::Date => since_1970(count.into(), NANOS_PER_DAY)?.date().to_string(),
            Counted::Local(unit) => since_1970(count.into(), unit)?.to_string(),
            Counted::Instant(unit) => format!("{}Z", since_1970(count.into(), unit)?),
            Counted::TimeOfDay(unit) => {
                Time::midnight().checked_add(duration(count.into(), unit)?).ok()?.to_string()
            }
        })
    }
}

/// The unit of a column's `format`, such as `epoch_ms`.
pub(crate) fn epoch_unit(format: &str) -> Option<i128> {
    match format.strip_prefix("epoch_")? {
        "days" => Some(NANOS_PER_DAY),
        "s" => Some(1000 * MS),
        "ms" => Some(MS),
        "us" => Some(US),
        "ns" => Some(1),
        _ => None,
    }
}

pub(crate) fn since_1970(count: i128, unit: i128) -> Option<DateTime> {
    date(1970, 1, 1).at(0, 0, 0, 0).checked_add(duration(count, unit)?).ok()
}

fn duration(count: i128, unit: i128) -> Option<SignedDuration> {
    SignedDuration::try_from_nanos_i128(count.checked_mul(unit)?)
}

/// A JSON number, from its digits as one big-endian integer in two's complement.
pub(crate) fn decimal(unscaled: &[u8], scale: i32) -> Option<String> {
    let places = scale.unsigned_abs();
    if !(1..=MAX_DECIMAL_BYTES).contains(&unscaled.len()) || places > MAX_SCALE {
        return None;
    }
    let number = BigInt::from_signed_bytes_be(unscaled);
    if scale <= 0 {
        return Some((number * BigInt::from(10).pow(places)).to_string());
    }
    let sign = if unscaled[0] >= 0x80 { "-" } else { "" };
    let digits = format!("{:0>1$}", number.magnitude().to_string(), places as usize + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places as usize);
    Some(format!("{sign}{whole}.{fraction}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_keep_their_sign_and_every_digit() {
        let cases: [(&[u8], _, _); 4] = [
            (&[0x04, 0xD2], 2, "12.34"),
            (&[0xFB], 2, "-0.05"),
            (&[0x00, 0x80], 0, "128"),
            (&[0x07], -3, "7000"),
        ];
        for (unscaled, scale, text) in &cases {
            assert_eq!(decimal(unscaled, *scale).as_deref(), Some(*text));
        }
        assert_eq!([decimal(&[], 2), decimal(&[1], i32::MIN)], [None, None]);
    }

    #[test]
    fn a_name_gives_the_unit_and_whether_there_is_a_zone() {
        let text = |name, count| Counted::named(name).and_then(|it| it.text(count));
        assert_eq!(text("io.debezium.time.Date", -1).unwrap(), "1969-12-31");
        assert_eq!(text("io.debezium.time.MicroTime", 61_000_001).unwrap(), "00:01:01.000001");
        assert_eq!(text("io.debezium.time.Timestamp", 1500).unwrap(), "1970-01-01T00:00:01.5");
        assert_eq!(text("timestamp-micros", -1).unwrap(), "1969-12-31T23:59:59.999999Z");
        assert_eq!(text("io.debezium.time.MicroTimestamp", 9_223_372_036_825_200_000), None);
    }
}
