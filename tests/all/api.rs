//! The HTTP API of `remand ui`, and its guard. The page itself is tested in `tests/browser`.

use remand_tests::{Project, Signal, Ui, repository, wait_until};
use serde_json::{Value, json};

use crate::support::{HEADER, assert_has, files_below, loader, numbers, orders, texts};

fn loaded() -> Project {
    let project = loader("", "");
    project.write("in.csv", orders(4, |id| id > 1));
    project.json("load t in.csv");
    project
}

fn set_amount() -> Value {
    json!({ "kind": "replay", "fixes": [{ "column": "amount", "op": "set", "value": "2" }] })
}

#[test]
fn every_route_that_is_described_exists_and_needs_the_token() {
    let project = loaded();
    let ui = Ui::start(&project, "");
    let (wrong, longer) = (format!("Bearer {}", &ui.token[1..]), format!("Bearer {}0", ui.token));
    for (path, methods) in ui.get("openapi.json")["paths"].as_object().unwrap() {
        let (route, is_post) = (path[1..].replace(['{', '}'], ""), methods.get("post").is_some());
        let (_, answer) = ui.call(&route, is_post.then(|| json!({})));
        assert!(!answer["error"].to_string().contains("no such route"), "{path}");
        for given in ["", "Bearer ", &wrong, &longer, &ui.token] {
            let path = format!("/api/v1/{route}?token={}", ui.token);
            let answer = ui.send(
                if is_post { "POST" } else { "GET" },
                &path,
                &[("authorization", given)],
                "",
            );
            assert_eq!(answer.status, 401, "{path}");
        }
    }
    assert_eq!(ui.send("GET", "/remand.toml", &[], "").status, 401);
}

#[test]
fn each_file_of_the_page_is_served_under_a_strict_policy() {
    let project = loader("", "");
    let ui = Ui::start(&project, "");
    for (path, contents) in files_below(&repository().join("host/web/page")) {
        let name = path.file_name().unwrap().to_str().unwrap().replace("index.html", "");
        let answer = ui.send("GET", &format!("/{name}"), &[], "");
        assert!(answer.text.as_bytes() == contents, "{name} is not among the assets");
        assert_has(
            answer.headers["content-security-policy"].to_str().unwrap(),
            "default-src 'none'",
        );
    }
    assert_eq!(ui.get("causes")["causes"], json!([]));
    assert!(!project.path("errors").exists());
}

#[test]
fn other_hosts_and_origins_are_refused() {
    let mut project = loaded();
    project.set_env("REMAND_UI_TOKEN", "chosen");
    let ui = Ui::start(&project, "--allow-host errors.example");
    let status = |header| {
        ui.send("GET", "/api/v1/causes", &[("authorization", "Bearer chosen"), header], "").status
    };
    for host in ["other.example", "localhost.other.example", "other.example@localhost", "192.0.2.1"]
    {
        assert_eq!(
            [status(("host", host)), ui.send("GET", "/", &[("host", host)], "").status],
            [403; 2],
            "{host}"
        );
    }
    for origin in ["http://other.example", "null", "http://127.0.0.1:1"] {
        assert_eq!(status(("origin", origin)), 403, "{origin}");
    }
    let known = [
        ("host", "localhost:9"),
        ("host", "errors.example"),
        ("origin", &ui.origin),
        ("origin", "https://errors.example"),
    ];
    assert_eq!(known.map(status), [200; 4]);
    project.set_env("REMAND_UI_TOKEN", "");
    project.run("ui").exits(2).says("not empty");
}

