//! Policies compiled from their source, through each of the four decisions.

use std::time::Duration;

use remand::{
    Attempts, Class, Config, Context, DecisionKind, EscalationKind, Failure, Filter, Origin,
    Outcome, Policy, Severity, Status,
};
use sha2::{Digest, Sha256};

use crate::support::{Embedded, assert_has, bad, compiled, files_below, outage, probe, rules};

#[test]
fn each_decision_has_its_outcome_and_only_two_leave_rows() {
    let it = Embedded::new(&probe("settings.delay_ms = 1000"));
    assert_eq!(it.handle(&bad("!drop")), Outcome::Dropped);
    let Outcome::Retry(retry) = it.handle(&bad("!retry")) else { panic!() };
    assert!((Duration::from_millis(500)..=Duration::from_secs(1)).contains(&retry.after()));
    let Outcome::Recorded(recorded) = it.handle(&bad("!record")) else { panic!() };
    let Outcome::Escalated(cause) = it.handle(&bad("!escalate")) else { panic!() };
    assert_eq!((cause.kind(), cause.reason()), (EscalationKind::Decided, "told to"));

    let rows: Vec<_> = it.rows().iter().map(|row| (row.id, row.severity)).collect();
    assert_eq!(rows, [(recorded, Severity::Error), (cause.row(), Severity::Critical)]);
    let counts = it.table.status().counts;
    assert_eq!([counts.dropped, counts.retried, counts.recorded, counts.escalated], [1; 4]);
}

#[test]
fn the_policy_and_the_row_get_every_field() {
    let it = Embedded::new(&probe(""));
    it.table.count_records(9);
    let failure = Failure::new(Class::Data, "!echo", "why")
        .payload(b"\xff\0")
        .stage("sink")
        .job("j")
        .operator("o");
    let failure =
        failure.origin(Origin::line("f", 7)).column("a", "1").column("b", "").attribute("k", "v");
    let row = it.row_of(&failure);
    assert_eq!(
        row.reason,
        r#"("t", Some("j"), Some("o"), Some("f"), Some(7)) ("sink", Data, "!echo", "why", Some([255, 0]), 2) [("a", "1"), ("b", "")] [("k", "v")] (1, false, 0, 9)"#
    );
    let json = serde_json::to_value(&row).unwrap();
    let module = Sha256::digest(std::fs::read(compiled("probe")).unwrap());
    let expected = serde_json::json!({
        "table": "t", "job": "j", "operator": "o", "stage": "sink", "class": "data", "code": "!echo",
        "severity": "error", "message": "why", "source": "f", "line": 7, "attributes": { "k": "v" },
        "columns": [{ "name": "a", "value": "1" }, { "name": "b", "value": "" }],
        "payload": null, "payload_base64": "/wA=", "payload_len": 2, "truncated": false,
        "attempts": 1, "policy": compiled("probe"), "status": "open", "decision": "record",
        "policy_sha256": module.iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&json[key], value, "{key}");
    }
    assert_eq!(&json["id"].as_str().unwrap()[14..15], "7", "a UUIDv7");
}

#[test]
fn a_truncated_row_has_whole_characters_the_true_length_and_the_hash() {
    let row = Embedded::new(&probe("")).row_of(&bad("!truncate").payload("abcdé-and-more"));
    assert_eq!((row.payload.as_deref(), row.payload_len), (Some(&b"abcd"[..]), 15));
    assert_eq!((row.truncated, row.severity), (true, Severity::Warn));
    assert!(row.is_original("abcdé-and-more".as_bytes()) && !row.is_original(b"abcd"));
    assert_eq!(row.whole_payload(), None);
}

#[test]
fn the_host_overrules_a_policy_that_would_lose_a_fatal_failure_or_a_batch() {
    let it = Embedded::new(&probe(""));
    let kind = |failure| match it.handle(&failure) {
        Outcome::Escalated(cause) => cause.kind(),
        other => panic!("{other:?}"),
    };
    assert_eq!(kind(Failure::new(Class::Fatal, "!drop", "").payload("x")), EscalationKind::Fatal);
    assert_eq!(kind(outage("!drop")), EscalationKind::NoPayload);
    assert_eq!(kind(outage("!record")), EscalationKind::NoPayload);
}

#[test]
fn decide_has_no_effects() {
    let it = Embedded::new("");
    assert_eq!(it.table.decide(&bad("x"), &Attempts::new()).unwrap().kind(), DecisionKind::Record);
    assert_eq!((it.rows(), it.table.status().counts), (Vec::new(), Default::default()));
}

