//! A small stream engine around Remand, which gives the same answer however it crashes.
//!
//! It runs `SELECT customer, sum(total / units) FROM orders GROUP BY customer` on two nodes, with
//! pipelined barriers, updates and deletes. `divide.rs` has all that an actor does with Remand.
//!
//! ```text
//! stream_engine DIRECTORY store|no-disk [CRASH_AT_EPOCH]
//! stream_engine DIRECTORY log    prints the input
//! ```

mod catalog;
mod divide;
mod graph;
mod order;
mod source;
mod storage;
mod stream;
mod sum;

use std::path::Path;

use remand::{Config, Engine, Filter, Row};
use serde_json::{Value, json};

use crate::catalog::{Catalog, TABLE};
use crate::storage::Storage;
use crate::stream::{ACTORS, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [dir, mode, crash_at @ ..] = &arguments[..] else {
        return Err("usage: stream_engine DIRECTORY store|no-disk [CRASH_AT_EPOCH]".into());
    };
    if mode == "log" {
        source::print();
        return Ok(());
    }
    let (dir, has_disk) = (Path::new(dir), mode == "store");
    let crash_at = crash_at.first().map(|epoch| epoch.parse()).transpose()?;

    let nodes = (0..ACTORS).map(|node| open(dir, node, has_disk)).collect::<Result<Vec<_>>>()?;
    let mut storage = Storage::open(&dir.join("epochs"))?;
    // With a disk, an actor stays where its rows are. Without, a recovery moves all to one node.
    let moves = !has_disk && storage.last().is_some();
    let homes = (0..ACTORS).map(|actor| nodes[if moves { 1 } else { actor }].clone()).collect();
    graph::run(homes, &Catalog::load(&nodes[0])?, has_disk, &mut storage, crash_at).await?;

    let rows = match has_disk {
        true => nodes[0].errors().rows(&Filter::new()).collect::<std::result::Result<_, _>>()?,
        false => storage.rows()?,
    };
    println!("{:#}", report(&nodes, &storage, rows)?);
    Ok(())
}

fn open(dir: &Path, node: usize, has_disk: bool) -> Result<Engine> {
    let mut config = Config::default();
    (config.store.path, config.store.writer) = (dir.join("errors"), format!("node-{node}"));
    Ok(if has_disk { Engine::open(config) } else { Engine::without_store(config) }?)
}

fn report(nodes: &[Engine], storage: &Storage, mut rows: Vec<Row>) -> Result<Value> {
    let (mut counts, mut budget_used) = ([0; 4], 0.0);
    for node in nodes {
        let status = node.table(TABLE)?.status();
        let of_node = status.counts;
        let of_node = [of_node.records, of_node.recorded, of_node.dropped, of_node.repaired];
        counts.iter_mut().zip(of_node).for_each(|(all, part)| *all += part);
        budget_used += status.budget_used.unwrap_or_default();
    }
    let [records, recorded, dropped, repaired] = counts;
    rows.sort_by_key(|row| (row.source.clone(), row.sequence));
    Ok(json!({
        "sums": storage.last().map(|epoch| epoch.sums.clone()),
        "counts": { "records": records, "recorded": recorded, "dropped": dropped, "repaired": repaired },
        "budget_used": budget_used,
        "rows": rows,
    }))
}
