//! What a release has stored about a topic, and the config keys that it knew.

use remand_tests::kafka::{Kafka, Message};
use remand_tests::release::{Surface, left_by};
use remand_tests::support::{counts, rules, texts};
use remand_tests::{Postgres, Project};

use crate::support::{consumer, drain, into, order};

const TOPIC: &str = "released";

/// Order 2 is bad, 3 waits, 3 waits again behind it, and 4 is deleted.
fn broker() -> Kafka {
    let kafka = Kafka::alone();
    kafka.create(TOPIC, 1, &[]);
    let orders = [order(1, "1"), order(2, "n/a"), order(3, "later"), order(3, "3"), order(4, "4")];
    kafka.publish(TOPIC, orders.into_iter().chain([Message::tombstone(4)]));
    kafka
}

fn make_worker() -> Project {
    let (kafka, server) = (broker(), Postgres::new());
    server.sql("CREATE TABLE orders (id int PRIMARY KEY, name text, amount numeric)");
    let policy = rules("{ value = 'later', decide = 'retry', backoff = '1h', max_backoff = '1h' }");
    let retry = "retry = { park = true, max_delay = '1h', max_elapsed = '365 days' }";
    let worker = consumer(&kafka, TOPIC, &format!("{policy}\n{retry}"), "");
    let project = into(worker, &server, ", key = ['id']");
    drain(&project);
    project.write("database.sql", server.dump());
    project.write("cluster", kafka.cluster_id());
    project
}

#[test]
fn the_offsets_and_waiting_records_of_0_1_1_go_on_with_its_store_and_without() {
    let kafka = broker();
    kafka.publish(TOPIC, [order(5, "5")]);
    for has_store in [true, false] {
        let mut project = left_by("0.1.1", "kafka", make_worker);
        let dump = project.read("database.sql");
        project.write("database.sql", dump.replace(&project.read("cluster"), &kafka.cluster_id()));
        let server = Postgres::restored(&project.path("database.sql"));
        project.set_env("PG", server.url());
        project.set_env("KAFKA", kafka.brokers());
        assert_eq!(texts(&project.errors(""), "status"), ["open", "waiting", "waiting"]);
        if !has_store {
            std::fs::remove_dir_all(project.path("errors")).unwrap();
        }

        project.reconfigure("[load.t]", "[load.t]\nnull = ['later']");
        assert_eq!(counts(&drain(&project)), [1, 1, 0, 0]);
        project.json("errors retry --all");
        drain(&project);
        assert_eq!(server.sql("SELECT id, amount FROM orders ORDER BY id"), "1|1\n3|3\n5|5");
    }
}

#[test]
fn every_key_of_the_config_stays() {
    Surface::of_schema(&Project::empty().json("schema")).assert_keeps("config");
}