#[test]
fn a_wrong_request_is_told_why_and_limits_hold() {
    let project = loaded();
    let ui = Ui::start(&project, "");
    let refusals = [
        ("rows?limit=1001", None, 400, "1 to 1,000"),
        ("rows?tabel=t", None, 400, "unknown field `tabel`"),
        ("rows?since=soon", None, 400, "since: expected how long ago"),
        ("rows/ffff", None, 404, "no row's id"),
        ("causes/0123456789abcdef", None, 404, "no row has the cause"),
        (
            "plans",
            Some(json!({ "selection": { "caus": "1" }, "action": set_amount() })),
            400,
            "unknown field",
        ),
        (
            "plans",
            Some(json!({ "selection": {}, "action": { "kind": "purge" } })),
            400,
            "only `remand errors purge`",
        ),
        (
            "plans",
            Some(json!({ "selection": {}, "action": { "kind": "dismiss", "reason": " " } })),
            400,
            "say why",
        ),
        ("plans", Some(json!("x".repeat(4 << 20))), 413, "4 MiB"),
    ];
    for (route, body, status, why) in refusals {
        let (given, answer) = ui.call(route, body);
        assert_eq!(given, status, "{answer}");
        assert_has(&answer["error"], why);
    }
    let first = ui.get("rows?limit=2");
    let rest = ui.get(&format!("rows?limit=2&last={}", first["next"].as_str().unwrap()));
    assert_eq!((&rest["rows"][0]["where"], &rest["next"]), (&json!("in.csv:3"), &Value::Null));

    let failed = ui.preview(json!({}), json!({ "kind": "replay", "record": "1,a,1" }));
    assert_has(&failed["error"], "one row only");
    assert_eq!(
        ui.call(&format!("plans/{}/confirm", failed["id"].as_str().unwrap()), Some(json!({}))).0,
        409
    );
}

#[test]
fn read_only_changes_nothing() {
    let project = loaded();
    let ui = Ui::start(&project, "--read-only");
    assert_eq!(ui.call("plans", Some(json!({ "selection": {}, "action": set_amount() }))).0, 403);
    assert_eq!(ui.get("overview")["causes"][0]["open"], 3);
}

#[test]
fn a_plan_runs_once_on_the_rows_of_its_preview_and_under_todays_config() {
    let project = loaded();
    let ui = Ui::start(&project, "");
    let plan = ui.preview(json!({ "table": "t" }), set_amount());
    assert_eq!([&plan["rows"], &plan["preview"]["changed"]], [3, 3]);
    project.write("later.csv", format!("{HEADER}5,e,1\n6,f,n/a\n"));
    project.json("load t later.csv");
    project.json(&format!("errors dismiss {} --reason no", texts(&project.errors(""), "id")[0]));
    std::thread::scope(|clicks| (0..4).for_each(|_| _ = clicks.spawn(|| ui.confirm(&plan))));
    let outcome = &ui.wait_for(&plan)["outcome"];
    ui.confirm(&plan);
    assert_eq!([&outcome["changed"], &outcome["skipped"]], [2, 1]);
    assert_eq!(numbers(&project.written(), "id"), [1, 5, 3, 4]);
    assert_eq!(texts(&project.lines("errors history"), "by")[0], "on call, on the page");
    assert_eq!(project.lines("errors history").len(), 2);

    project.reconfigure("[load.t]", "[load.t]\nnull = ['n/a']");
    assert_eq!(ui.preview(json!({}), json!({ "kind": "replay" }))["preview"]["changed"], 1);
}

#[test]
fn a_signal_ends_a_replay_at_a_checkpoint_and_a_second_server_finishes_it() {
    let project = loader("", "batch_size = 2");
    project.write("in.csv", orders(401, |id| id > 1));
    project.json("load t in.csv");
    let mut ui = Ui::start(&project, "");
    let plan = ui.preview(json!({}), set_amount());
    ui.confirm(&plan);
    wait_until("it has begun", || project.read("out.jsonl").lines().count() > 1);
    ui.running.signal(Signal::TERM);
    assert_eq!(ui.running.wait().code(), Some(0));

    let ui = Ui::start(&project, "");
    assert_eq!(ui.call(&format!("plans/{}", plan["id"].as_str().unwrap()), None).0, 404);
    let plan = ui.preview(json!({}), set_amount());
    ui.confirm(&plan);
    assert_eq!(ui.wait_for(&plan)["state"], "done");
    assert_eq!(numbers(&project.written(), "id"), Vec::from_iter(1..=401));
}
