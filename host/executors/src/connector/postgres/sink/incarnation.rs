//! Telling that a table has lost its rows, in a way that takes no grant.
//!
//! An incarnation is the text `TABLE[;PARTS;RECOVERY]`, which is stored with each checkpoint.
//! - `TABLE` is its id and its file, and changes when it is created anew, truncated or rewritten.
//! - `PARTS` are the files that hold the rows of a partitioned table or a view, which has none of
//!   its own. Partitions come and go, so only the loss of all of them counts.
//! - `RECOVERY` is there if any of it is unlogged. A crash empties such a table and keeps its file,
//!   but it also resets the server's statistics, which a clean restart does not.

use super::catalog::FAMILY;

const TABLE: &str = "concat_ws(':', to_regclass($1)::oid, pg_relation_filenode(to_regclass($1)))";
/// The newest parts are the last to be dropped for their age.
const STORED_PARTS: &str = "16";

#[derive(Debug)]
pub(super) struct Incarnation {
    table: String,
    parts: Vec<String>,
    recovery: Option<String>,
}

/// Expressions for the incarnation of the table `$1`.
pub(super) struct IncarnationSql {
    pub(super) whole: String,
    /// With only so many parts.
    pub(super) to_store: String,
}

impl IncarnationSql {
    /// A plain table is logged, and holds all its rows itself.
    pub(super) fn new(is_plain: bool) -> IncarnationSql {
        let with_parts = |limit| {
            match is_plain {
            true => TABLE.to_owned(),
            false => format!(
                "(WITH stores AS (SELECT oid, relfilenode, relpersistence FROM pg_class
                                  WHERE oid = ANY ({FAMILY}) AND relkind = 'r')
                  SELECT concat({TABLE}, ';',
                      array_to_string(ARRAY(SELECT relfilenode FROM stores ORDER BY oid DESC LIMIT {limit}), ','), ';',
                      (SELECT coalesce(extract(epoch FROM stats_reset) * 1e6, 0)::bigint FROM pg_stat_archiver
                       WHERE EXISTS (SELECT FROM stores WHERE relpersistence = 'u'))))"
            ),
        }
        };
        IncarnationSql { whole: with_parts("ALL"), to_store: with_parts(STORED_PARTS) }
    }
}

impl Incarnation {
    pub(super) fn parse(text: &str) -> Incarnation {
        let mut fields = text.split(';').map(str::to_owned);
        Incarnation {
            table: fields.next().unwrap_or_default(),
            parts: fields
                .next()
                .unwrap_or_default()
                .split_terminator(',')
                .map(Into::into)
                .collect(),
            recovery: fields.next().filter(|it| !it.is_empty()),
        }
    }

    /// Whether rows that were committed to `earlier` may be gone.
    pub(super) fn is_detached_from(&self, earlier: &Incarnation) -> bool {
        // An incarnation without parts is a plain table's, or says nothing about them.
        let lost_all_parts = !self.parts.is_empty()
            && !earlier.parts.is_empty()
            && !earlier.parts.iter().any(|part| self.parts.contains(part));
        self.table != earlier.table || lost_all_parts || self.has_crashed_since(earlier)
    }

    /// Whether a crash has emptied unlogged parts.
    pub(super) fn has_crashed_since(&self, earlier: &Incarnation) -> bool {
        self.recovery.as_ref().zip(earlier.recovery.as_ref()).is_some_and(|(now, then)| now != then)
    }
}