#[test]
fn a_message_holds_the_whole_chain_of_causes() {
    let cause = "x".parse::<u8>().unwrap_err();
    let error = base64::DecodeSliceError::DecodeError(base64::DecodeError::InvalidPadding);
    let it = Embedded::new("");
    let message =
        |error| it.row_of(&Failure::from_error(Class::Data, "x", error).payload("")).message;
    assert_eq!(message(&cause), "invalid digit found in string");
    assert!(message(&error).ends_with("Invalid padding: Invalid padding"));
}

#[test]
fn the_built_in_modules_decide_as_their_sources_do() {
    use DecisionKind::{Drop, Escalate, Record, Retry};
    let right = [
        ("standard", [Record, Retry, Escalate]),
        ("drop", [Drop, Retry, Escalate]),
        ("escalate", [Escalate; 3]),
    ];
    for (name, kinds) in right {
        for module in [format!("builtin:{name}"), compiled(name)] {
            let policy = Policy::candidate(&Config::default(), "t", &module, None).unwrap();
            let decide = |class| policy.trial(&Failure::new(class, "x", ""), &Context::new("t"));
            let decided = [Class::Data, Class::Transient, Class::Fatal].map(decide);
            assert_eq!(decided.map(|trial| trial.decision.unwrap().kind()), kinds, "{module}");
        }
    }
}

/// Fuel does not depend on the machine's load, so it can be pinned where time cannot.
#[test]
fn the_built_in_policies_use_the_fuel_that_they_did() {
    let one_rule =
        serde_json::json!({ "rules": [{ "code": "cast.*", "decide": "drop", "reason": "r" }] });
    let pinned = [
        ("standard", None, 71),
        ("drop", None, 147),
        ("escalate", None, 101),
        ("rules", one_rule.as_object().cloned(), 1403),
    ];
    let used = pinned.clone().map(|(name, settings, _)| {
        let policy =
            Policy::candidate(&Config::default(), "t", &format!("builtin:{name}"), settings)
                .unwrap();
        // The first decision also allocates the answer's buffer.
        [(); 2].map(|()| policy.trial(&bad("cast.invalid"), &Context::new("t")).fuel)[1]
    });
    for ((name, _, pinned), fuel) in pinned.into_iter().zip(used) {
        assert!(
            fuel.abs_diff(pinned) <= pinned / 5,
            "{name} is pinned at {pinned}; all use {used:?}"
        );
    }
}

#[test]
fn the_streaming_example_records_retries_and_escalates() {
    let settings = "settings = { keep_bytes = 4, max_attempts = 3 }";
    let it = Embedded::new(&format!("policy = '{}'\n{settings}", compiled("risingwave")));
    for code in ["expr.divide_by_zero", "cast.invalid", "parse.syntax"] {
        let row = it.row_of(&bad(code));
        assert_eq!(
            (row.decision, row.payload.unwrap()),
            (Some(DecisionKind::Record), b"7,an".to_vec())
        );
    }
    for code in [
        "dml.schema_changed",
        "dml.no_reader",
        "dml.reader_closed",
        "rpc.timeout",
        "connector.timeout",
    ] {
        let mut attempts = Attempts::new();
        let outcomes = [(); 3].map(|()| it.table.handle(&outage(code), &mut attempts).unwrap());
        assert!(
            matches!(outcomes, [Outcome::Retry(_), Outcome::Retry(_), Outcome::Escalated(_)]),
            "{code}"
        );
    }
    for code in ["invariant.mview_fragment", "setup.max_parallelism"] {
        assert!(matches!(it.handle(&bad(code)), Outcome::Escalated(_)), "{code}");
    }
}

#[test]
fn the_first_rule_that_matches_decides() {
    let it = Embedded::new(&rules(
        "{ class = 'transient', max_attempt = 1, decide = 'retry', backoff = '2s' },
         { class = 'transient', decide = 'escalate', reason = 'twice' },
         { attributes.sqlstate = '235*', stage = 'sink', decide = 'drop' },
         { code = 'cast.*', column = 'amount', decide = 'record', severity = 'warn', keep_bytes = 1 },",
    ));
    let mut attempts = Attempts::new();
    let [first, second] = [(); 2].map(|()| it.table.handle(&outage("x"), &mut attempts).unwrap());
    assert!(matches!(first, Outcome::Retry(retry) if retry.after() >= Duration::from_secs(1)));
    assert!(matches!(second, Outcome::Escalated(cause) if cause.reason() == "twice"));

    let duplicate = bad("x").attribute("sqlstate", "23505");
    assert_eq!(it.handle(&duplicate.clone().stage("sink")), Outcome::Dropped);
    assert_eq!(it.row_of(&duplicate).reason, "");
    let row = it.row_of(&bad("cast.range").column("id", "").column("amount", ""));
    assert_eq!((&*row.reason, row.severity, row.truncated), ("rules[3]", Severity::Warn, true));
    assert_eq!(it.row_of(&bad("cast.range").column("id", "")).reason, "");
}

