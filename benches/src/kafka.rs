//! `remand consume` on Kafka: into PostgreSQL beside Connect and Spring, and into JSON Lines beside a
//! consumer that only reads.

use std::cell::Cell;
use std::process::Stdio;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use rdkafka::consumer::{BaseConsumer, Consumer};
use remand_tests::kafka::{Kafka, Message};
use remand_tests::{Postgres, Project, Running, free_port, peak_memory, wait_until};
use serde_json::json;

use crate::report::{Figure, medians};
use crate::{Result, work};

const PARTITIONS: i32 = 6;
/// The heap of Connect's own start script.
const JVM: [&str; 2] = ["-Xms256M", "-Xmx2G"];
const POSTGRES: &str = "{ type = 'postgres', url_env = 'PG', table = 'orders' }";

struct Bench {
    kafka: Kafka,
    server: Postgres,
    groups: Cell<u32>,
}

pub(crate) fn run() -> Result<Vec<Figure>> {
    let bench = Bench { kafka: Kafka::alone(), server: Postgres::new(), groups: Cell::new(0) };
    let mut figures = vec![bench.beside_bare_consumer()?];
    figures.extend(bench.beside_connect()?);
    figures.push(bench.beside_spring()?);
    Ok(figures)
}

/// With Connect's schema around it, which its JDBC sink needs.
fn wrapped([id, customer, city, amount, day, note]: [String; 6]) -> String {
    let (field, decimal) = (
        |name, kind| json!({ "field": name, "type": kind }),
        "org.apache.kafka.connect.data.Decimal",
    );
    let fields = json!([
        field("id", "int64"), field("customer", "string"), field("city", "string"),
        { "field": "amount", "type": "bytes", "name": decimal, "parameters": { "scale": "2" } },
        { "field": "day", "type": "int32", "name": "org.apache.kafka.connect.data.Date" },
        field("note", "string"),
    ]);
    let number = |text: &str| text.replace('.', "").parse::<i32>().unwrap_or(0);
    let (amount, day) =
        (BASE64_STANDARD.encode(number(&amount).to_be_bytes()), 20_000 + number(&day[8..]));
    let payload = json!({ "id": number(&id), "customer": customer, "city": city, "amount": amount, "day": day, "note": note });
    json!({ "schema": { "type": "struct", "fields": fields }, "payload": payload }).to_string()
}

impl Bench {
    /// One in each `bad.0` messages has the amount `bad.1`.
    fn fill(
        &self,
        topic: &str,
        messages: u64,
        bad: Option<(u64, &str)>,
        encode: fn([String; 6]) -> String,
    ) {
        self.kafka.create(topic, PARTITIONS, &[]);
        self.kafka.create(&format!("{topic}-dlt"), PARTITIONS, &[]);
        let mut rng = fastrand::Rng::with_seed(1);
        let amount = |id| bad.filter(|(every, _)| id % every == 0).map(|(_, amount)| amount);
        self.kafka.publish(
            topic,
            (0..messages).map(|id| Message::new(id, encode(work::order(&mut rng, id, amount(id))))),
        );
    }

    fn new_group(&self) -> String {
        format!("g{}", self.groups.replace(self.groups.get() + 1))
    }

    fn remand(&self, topic: &str, group: &str, sink: &str) -> Project {
        let source = format!(
            "{{ type = 'kafka', url_env = 'KAFKA', topic = '{topic}', group = '{group}' }}"
        );
        let mut project =
            Project::new(&format!("[load.t]\n{}\nsink = {sink}\nsource = {source}", work::COLUMNS));
        project.set_env("KAFKA", self.kafka.brokers());
        project.set_env("PG", self.server.url());
        project
    }

    fn jdbc_url(&self) -> String {
        format!(
            "jdbc:postgresql://127.0.0.1:{}/postgres?user=postgres&password={}",
            self.server.port,
            Postgres::PASSWORD
        )
    }

    fn java(&self, class: &str, arguments: &[&str]) -> Running {
        Running::start(
            self.kafka
                .java(&JVM, class)
                .args(arguments)
                .stdout(Stdio::null())
                .stderr(Stdio::null()),
        )
    }

    /// The time from the first row to the last, which leaves out the start of a JVM, and the peak memory.
    fn time_rows(&self, rows: u64, start: impl FnOnce() -> Running) -> Result<(Duration, u64)> {
        let columns =
            format!("{}, arrived timestamptz DEFAULT clock_timestamp()", work::SQL_COLUMNS);
        self.server.sql(&format!("DROP TABLE IF EXISTS orders; CREATE TABLE orders ({columns})"));
        self.server.sql("CHECKPOINT");
        let mut running = start();
        wait_until("the rows are there", || {
            std::thread::sleep(Duration::from_secs(2));
            assert!(!running.has_ended());
            self.server.sql("SELECT count(*) FROM orders") == rows.to_string()
        });
        let seconds =
            self.server.sql("SELECT extract(epoch FROM max(arrived) - min(arrived)) FROM orders");
        Ok((Duration::from_secs_f64(seconds.parse()?), peak_memory(running.0.id())))
    }

