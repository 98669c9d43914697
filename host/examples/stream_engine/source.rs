//! A seeded log of changes to orders, which can be read again from any epoch.

use crate::order::Order;
use crate::stream::{ACTORS, Change};

pub(crate) const EPOCHS: u64 = 6;
pub(crate) const CHANGES_PER_EPOCH: u64 = 60;
/// So few that most changes are updates and deletes.
const ORDERS: usize = 25;

/// All changes of one partition, each with its epoch. Epoch 0 has none.
pub(crate) fn changes(partition: usize) -> impl Iterator<Item = (u64, Change<Order>)> {
    let mut random = fastrand::Rng::with_seed(partition as u64);
    let mut orders: [Option<Order>; ORDERS] = Default::default();
    (0..EPOCHS * CHANGES_PER_EPOCH).map(move |offset| {
        let slot = random.usize(..ORDERS);
        let order = Order {
            id: (partition * ORDERS + slot) as u64,
            customer: random.u64(..5),
            total: match random.u8(..12) {
                0 => "n/a".to_owned(),
                1 => "test".to_owned(),
                _ => random.u32(..1000).to_string(),
            },
            units: random.u8(..6).to_string(),
        };
        let after = Some(order).filter(|_| orders[slot].is_none() || random.u8(..3) > 0);
        let before = std::mem::replace(&mut orders[slot], after.clone());
        (1 + offset / CHANGES_PER_EPOCH, Change { before, after })
    })
}

/// A line for each change: its epoch, and the order as it now is, or the id of a deleted one.
pub(crate) fn print() {
    for (epoch, Change { before, after }) in (0..ACTORS).flat_map(changes) {
        let order = after.map(|order| order.to_csv()).or(before.map(|order| order.id.to_string()));
        println!("{epoch},{}", order.unwrap_or_default());
    }
}
