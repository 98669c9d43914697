//! Prometheus metrics, and log events.

use crate::support::{assert_has, loader, orders, texts};

#[test]
fn labels_are_capped_and_are_never_free_text() {
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let it = crate::support::Embedded::new("policy = 'builtin:drop'");
    metrics::with_local_recorder(&recorder, || {
        let codes = ["no such \"row\"".to_owned()]
            .into_iter()
            .chain((0..500).map(|index| format!("code.{index}")));
        codes.for_each(|code| _ = it.handle(&crate::support::bad(&code)));
    });
    let text = recorder.handle().render();
    assert_eq!(text.matches("remand_failures_total{").count(), 50 * 4);
    assert_has(text, r#"code="other",outcome="dropped"} 452"#);
}

#[test]
fn counters_start_at_zero_as_soon_as_their_labels_are_known() {
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        let it = crate::support::Embedded::new("");
        let at_the_start = [
            r#"remand_records_total{table="t"} 0"#,
            r#"remand_repairs_total{table="t"} 0"#,
            r#"remand_outcomes_total{table="t",outcome="escalated"} 0"#,
            r#"remand_policy_faults_total{table="t",kind="fuel"} 0"#,
            "remand_store_evicted_total 0",
        ];
        at_the_start.iter().for_each(|line| assert_has(recorder.handle().render(), line));
        it.row_of(&crate::support::bad("x"));
    });
    let text = recorder.handle().render();
    assert_has(&text, r#"remand_outcomes_total{table="t",outcome="recorded"} 1"#);
    assert_has(&text, r#"remand_failures_total{table="t",code="x",outcome="escalated"} 0"#);
}

#[test]
fn events_name_the_row_and_a_storm_does_not_flood_the_log() {
    let project = loader("", "");
    project.write("in.csv", orders(5000, |id| id > 1));
    let log = project.run("load t in.csv -v").exits(0).err;
    assert_has(&log, &format!("row={}", texts(&project.errors("--limit 1"), "id")[0]));
    assert!(log.lines().count() < 500 && !log.contains("n/a"));
}
