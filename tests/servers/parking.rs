//! Orders that come before their customers, on PostgreSQL.

use fastrand::Rng;
use remand_tests::support::{
    HEADER, assert_has, assert_once_and_in_order, loader_into, run_and_kill, sized,
};
use remand_tests::{Nats, Postgres, Project, wait_until};

use crate::stream::{SOURCE, stop, wait_until_acknowledged};

/// An order's `name` is its key, and its `amount` must be among `parents`. Only the first of them is.
fn warehouse() -> Postgres {
    let server = Postgres::new();
    server.sql(
        "CREATE TABLE parents (id numeric PRIMARY KEY); INSERT INTO parents VALUES (0);
         CREATE TABLE orders (id int, name text, amount numeric(10,2) REFERENCES parents, arrival serial)",
    );
    server
}

fn parker(server: &Postgres, load: &str) -> Project {
    let table = "policy = 'patient.wasm'
        retry = { park = true, max_attempts = 100000, max_elapsed = '1h' }";
    let project = loader_into(server, table, &format!("order_key = ['name']\n{load}"));
    project.write("patient.wasm", wat::parse_str(include_str!("../modules/patient.wat")).unwrap());
    project
}

fn count(server: &Postgres) -> u64 {
    server.sql("SELECT count(*) FROM orders").parse().unwrap()
}

#[test]
fn after_any_kills_each_key_has_its_records_once_and_in_order() {
    const ORDERS: u64 = 2000;
    const PARENTS: u64 = 25;
    let (server, mut rng, mut kills) = (warehouse(), Rng::with_seed(1), 0);
    while kills < sized(20, 1000) {
        server.sql("TRUNCATE orders; DELETE FROM parents WHERE id > 0; DROP TABLE IF EXISTS remand_checkpoints");
        let project = parker(&server, "batch_size = 30");
        let mut order = |id| {
            let parent = if rng.u8(..30) == 0 { rng.u64(1..=PARENTS) } else { 0 };
            format!("{id},key{},{parent}\n", rng.u8(..100))
        };
        project
            .write("in.csv", HEADER.to_owned() + &(0..ORDERS).map(&mut order).collect::<String>());
        // On a slow machine, a run would otherwise always be killed before it has begun.
        let checking = std::time::Instant::now();
        project.run("check").exits(0);
        let start_up = checking.elapsed();
        // A parent comes with each kill. A run that has nothing left to do is killed as it waits.
        for parent in 1.. {
            server.sql(&format!("INSERT INTO parents VALUES ({parent})"));
            let started = std::time::Instant::now();
            let progress = || count(&server) + started.elapsed().saturating_sub(start_up).as_secs();
            if run_and_kill(&project, "load t in.csv --wait", &mut rng, &progress) {
                break;
            }
            kills += 1;
        }
        assert_once_and_in_order(&server, ORDERS);
        assert_eq!(
            [project.errors("--status open"), project.errors("--status waiting")],
            [[], []] as [[serde_json::Value; 0]; 2]
        );
    }
}

#[test]
fn an_outage_parks_nothing_and_due_rows_ride_it_out() {
    let mut server = warehouse();
    let project = parker(&server, "");
    project.write("in.csv", format!("{HEADER}1,ann,7\n2,bob,0\n3,ann,0\n"));
    let mut load = project.start("load", "load t in.csv --wait");
    wait_until("the other key is written", || count(&server) == 1);
    server.crash();
    wait_until("the load notices", || project.read("load.err").contains("the sink failed"));
    assert_eq!(project.errors("").len(), 2);
    server.start();
    server.sql("INSERT INTO parents VALUES (7)");
    assert_eq!(load.wait().code(), Some(0), "{}", project.read("load.err"));
    assert_once_and_in_order(&server, 3);
}

#[test]
fn a_worker_acknowledges_what_waits_and_the_fleet_follows_it() {
    let (server, nats) = (warehouse(), Nats::new(1));
    let mut project = parker(&server, SOURCE);
    project.set_env("NATS", nats.url());
    let forward = "[store]\nforward = { type = 'postgres', url_env = 'PG', table = 'fleet' }";
    project.reconfigure("[tables.t]", &format!("{forward}\n[tables.t]"));
    let order = |id: u64| {
        format!(r#"{{"id":{id},"name":"key{}","amount":{}}}"#, id % 10, u8::from(id == 3))
    };
    let in_fleet = |status| {
        wait_until("the fleet's table is there", || {
            server.sql("SELECT to_regclass('fleet')") == "fleet"
        });
        server.sql(&format!("SELECT count(*) FROM fleet WHERE status = '{status}'"))
    };
    for ids in [0..50, 50..100] {
        let worker = project.start("worker", "consume t");
        nats.publish(ids.map(order));
        wait_until_acknowledged(&nats);
        stop(worker);
    }
    assert_eq!(count(&server), 90);

    let worker = project.start("worker", "consume t");
    wait_until("the fleet knows that they wait", || in_fleet("waiting") == "10");
    server.sql("INSERT INTO parents VALUES (1)");
    wait_until("the fleet knows that they are through", || in_fleet("resolved") == "10");
    assert_once_and_in_order(&server, 100);

    let mut elsewhere = parker(&server, SOURCE);
    elsewhere.set_env("NATS", nats.url());
    assert_eq!(elsewhere.start("second", "consume t").wait().code(), Some(2));
    assert_has(elsewhere.read("second.err"), "another is reading");
    stop(worker);
    project.run("consume t --worker b").exits(2).says("only a single worker");
}