    fn time_remand(&self, topic: &str, rows: u64) -> Result<(Duration, u64)> {
        let project = self.remand(topic, &self.new_group(), POSTGRES);
        self.time_rows(rows, || project.start("worker", "consume t"))
    }

    fn beside_connect(&self) -> Result<[Figure; 3]> {
        const ROWS: u64 = 500_000;
        self.fill("clean", ROWS, None, wrapped);
        let (brokers, port, plugins) =
            (self.kafka.brokers(), free_port(), std::env::var("REMAND_KAFKA")?);
        self.kafka.dir.write("worker.properties", format!(
            "bootstrap.servers={brokers}\nlisteners=http://127.0.0.1:{port}\noffset.storage.file.filename=offsets\n\
             plugin.path={plugins}/plugins\nplugin.discovery=service_load\n\
             key.converter=org.apache.kafka.connect.storage.StringConverter\n\
             value.converter=org.apache.kafka.connect.json.JsonConverter"
        ));
        self.kafka.dir.write("sink.properties", format!(
            "name=sink\nconnector.class=io.debezium.connector.jdbc.JdbcSinkConnector\ntopics=clean\n\
             connection.url={}\nconnection.username=postgres\nconnection.password={}\ncollection.name.format=orders\n\
             dialect.postgres.unnest.insert.enabled=true\nerrors.tolerance=all\nerrors.deadletterqueue.topic.name=clean-dlt",
            self.jdbc_url(),
            Postgres::PASSWORD
        ));
        let connect = || {
            self.java(
                "org.apache.kafka.connect.cli.ConnectStandalone",
                &["worker.properties", "sink.properties"],
            )
        };
        let ((ours, our_memory), (theirs, their_memory)) =
            (self.time_remand("clean", ROWS)?, self.time_rows(ROWS, connect)?);
        Ok([
            Figure::race(
                "500k Kafka messages to PostgreSQL",
                ours,
                "Connect with Debezium's sink",
                theirs,
            ),
            Figure::megabytes("Memory meanwhile", our_memory),
            Figure::megabytes("Connect's memory meanwhile", their_memory),
        ])
    }

    fn beside_spring(&self) -> Result<Figure> {
        const ROWS: u64 = 100_000;
        self.fill("dirty", ROWS, Some((100, "-1.00")), work::json);
        let spring = || {
            self.java(
                "SpringSink",
                &[&self.kafka.brokers(), "dirty", &self.new_group(), &self.jdbc_url()],
            )
        };
        let good = ROWS - ROWS / 100;
        let ((ours, _), (theirs, _)) =
            (self.time_remand("dirty", good)?, self.time_rows(good, spring)?);
        assert!(self.kafka.read("dirty-dlt").len() as u64 >= ROWS / 100 - 1);
        Ok(Figure::race(
            "100k Kafka messages to PostgreSQL, 1% breaking a CHECK",
            ours,
            "Spring Kafka",
            theirs,
        ))
    }

    fn beside_bare_consumer(&self) -> Result<Figure> {
        const MESSAGES: u64 = 1_000_000;
        self.fill("lines", MESSAGES, Some((50, "n/a")), work::json);
        let remand = || {
            let project =
                self.remand("lines", &self.new_group(), "{ type = 'jsonl', path = 'out.jsonl' }");
            let started = std::time::SystemTime::now();
            let counts = project.json("consume t --until-idle 500ms");
            assert_eq!([&counts["read"], &counts["recorded"]], [MESSAGES, MESSAGES / 50]);
            Ok(project.path("out.jsonl").metadata()?.modified()?.duration_since(started)?)
        };
        let bare = || {
            let (started, mut config) = (Instant::now(), self.kafka.config());
            // By default it stalls for a second whenever its queue is full.
            config
                .set("group.id", self.new_group())
                .set("auto.offset.reset", "earliest")
                .set("fetch.queue.backoff.ms", "5");
            let client: BaseConsumer = config.create()?;
            client.subscribe(&["lines"])?;
            client.iter().take(MESSAGES as usize).try_for_each(|message| message.map(drop))?;
            Ok(started.elapsed())
        };
        let [ours, theirs] = medians(3, [&remand, &bare])?;
        Ok(Figure::race(
            "1M Kafka messages to JSON Lines, 2% bad",
            ours,
            "a bare rdkafka consumer",
            theirs,
        ))
    }
}
