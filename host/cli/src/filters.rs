//! The flags that choose rows.

use std::time::SystemTime;

use clap::Args;
use jiff::tz::TimeZone;
use remand::{Filter, Fingerprint, Status};

/// Rows of any table.
#[derive(Args, Default, PartialEq)]
pub(crate) struct Selection {
    /// Only rows of this table
    #[arg(long)]
    table: Option<String>,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Args, Default, PartialEq)]
pub(crate) struct Filters {
    /// Only rows with this status: open, waiting, repaired, resolved or dismissed
    #[arg(long)]
    pub(crate) status: Option<Status>,
    /// Only rows with this code; `*` stands for anything
    #[arg(long)]
    code: Option<String>,
    /// Only rows of this cause, as `errors causes` names it
    #[arg(long, value_name = "FINGERPRINT")]
    cause: Option<Fingerprint>,
    /// Only rows in which this column is at fault
    #[arg(long)]
    column: Option<String>,
    /// Only rows from this file or stream, as the rows name it
    #[arg(long)]
    source: Option<String>,
    /// Only rows from this time on: how long ago (2h), or a date or time (UTC unless it has an offset)
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<SystemTime>,
    /// Only rows from before this time
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<SystemTime>,
}

impl Selection {
    pub(crate) fn filter(&self) -> Filter {
        self.table.iter().fold(self.filters.filter(), Filter::table)
    }

    pub(crate) fn is_everything(&self) -> bool {
        *self == Selection::default()
    }
}

impl Filters {
    pub(crate) fn filter(&self) -> Filter {
        let filter = self.status.into_iter().fold(Filter::new(), Filter::status);
        let filter = self.code.iter().fold(filter, Filter::code);
        let filter = self.cause.into_iter().fold(filter, Filter::cause);
        let filter = self.column.iter().fold(filter, Filter::column);
        let filter =
            self.source.iter().map(|it| it.trim_start_matches("./")).fold(filter, Filter::source);
        let filter = self.since.into_iter().fold(filter, Filter::since);
        self.until.into_iter().fold(filter, Filter::until)
    }
}

fn moment(text: &str) -> Result<SystemTime, &'static str> {
    let ago = || {
        Some(
            SystemTime::now()
                .checked_sub(humantime::parse_duration(text).ok()?)
                .unwrap_or(SystemTime::UNIX_EPOCH),
        )
    };
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse().ok()?).ok();
    let exact =
        text.parse::<jiff::Timestamp>().ok().or_else(in_utc).and_then(|time| time.try_into().ok());
    exact.or_else(ago).ok_or(
        "expected how long ago, such as 90m or 2h, or a date or time, such as 2026-01-31T12:00:00Z",
    )
}
