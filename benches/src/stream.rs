//! `remand consume` into JSON Lines, beside a consumer that only fetches and acknowledges.

use std::cell::Cell;
use std::time::Duration;

use async_nats::jetstream::consumer::pull;
use futures_util::TryStreamExt;
use remand_tests::{Nats, Project, wait_until};

use crate::report::{Figure, medians, timed};
use crate::{Result, work};

const MESSAGES: u64 = 300_000;
const BAD_EVERY: u64 = 50;

pub(crate) fn run() -> Result<Vec<Figure>> {
    let (nats, mut rng) = (Nats::new(1), fastrand::Rng::with_seed(1));
    nats.publish(
        (0..MESSAGES).map(|id| {
            work::json(work::order(&mut rng, id, (id % BAD_EVERY == 0).then_some("n/a")))
        }),
    );
    let consumers = Cell::new(0);
    let new_consumer = || format!("c{}", consumers.replace(consumers.get() + 1));
    let [ours, bare] =
        medians(3, [&|| remand(&nats, &new_consumer()), &|| bare(&nats, &new_consumer())])?;
    Ok(vec![Figure::race(
        "`consume`, 300k messages, 2% bad",
        ours,
        "a bare JetStream consumer",
        bare,
    )])
}

fn remand(nats: &Nats, consumer: &str) -> Result<Duration> {
    let mut project = Project::new(&format!(
        "[load.t]\n{}\nsink = {{ type = 'jsonl', path = 'out.jsonl' }}\n\
         source = {{ type = 'jetstream', url_env = 'NATS', stream = 'ORDERS', consumer = '{consumer}' }}",
        work::COLUMNS
    ));
    project.set_env("NATS", nats.url());
    let (time, mut worker) = timed(|| {
        let worker = project.start("worker", "consume t --json");
        wait_for_the_last_acknowledgement(nats, consumer);
        Ok(worker)
    })?;
    worker.signal(remand_tests::Signal::TERM);
    assert!(worker.wait().success());
    let bad = MESSAGES / BAD_EVERY;
    assert_eq!(
        [project.written().len() as u64, project.errors("").len() as u64],
        [MESSAGES - bad, bad]
    );
    Ok(time)
}

fn bare(nats: &Nats, name: &str) -> Result<Duration> {
    let runtime = tokio::runtime::Runtime::new()?;
    let consume = async {
        let options = async_nats::ConnectOptions::with_user_and_password(
            "remand".into(),
            Nats::PASSWORD.into(),
        );
        let client = options.connect(nats.url()).await?;
        let stream = async_nats::jetstream::new(client.clone()).get_stream("ORDERS").await?;
        let config = pull::Config {
            durable_name: Some(name.into()),
            max_ack_pending: 1_000_000,
            ..pull::Config::default()
        };
        let mut messages = stream
            .create_consumer(config)
            .await?
            .stream()
            .max_messages_per_batch(2000)
            .messages()
            .await?;
        for _ in 0..MESSAGES {
            messages
                .try_next()
                .await?
                .ok_or("the stream ended")?
                .ack()
                .await
                .map_err(|error| error.to_string())?;
        }
        client.flush().await?;
        Result::Ok(client)
    };
    let (time, _client) = timed(|| {
        runtime.block_on(consume).inspect(|_| wait_for_the_last_acknowledgement(nats, name))
    })?;
    Ok(time)
}

fn wait_for_the_last_acknowledgement(nats: &Nats, consumer: &str) {
    wait_until("every message is acknowledged", || {
        // Asking takes the broker's time too.
        std::thread::sleep(Duration::from_millis(40));
        nats.outstanding(consumer) == Some(0)
    });
}
