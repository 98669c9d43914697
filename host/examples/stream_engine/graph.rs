//! Starts the actors from the last committed epoch, and commits each later one while they run on.

use remand::{Checkpoint, Engine, Mark, Origin};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::catalog::{Catalog, TABLE};
use crate::divide::Divider;
use crate::order::Order;
use crate::source::{self, EPOCHS};
use crate::storage::{Epoch, Snapshot, Storage};
use crate::stream::{ACTORS, Change, Message, Price, Receiver, Result, Sender};
use crate::sum::{self, Sums};

/// Room for more than an epoch, so that actors are in different ones.
const CHANNEL: usize = 100;

/// `homes` has the node of each divider.
pub(crate) async fn run(
    homes: Vec<Engine>,
    catalog: &Catalog,
    has_disk: bool,
    storage: &mut Storage,
    crash_at: Option<u64>,
) -> Result<()> {
    let (first, mut actors) = (storage.next_epoch(), JoinSet::new());
    let has_committed = watch::Sender::new(first > 0);
    let (mut dividers, mut summers) = (Vec::new(), Vec::new());
    let mut summers_inputs: [Vec<_>; ACTORS] = Default::default();
    for (index, home) in homes.iter().enumerate() {
        let saved = storage.last().map(|epoch| &epoch.dividers[index]);
        let table = home.attach(TABLE, catalog.at(first))?;
        let operator = match saved {
            Some(saved) => table.resume(&Checkpoint::from_bytes(&saved.checkpoint)?)?,
            None => table.operator(&format!("divide-{index}"))?,
        };
        let fates = saved.map(|saved| saved.fates.clone()).unwrap_or_default();
        let divider = Divider { table, operator, fates, rows: (!has_disk).then(Vec::new) };

        let ((orders, input), (snapshots, taken)) =
            (mpsc::channel(CHANNEL), mpsc::unbounded_channel());
        let outputs = summers_inputs.each_mut().map(|inputs| {
            let (output, input) = mpsc::channel(CHANNEL);
            inputs.push(input);
            output
        });
        actors.spawn(read(index, first, orders, has_committed.subscribe()));
        actors.spawn(divide(divider, index, catalog.clone(), input, outputs, snapshots));
        dividers.push(taken);
    }
    for (index, inputs) in summers_inputs.into_iter().enumerate() {
        let mut sums = storage.last().map(|epoch| epoch.sums.clone()).unwrap_or_default();
        sums.retain(|customer, _| summer_of(*customer) == index);
        let (snapshots, taken) = mpsc::unbounded_channel();
        actors.spawn(sum::run(sums, inputs, snapshots));
        summers.push(taken);
    }

    'epochs: for number in first..=EPOCHS {
        let mut epoch = Epoch { dividers: Vec::new(), sums: Sums::new() };
        for (divider, home) in dividers.iter_mut().zip(&homes) {
            let Some((mark, snapshot)) = divider.recv().await else { break 'epochs };
            home.sync_to(mark).await?;
            epoch.dividers.push(snapshot);
        }
        for summer in &mut summers {
            let Some(sums) = summer.recv().await else { break 'epochs };
            epoch.sums.extend(sums);
        }
        if crash_at == Some(number) {
            std::process::exit(9);
        }
        storage.commit(epoch)?;
        has_committed.send_replace(true);
    }
    drop(has_committed);
    actors.join_all().await.into_iter().collect()
}

fn summer_of(customer: u64) -> usize {
    customer as usize % ACTORS
}

async fn read(
    partition: usize,
    first: u64,
    output: Sender<Order>,
    mut has_committed: watch::Receiver<bool>,
) -> Result<()> {
    let mut changes = (0..).zip(source::changes(partition)).peekable();
    for epoch in first..=EPOCHS {
        while let Some((offset, (its, change))) = changes.next_if(|(_, (its, _))| *its <= epoch) {
            if its == epoch {
                output.send(Message::Change(offset, change)).await?;
            }
        }
        output.send(Message::Barrier(epoch)).await?;
        // No record may come before the first checkpoint, or a crash would have none to go back to.
        has_committed.wait_for(|it| *it).await?;
    }
    Ok(())
}

async fn divide(
    mut divider: Divider,
    partition: usize,
    catalog: Catalog,
    mut input: Receiver<Order>,
    outputs: [Sender<Price>; ACTORS],
    snapshots: mpsc::UnboundedSender<(Mark, Snapshot)>,
) -> Result<()> {
    let source = format!("orders-{partition}");
    while let Some(message) = input.recv().await {
        match message {
            Message::Change(offset, change) => {
                let change = divider.apply(change, Origin::sequence(&source, offset)).await?;
                for (index, output) in outputs.iter().enumerate() {
                    let own =
                        |price: Option<Price>| price.filter(|it| summer_of(it.customer) == index);
                    let part = Change { before: own(change.before), after: own(change.after) };
                    output.send(Message::Change(offset, part)).await?;
                }
            }
            Message::Barrier(epoch) => {
                let (checkpoint, fates) = (divider.operator.checkpoint(), divider.fates.clone());
                divider.operator.switch(catalog.at(epoch + 1));
                let rows = divider.rows.as_mut().map(std::mem::take).unwrap_or_default();
                let snapshot = Snapshot { checkpoint: checkpoint.to_bytes(), fates, rows };
                snapshots.send((checkpoint.mark(), snapshot))?;
                for output in &outputs {
                    output.send(Message::Barrier(epoch)).await?;
                }
            }
        }
    }
    Ok(())
}
