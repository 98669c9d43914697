//! Where records come from, for the columns that are filled with it.

use jiff::Timestamp;

use super::cell::Cell;
use crate::column::Fill;

/// What a decoder's records share.
#[derive(Debug, Clone, Default)]
pub struct Source {
    /// That of the file or stream.
    pub name: String,
    /// When the file's load began. Without it, each record gets the time at which it is decoded.
    pub load_time: Option<Timestamp>,
}

/// Where a record lies in its source.
#[derive(Debug, Clone, Copy)]
pub struct At {
    /// The line, sequence number or offset.
    pub position: u64,
    /// Of a topic.
    pub partition: Option<u32>,
}

impl Source {
    pub(super) fn cell(&self, fill: Fill, at: Option<At>) -> Cell<'static> {
        let text = match fill {
            Fill::Source => Some(self.name.clone()),
            Fill::Line => at.map(|at| at.position.to_string()),
            Fill::Partition => at.and_then(|at| at.partition).map(|it| it.to_string()),
            Fill::LoadTime => Some(format!("{:.3}", self.load_time.unwrap_or_else(Timestamp::now))),
        };
        text.map_or(Cell::Null, |text| Cell::Literal(text.into()))
    }
}
