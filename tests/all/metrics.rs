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
    assert_eq!(text.matches("remand_failures_total{").count(), 50);
    assert_has(text, r#"code="other",outcome="dropped"} 452"#);
}

#[test]
fn events_name_the_row_and_a_storm_does_not_flood_the_log() {
    let project = loader("", "");
    project.write("in.csv", orders(5000, |id| id > 1));
    let log = project.run("load t in.csv -v").exits(0).err;
    assert_has(&log, &format!("row={}", texts(&project.errors("--limit 1"), "id")[0]));
    assert!(log.lines().count() < 500 && !log.contains("n/a"));
}
