//! The metrics of a running job, as Prometheus reads them.

use std::io::{Read, Write};
use std::net::TcpStream;

use remand_tests::{Finished, Postgres, free_port, wait_until};

use remand_tests::support::{LiveLoad, assert_has, loader, probe, wait_for_rows};

fn get(port: u16, path: &str) -> String {
    let (mut stream, mut response) =
        (TcpStream::connect(("127.0.0.1", port)).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    let (head, body) = response.split_once("\r\n\r\n").unwrap();
    assert_has(head, " 200 ");
    body.to_owned()
}

#[test]
fn metrics_pass_promtool_and_hold_nothing_of_a_record() {
    let (server, port) = (Postgres::new(), free_port());
    let table = probe("on_policy_fault = 'record'\nbudget.max_errors = 10\nretry.max_attempts = 2");
    let mut project = loader(&table, "[store.forward]\nurl_env = 'PG'");
    project.set_env("PG", server.url());
    let mut load = LiveLoad::start(&project, &format!("--metrics-listen 127.0.0.1:{port}"));
    load.send("1,!drop,secret\n2,!panic,secret\n3,!retry,secret\n");
    wait_for_rows(&project, 2);
    wait_until("the rows are forwarded", || {
        project.json("status")["writers"][0]["unforwarded"] == 0
    });
    wait_until("the lag is reported", || {
        get(port, "/metrics").contains("remand_forward_lag_rows 0")
    });

    let text = get(port, "/metrics");
    let lines = [
        r#"remand_failures_total{table="t",code="cast.invalid",outcome="dropped"} 1"#,
        r#"remand_failures_total{table="t",code="cast.invalid",outcome="retried"} 1"#,
        r#"remand_failures_total{table="t",code="cast.invalid",outcome="recorded"} 2"#,
        r#"remand_policy_faults_total{table="t",kind="panic"} 1"#,
        r#"remand_decision_seconds_count{table="t"} 4"#,
        r#"remand_budget_used_ratio{table="t"} 0.3"#,
        r#"remand_records_total{table="t"} 4"#,
        "\nremand_store_bytes ",
    ];
    lines.iter().for_each(|line| assert_has(&text, line));
    assert!(!text.contains("secret"));
    assert_eq!(get(port, "/health"), "OK");
    project.write("metrics", text);
    let metrics = std::fs::File::open(project.path("metrics")).unwrap();
    Finished::of(project.program("promtool").args(["check", "metrics"]).stdin(metrics)).exits(0);
    load.finish();
}
