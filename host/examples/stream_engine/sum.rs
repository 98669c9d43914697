//! The actor that sums by key.

use std::collections::BTreeMap;

use tokio::sync::mpsc;

use crate::stream::{Change, Message, Price, Receiver, Result};

/// By customer.
pub(crate) type Sums = BTreeMap<u64, i64>;

pub(crate) async fn run(
    mut sums: Sums,
    mut inputs: Vec<Receiver<Price>>,
    snapshots: mpsc::UnboundedSender<Sums>,
) -> Result<()> {
    loop {
        // To read each input up to its barrier aligns them.
        for input in &mut inputs {
            loop {
                let Change { before, after } = match input.recv().await {
                    Some(Message::Change(_, change)) => change,
                    Some(Message::Barrier(_)) => break,
                    None => return Ok(()),
                };
                for (sign, price) in [(-1, before), (1, after)] {
                    if let Some(Price { customer, each }) = price {
                        *sums.entry(customer).or_default() += sign * each;
                    }
                }
            }
        }
        snapshots.send(sums.clone())?;
    }
}
