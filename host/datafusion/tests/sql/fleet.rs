//! `remand-sql run` in a fleet, against a real PostgreSQL.

use remand_tests::{Finished, Postgres, Project};

use crate::store::{record, run, writer};

const RUN: [&str; 4] = ["run", "--input=sales=sales.csv", "--csv", "SELECT units::int FROM sales"];
const FORWARDED: &str = "SELECT writer, table_name, payload_json ->> 'units', status \
                         FROM remand_errors ORDER BY id";

fn project(server: &Postgres) -> Project {
    let mut project = Project::new("[store.forward]\nurl_env = 'PG'");
    project.set_env("PG", server.url());
    project.write("sales.csv", "units\n1\nn/a\n");
    // So that the `remand` beside `remand-sql` is built, and from today's sources.
    project.run("--version").exits(0);
    project
}

#[test]
fn a_run_forwards_its_own_rows_however_it_is_started_and_however_it_ends() {
    let server = Postgres::new();
    let project = project(&server);
    record(&writer(&project, "other"), "orders", "cast.invalid", b"{}");

    assert_eq!(run(&project, &RUN).exits(0).says("1 recorded").out, "sales.units\n1\n");
    assert_eq!(server.sql(FORWARDED), "sql-run|sales|n/a|open");

    project.write("sales.csv", "units\nnone\n");
    Finished::of(project.command("sql").args(RUN).args(["--job", "nightly"])).exits(3);
    assert_eq!(server.sql(FORWARDED), "sql-run|sales|n/a|open\nsql-nightly|sales|none|open");
}

#[test]
fn rows_wait_out_an_outage_and_the_next_run_carries_out_the_fleets_actions() {
    let mut server = Postgres::new();
    let project = project(&server);
    server.crash();
    run(&project, &RUN).exits(0).says("1 recorded").says("error rows stay in the store");

    server.start();
    project.write("sales.csv", "units\n1\n");
    run(&project, &RUN).exits(0);
    assert_eq!(server.sql(FORWARDED), "sql-run|sales|n/a|open");

    project.run("errors dismiss --fleet --code cast.invalid --reason known").exits(0);
    run(&project, &RUN).exits(0);
    assert_eq!(server.sql(FORWARDED), "sql-run|sales|n/a|dismissed");
}

#[test]
fn without_the_other_command_the_run_succeeds_and_says_that_its_rows_wait() {
    let project = Project::new("[store.forward]\nurl_env = 'PG'");
    project.write("sales.csv", "units\n1\nn/a\n");
    let (program, alone) = (env!("CARGO_BIN_EXE_remand-sql"), project.path("remand-sql"));
    if std::fs::hard_link(program, &alone).is_err() {
        Finished::of(project.program("cp").arg(program).arg(&alone)).exits(0);
    }
    let done = Finished::of(project.program(alone).env("PATH", project.path("")).args(RUN));
    done.exits(0).says("`remand` is neither beside remand-sql nor in the PATH");
    assert_eq!(project.json("status")["writers"][0]["unforwarded"], 1);
}