#[test]
fn many_threads_share_tables_and_lose_nothing() {
    let it = Embedded::new("");
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let (engine, table) =
                (&it.engine, it.engine.table(&format!("t{}", thread % 2)).unwrap());
            scope.spawn(move || {
                for line in 0..500 {
                    let failure = bad("x").origin(Origin::line("f", thread * 500 + line));
                    assert!(matches!(
                        table.handle(&failure, &mut Attempts::new()),
                        Ok(Outcome::Recorded(_))
                    ));
                }
                engine.sync().unwrap();
            });
        }
    });
    let rows = it.rows();
    assert!(rows.is_sorted_by(|one, next| one.id < next.id));
    let mut lines: Vec<u64> = rows.iter().filter_map(|row| row.line).collect();
    lines.sort_unstable();
    assert!(lines.into_iter().eq(0..4000));
}

#[test]
fn filters_choose_rows_and_only_open_rows_change() {
    let it = Embedded::new("");
    let ids = ["cast.null", "cast.range", "parse.syntax"]
        .map(|code| it.row_of(&bad(code).column(code, "")).id);
    let errors = it.engine.errors();
    assert_eq!(errors.resolve([ids[0]]).unwrap(), 1);
    assert_eq!(errors.dismiss([ids[0], ids[1]], "given up").unwrap(), 1);

    let chosen = |filter: Filter| {
        let rows: Vec<_> = errors.rows(&filter).map(|row| row.unwrap().id).collect();
        assert_eq!(errors.summary(&filter).unwrap().rows, rows.len() as u64);
        rows
    };
    assert_eq!(chosen(Filter::new().code("cast.*")), ids[..2]);
    assert_eq!(chosen(Filter::new().column("cast.range")), [ids[1]]);
    assert_eq!(chosen(Filter::new().status(Status::Resolved)), [ids[0]]);
    assert_eq!(chosen(Filter::new().status(Status::Open).table("t")), [ids[2]]);
    assert_eq!(chosen(Filter::new().newest_first()), [ids[2], ids[1], ids[0]]);
    assert_eq!(chosen(Filter::new().since(ids[0].time())), ids);
    assert_eq!(chosen(Filter::new().until(ids[0].time())), []);
    assert_eq!(chosen(Filter::new().table("other")), []);
    assert_has(errors.get(ids[1]).unwrap().unwrap().note.unwrap(), "given up");
}

#[test]
fn an_only_copy_is_kept_whole_unless_someone_asks_for_less() {
    let record = vec![b'x'; 2 << 20];
    let failure = || Failure::new(Class::Data, "x", "").payload(&record[..]);
    let it = Embedded::new("");
    assert_eq!(it.row_of(&failure()).payload.unwrap().len(), 64 << 10);
    assert_eq!(it.row_of(&failure().only_copy()).replay_payload(), Some(&record[..]));
    let less = [
        ("settings.keep_bytes = 9", Some(9)),
        ("limits.payload = '64KiB'", Some(64 << 10)),
        ("store_values = false", None),
    ];
    for (keys, kept) in less {
        it.project.write("remand.toml", format!("[tables.t]\n{keys}"));
        it.engine.reload_file().unwrap();
        assert_eq!(it.row_of(&failure().only_copy()).payload.map(|it| it.len()), kept, "{keys}");
    }
}

#[test]
fn a_restored_store_does_not_know_the_marks_that_it_missed() {
    let record_and_mark = |it: &Embedded| {
        it.row_of(&bad("x"));
        it.engine.sync().unwrap()
    };
    let it = Embedded::new("");
    let (empty, backed_up) = (it.engine.sync().unwrap(), record_and_mark(&it));
    let project = it.close();
    let backup = files_below(&project.path("errors"));

    let it = Embedded::open(project);
    let missed = record_and_mark(&it);
    assert_eq!(it.table.rewind(empty, None).unwrap(), 2);
    assert_eq!([empty, backed_up, missed].map(|mark| it.engine.knows(mark).unwrap()), [true; 3]);
    let project = it.close();

    std::fs::remove_dir_all(project.path("errors")).unwrap();
    for (path, bytes) in backup {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    let it = Embedded::open(project);
    assert!(!it.engine.knows(missed).unwrap());
    let since = record_and_mark(&it);
    let known = [backed_up, missed, since].map(|mark| it.engine.knows(mark).unwrap());
    assert_eq!(known, [true, false, true]);
}
