//! From the name of a time zone to an offset. No zone is guessed.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::terms::Refusal;

/// The database answers to these, with UTC or with whatever the machine is set to.
const NO_PLACES: [&str; 4] = ["Etc/Unknown", "Factory", "localtime", "posixrules"];

/// The offset of a value that names its zone.
pub(super) fn offset_in_named(name: &str, local: DateTime) -> Result<Offset, Refusal> {
    let refusal = |why: &str| Refusal::Zone(format!("the zone `{name:.64}` {why}").into());
    if NO_PLACES.iter().any(|it| it.eq_ignore_ascii_case(name)) {
        return Err(refusal("does not say what the offset is"));
    }
    let zone = TimeZone::get(name).map_err(|_| {
        refusal("is not in this machine's database; if it is a real one, install or update tzdata")
    })?;
    offset_in(&zone, local).map_err(|_| refusal("changed its clocks then, so it is not one moment"))
}

pub(super) fn offset_in(zone: &TimeZone, local: DateTime) -> Result<Offset, Refusal> {
    match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { offset } => Ok(offset),
        _ => Err(Refusal::Invalid(
            "the clocks changed then, so it is not one moment in the column's timezone",
        )),
    }
}
