//! Which rows a person means. Unlike a [`Filter`], it can be read, logged and put to the fleet's table.

use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use remand::{Filter, Fingerprint, RowId, Status};
use serde::{Deserialize, Serialize};

/// The rows that meet every condition. Each is as the [`Filter`]'s of that name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "the type's own words say it all")]
pub struct Selection {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Fingerprint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// As [`Filter::search`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Moment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Moment>,
    /// The lowest id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first: Option<RowId>,
    /// The highest id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last: Option<RowId>,
}

impl Selection {
    /// The same conditions, for a store.
    pub fn filter(&self) -> Filter {
        let filter = self.table.iter().fold(Filter::new(), Filter::table);
        let filter = self.status.into_iter().fold(filter, Filter::status);
        let filter = self.code.iter().fold(filter, Filter::code);
        let filter = self.cause.into_iter().fold(filter, Filter::cause);
        let filter = self.column.iter().fold(filter, Filter::column);
        let filter = self.source.iter().fold(filter, Filter::source);
        let filter = self.search.as_deref().into_iter().fold(filter, Filter::search);
        let filter = self.since.iter().map(|it| it.0).fold(filter, Filter::since);
        let filter = self.until.iter().map(|it| it.0).fold(filter, Filter::until);
        match (self.first, self.last) {
            (None, None) => filter,
            (first, last) => filter.ids(
                first.unwrap_or(uuid::Uuid::nil().into()),
                last.unwrap_or(uuid::Uuid::max().into()),
            ),
        }
    }

    /// Those of its rows whose ids lie from `first` to `last`.
    #[must_use]
    pub fn within(&self, first: RowId, last: RowId) -> Selection {
        let last = self.last.map_or(last, |it| it.min(last));
        Selection { first: self.first.max(Some(first)), last: Some(last), ..self.clone() }
    }

    /// Those of its rows from `start` on, and from before `end`.
    #[must_use]
    pub fn during(&self, start: SystemTime, end: SystemTime) -> Selection {
        let until = self.until.map_or(Moment(end), |it| it.min(Moment(end)));
        Selection { since: self.since.max(Some(Moment(start))), until: Some(until), ..self.clone() }
    }
}

/// A time as people give it: how long ago, or a date or time, in UTC unless it has an offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Moment(pub SystemTime);

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Moment, &'static str> {
        let ago = || {
            let ago = humantime::parse_duration(text).ok()?;
            Some(SystemTime::now().checked_sub(ago).unwrap_or(UNIX_EPOCH))
        };
        let in_utc = || TimeZone::UTC.to_timestamp(text.parse().ok()?).ok();
        let exact =
            text.parse::<Timestamp>().ok().or_else(in_utc).and_then(|it| it.try_into().ok());
        exact.or_else(ago).map(Moment).ok_or(
            "expected how long ago, such as 90m or 2h, or a date or time, such as 2026-01-31T12:00:00Z",
        )
    }
}

impl TryFrom<String> for Moment {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Moment, &'static str> {
        text.parse()
    }
}

impl From<Moment> for String {
    fn from(Moment(time): Moment) -> String {
        Timestamp::try_from(time.max(UNIX_EPOCH)).unwrap_or(Timestamp::MAX).to_string()
    }
}
