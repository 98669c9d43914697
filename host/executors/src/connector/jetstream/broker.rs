//! A worker's side of the conversation with NATS: it starts the tasks, and ends them.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::connection::Connection;
use super::consumer::Consumer;
use super::fetcher::{Fetched, Fetcher};
use super::hand::Hand;
use super::settings::JetStreamSettings;
use crate::delivery::Provenance;
use crate::error::{Error, Result};
use crate::section::Section;

const BATCH_SIZE: usize = 2000;

pub(super) struct Broker {
    connection: Connection,
    consumer: Arc<Consumer>,
    hand: Hand,
    batches: mpsc::Receiver<Fetched>,
    fetcher: JoinHandle<Result<()>>,
    settler: JoinHandle<Result<()>>,
}

impl Broker {
    pub(super) async fn connect(
        section: &Section,
        settings: &JetStreamSettings,
        from: Arc<Provenance>,
    ) -> Result<Broker> {
        let connection = Connection::open(section, settings).await?;
        let (consumer, stream, info) =
            Consumer::join(connection.clone(), section, settings).await?;
        let (consumer, hand) = (Arc::new(consumer), Hand::default());
        let batch_size = section.batch_size.unwrap_or(BATCH_SIZE);
        let fetcher =
            Fetcher::new(Arc::clone(&consumer), (stream, info), hand.clone(), from, batch_size)
                .await?;
        let (sender, batches) = mpsc::channel(1);
        tokio::spawn(hand.clone().keep_alive(connection.clone()));
        Ok(Broker {
            fetcher: tokio::spawn(fetcher.run(sender)),
            settler: tokio::spawn(hand.clone().settle(Arc::clone(&consumer))),
            consumer,
            connection,
            hand,
            batches,
        })
    }

    /// The next batch, or `None` if the worker cannot go on. Then [`leave`](Self::leave) says why.
    /// A wait that is under way does not see acknowledging fail, so call it afresh now and then.
    pub(super) async fn next(&mut self) -> Option<Fetched> {
        if self.settler.is_finished() { None } else { self.batches.recv().await }
    }

    /// Whether every message has been acknowledged, by whichever worker.
    pub(super) async fn is_drained(&self) -> bool {
        self.consumer.inspect().await.is_ok_and(|info| info.num_pending + info.num_ack_pending == 0)
    }

    /// Has the next `count` messages acknowledged, and does not wait for that.
    pub(super) fn acknowledge(&self, count: usize) {
        self.hand.commit(count);
    }

    /// Finishes acknowledging and gives back the rest, unless the broker is silent.
    pub(super) async fn leave(mut self) -> Result<()> {
        self.batches.close();
        let (mut fetched, mut settled) = (Ok(()), Ok(()));
        let stop_fetching = async {
            fetched = outcome(self.fetcher).await;
            self.hand.leave();
        };
        let stop_settling = async { settled = outcome(self.settler).await };
        tokio::select! {
            _ = futures_util::future::join(stop_fetching, stop_settling) => {}
            () = self.connection.silence() => {
                tracing::warn!("NATS does not answer; messages in this worker's hands will come again");
            }
        }
        fetched.and(settled)
    }
}

async fn outcome(task: JoinHandle<Result<()>>) -> Result<()> {
    task.await.unwrap_or_else(|cause| {
        Err(Error::environment(
            "the worker has broken down; start it again, and please report it",
            cause,
        ))
    })
}
