//! Row-level security, and the settings of a role or a database.

use remand_tests::support::{loader_into, orders};
use remand_tests::{Finished, Postgres};

use super::{APPEND, COLUMNS, UPSERT, as_loader, assert_refused, load, load_all, names, project};
use crate::postgres::server_with;

const ROLE: &str = "CREATE ROLE loader LOGIN PASSWORD 'x'";

#[test]
fn row_level_security_costs_only_the_rows_that_it_refuses() {
    let server = server_with(ROLE);
    let secured = |grants: &str, policy: &str, keys| {
        let sql = format!(
            "CREATE TABLE orders ({COLUMNS}, UNIQUE (id)); INSERT INTO orders VALUES (9, 'theirs');
             GRANT {grants} ON orders TO loader; ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
             CREATE POLICY own ON orders {policy} (name <> 'theirs')"
        );
        as_loader(&server, project(&server, &sql, keys))
    };
    let append = secured("INSERT", "FOR INSERT WITH CHECK", APPEND);
    assert_eq!(load(&append, "1,a,1\n2,theirs,1\n3,c,1\n"), ["3 sink.check"]);
    assert_eq!(names(&server, "orders"), "a c theirs");

    let upsert = secured("ALL", "TO loader USING", UPSERT);
    let failures = load(&upsert, "1,a,1\n2,theirs,1\n9,mine,1\n1,b,1\n");
    assert_eq!(failures, ["3 sink.check", "4 sink.check"]);
    assert_eq!(names(&server, "orders"), "b theirs");

    assert_refused(&secured("ALL", "TO postgres USING", APPEND), "no policy lets this role INSERT");
    assert_refused(
        &secured("ALL", "FOR INSERT WITH CHECK", UPSERT),
        "no policy lets this role SELECT",
    );
}

#[test]
fn a_roles_settings_change_no_value() {
    let server = server_with(ROLE);
    for setting in [
        "DateStyle = 'German, DMY'",
        "search_path = ''",
        "standard_conforming_strings = off",
        "client_encoding = 'LATIN1'",
        "TimeZone = 'Asia/Tokyo'",
        "default_transaction_isolation = serializable",
    ] {
        server.sql(&format!("ALTER ROLE loader SET {setting}"));
    }
    let sql = r#"CREATE TABLE orders (id int UNIQUE, "it's \n" text, amount timestamptz);
                 GRANT ALL ON orders TO loader"#;
    for (keys, first) in [(APPEND, ""), (UPSERT, "1,old,\n")] {
        let project = as_loader(&server, project(&server, sql, keys));
        project.reconfigure("'orders'", "'public.orders'");
        project.reconfigure("name = 'name'", r#"name = "it's \\n", from = 'name'"#);
        project.reconfigure("decimal(10,2)", "timestamptz");
        load_all(&project, &format!("{first}1,é\\n注,2024-03-04T05:06:07Z\n"));
        let held = server.sql("SET TimeZone = UTC; TABLE orders");
        assert_eq!(held, "1|é\\n注|2024-03-04 05:06:07+00");
    }
}

#[test]
fn a_role_that_is_read_only_or_may_not_stage_rows_is_refused() {
    let server = server_with(ROLE);
    let sql =
        format!("CREATE TABLE orders ({COLUMNS}, UNIQUE (id)); GRANT ALL ON orders TO loader");
    server.sql("REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC");
    assert_refused(&as_loader(&server, project(&server, &sql, UPSERT)), "temporary tables");
    load_all(&as_loader(&server, project(&server, &sql, APPEND)), "1,a,1\n");

    server.sql("ALTER ROLE loader SET default_transaction_read_only = on");
    let project = as_loader(&server, project(&server, &sql, APPEND));
    assert_refused(&project, "default_transaction_read_only");
}

#[test]
fn a_character_that_the_databases_encoding_lacks_costs_its_row() {
    let server = Postgres::new();
    for (encoding, failures, held) in
        [("LATIN1", &["3 sink.invalid"][..], "é ü"), ("SQL_ASCII", &[], "é 注 ü")]
    {
        server.sql(&format!(
            "CREATE DATABASE \"{encoding}\" ENCODING '{encoding}' TEMPLATE template0"
        ));
        let sql = |sql: &str| {
            let mut psql = server.psql();
            psql.args(["-c", &format!("\\connect {encoding}"), "-c", sql]);
            Finished::of(&mut psql).exits(0).out.trim_end().to_owned()
        };
        sql(&format!("CREATE TABLE orders ({COLUMNS})"));
        let mut project = loader_into(&server, "", "");
        project.set_env("PG", format!("{}{encoding}", server.url().trim_end_matches("postgres")));
        assert_eq!(load(&project, "1,é,1\n2,注,1\n3,ü,1\n"), failures);
        assert_eq!(sql("SELECT string_agg(name, ' ' ORDER BY id) FROM orders"), held);
        if encoding == "LATIN1" {
            project.write("注.csv", orders(1, |_| false));
            project.run("load t 注.csv").exits(3).says("has no equivalent in encoding");
        }
    }
}
