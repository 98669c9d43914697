//! The metrics of a running job, as Prometheus reads them.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use remand_tests::support::{LiveLoad, assert_has, loader, probe, wait_for_rows};
use remand_tests::{Finished, Postgres, Project, Signal, free_port, repository, wait_until};
use serde_json::{Value, json};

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

/// The value of each series.
type Scrape = BTreeMap<String, f64>;

/// A load of a pipe that serves its metrics.
struct Watched {
    load: LiveLoad,
    port: u16,
    project: Project,
}

impl Watched {
    fn start(project: Project) -> Watched {
        let port = free_port();
        let load = LiveLoad::start(&project, &format!("--metrics-listen 127.0.0.1:{port}"));
        Watched { load, port, project }
    }

    fn scrape(&self) -> Scrape {
        let text = get(self.port, "/metrics");
        let samples = text.lines().filter(|line| line.starts_with("remand_"));
        let samples = samples.filter_map(|line| line.rsplit_once(' '));
        samples.map(|(series, value)| (series.to_owned(), value.parse().unwrap())).collect()
    }

    fn scrape_when_positive(&self, series: &str) -> Scrape {
        wait_until(series, || self.scrape().get(series).is_some_and(|value| *value > 0.0));
        self.scrape()
    }

    /// Sends a record that escalates, and returns once the job waits to be scraped.
    fn escalate(&mut self, record: &str) {
        self.load.send(record);
        wait_until("it waits", || self.project.read("load.err").contains("to be scraped"));
    }
}

#[test]
fn a_job_that_escalates_waits_for_a_scrape_a_signal_or_its_time_with_its_store_closed() {
    let [mut unwatched, mut scraped, mut stopped] = [(); 3].map(|()| {
        let mut job = Watched::start(loader("policy = 'builtin:escalate'", ""));
        job.escalate("1,a,n/a\n");
        job
    });
    assert_eq!(get(scraped.port, "/health"), "OK");
    assert_eq!(scraped.project.json("status")["writers"][0]["pid"], Value::Null);
    assert_eq!(scraped.scrape()[r#"remand_outcomes_total{table="t",outcome="escalated"}"#], 1.0);
    stopped.load.0.signal(Signal::TERM);
    assert_eq!([&mut scraped, &mut stopped].map(|job| job.load.0.wait().code()), [Some(3); 2]);
    // It began to wait first, so the others did not end for their time.
    assert!(!unwatched.load.0.has_ended());
    assert_eq!(unwatched.load.0.wait().code(), Some(3));

    let sound = Watched::start(loader("", ""));
    sound.load.finish();
    assert!(!sound.project.read("load.err").contains("scraped"));
}

/// A case for `promtool test rules`: half an hour like `before`, and then as `course` says from the
/// two values of a series. `firing` are the alerts at `minute`.
fn case(
    (before, after): &(Scrape, Scrape),
    course: fn(&str, f64, f64) -> String,
    minute: u32,
    firing: &[&str],
) -> Value {
    let series = after.iter().map(|(series, to)| {
        let from = before.get(series);
        let past = from.map_or("_x31".to_owned(), |from| format!("{from}x30"));
        let values = format!("{past} {}", course(series, from.copied().unwrap_or(0.0), *to));
        json!({ "series": series, "values": values })
    });
    let alert = |name| json!({ "labels": format!("{{alertname=\"{name}\"}}"), "value": 1 });
    json!({
        "interval": "1m",
        "input_series": series.collect::<Vec<_>>(),
        "promql_expr_test": [{
            "expr": r#"group by (alertname) (ALERTS{alertstate="firing"})"#,
            "eval_time": format!("{minute}m"),
            "exp_samples": firing.iter().map(alert).collect::<Vec<_>>(),
        }],
    })
}

#[test]
fn each_alert_of_the_manual_fires_on_what_a_real_job_shows_and_not_before() {
    let table = probe("on_policy_fault = 'record'\nbudget.max_errors = 2\nretry.max_attempts = 2");
    let mut project = loader(&table, "[store.forward]\nurl_env = 'PG'");
    let broken_server = TcpListener::bind("127.0.0.1:0").unwrap();
    project.set_env("PG", format!("postgres://nobody@{}", broken_server.local_addr().unwrap()));
    std::thread::spawn(move || broken_server.incoming().for_each(drop));
    let mut job = Watched::start(project);
    let before = job.scrape();
    job.load.send("1,!panic,x\n2,!retry,x\n");
    job.scrape_when_positive("remand_forward_lag_rows");
    job.escalate("3,!escalate,x\n");
    let failing = (before, job.scrape());

    let mut job = Watched::start(loader("", "[store]\nmax_size = '64KiB'\nwhen_full = 'evict'"));
    let before = job.scrape();
    job.load.send(&"1,a,n/a\n".repeat(2000));
    let evicting = (before, job.scrape_when_positive("remand_store_evicted_total"));
    let quiet = (evicting.0.clone(), evicting.0.clone());
    let mut full = Watched::start(loader("", "[store]\nmax_size = '64KiB'"));
    full.load.send(&format!("1,{},n/a\n", "a".repeat(55_000)));
    let filling = (Scrape::new(), full.scrape_when_positive("remand_store_bytes"));

    let is_scraped_once = |_: &str, _, to| format!("{to} stale");
    let goes_on = |series: &str, from: f64, to: f64| match series.contains("_total") {
        true => format!("{to}+{}x30", to - from),
        false => format!("{to}x30"),
    };
    let at_once = ["RemandEscalated", "RemandPolicyFaults", "RemandBudgetNearlySpent"];
    let in_time = [&at_once[..], &["RemandRetrying", "RemandForwardingBehind"]].concat();
    let cases = [
        case(&quiet, goes_on, 5, &[]),
        case(&quiet, goes_on, 30, &["RemandIdle"]),
        case(&failing, is_scraped_once, 31, &at_once),
        case(&failing, is_scraped_once, 34, &at_once[..2]),
        case(&failing, goes_on, 50, &in_time),
        case(&(evicting.0, only(evicting.1, "evicted")), goes_on, 31, &["RemandEvicting"]),
        case(&filling, goes_on, 31, &["RemandStoreNearlyFull"]),
    ];

    let manual = std::fs::read_to_string(repository().join("docs/metrics.md")).unwrap();
    let rules = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let tests = json!({ "rule_files": ["rules.yml"], "tests": cases }).to_string();
    for alert in rules.lines().filter_map(|line| line.split_once("- alert: ")) {
        assert_has(&tests, alert.1);
    }
    job.project.write("rules.yml", rules.replace("2^30", "2^16"));
    job.project.write("tests.yml", tests);
    Finished::of(job.project.program("promtool").args(["test", "rules", "tests.yml"])).exits(0);
}

/// Leaves out the other series, such as the size of a store that evicts, which jumps about.
fn only(mut scrape: Scrape, name: &str) -> Scrape {
    scrape.retain(|series, _| series.contains(name));
    scrape
}
