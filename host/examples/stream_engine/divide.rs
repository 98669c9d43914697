//! The actor that divides, and so can fail.

use std::collections::BTreeMap;

use remand::{Attempts, Operator, Origin, Outcome, Row, Table};

use crate::order::Order;
use crate::stream::{Change, Price, Result};

/// What went downstream for each order that failed: nothing, or its repaired value.
pub(crate) type Fates = BTreeMap<u64, Option<i64>>;

pub(crate) struct Divider {
    pub(crate) table: Table,
    pub(crate) operator: Operator,
    pub(crate) fates: Fates,
    /// The epoch's error rows, on a node that has no disk for them.
    pub(crate) rows: Option<Vec<Vec<u8>>>,
}

impl Divider {
    /// An update of which one half failed comes out as an insert or a delete.
    pub(crate) async fn apply(
        &mut self,
        change: Change<Order>,
        at: Origin<'_>,
    ) -> Result<Change<Price>> {
        let before = change.before.and_then(|order| self.retract(&order));
        let Some(order) = change.after else { return Ok(Change { before, after: None }) };
        let each = self.insert(order.clone(), at).await?;
        Ok(Change { before, after: each.map(|each| Price { customer: order.customer, each }) })
    }

    /// A delete takes back what its insert sent. The policy is not asked, as it may have changed.
    fn retract(&mut self, order: &Order) -> Option<Price> {
        let each = self.fates.remove(&order.id).unwrap_or_else(|| order.divide().ok())?;
        Some(Price { customer: order.customer, each })
    }

    async fn insert(&mut self, mut order: Order, at: Origin<'_>) -> Result<Option<i64>> {
        let Divider { table, operator, fates, rows } = self;
        let (original, mut attempts) = (order.to_csv(), Attempts::accepting_edits());
        let keep = |rows: &mut Vec<_>, row: Row| -> Result<()> {
            rows.push(row.to_bytes());
            Ok(())
        };
        operator.count_records(1);
        let each = loop {
            let failure = match order.divide() {
                Ok(each) if attempts.failed() == 0 => return Ok(Some(each)),
                Ok(each) => break Some(each),
                Err(failure) => failure.payload(&original).origin(at),
            };
            let outcome = match rows {
                Some(rows) => operator.handle_into(&failure, &mut attempts, |row| keep(rows, row)),
                None => operator.handle(&failure, &mut attempts),
            };
            operator.ready().await?;
            match outcome? {
                Outcome::Retry(retry) => retry.edits().iter().for_each(|edit| order.edit(edit)),
                Outcome::Dropped | Outcome::Recorded(_) => break None,
                Outcome::Escalated(escalation) => return Err(escalation.into()),
            }
            table.until_due(&attempts).await?;
        };
        match rows {
            Some(rows) => operator.repaired_into(attempts, |row| keep(rows, row))?,
            None => operator.repaired(attempts)?,
        };
        fates.insert(order.id, each);
        Ok(each)
    }
}
