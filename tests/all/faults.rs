//! Policies that break, the guard that each one meets, and the host's failures, which are not theirs.

use std::ffi::OsStr;
use std::process::Command;

use remand::{Attempts, EscalationKind, FaultKind, Outcome};
use remand_tests::{Finished, Project};

use crate::support::{Embedded, assert_has, bad, compiled, counts, loader, open, orders, probe};

const READY: &str = "(i64.const 1)";
const LOOP: &str = "(loop $again (br $again))";

/// A module that runs `on_boom` for a code of four bytes, and records any other failure. An instance
/// that is used again after that escalates.
fn module(fields: &str, configure: &str, on_boom: &str) -> String {
    format!(
        r#"(module
          (import "remand" "log_line" (func $log (param i32 i32)))
          {fields}
          (memory (export "memory") 1)
          (table $table 1 funcref)
          (data (i32.const 0) "\01\03\04\09\03\63\00\00\00\00\02")
          (global $spoiled (mut i32) (i32.const 0))
          (func $recurse (param i64) (result i64) (i64.add (call $recurse (local.get 0)) (i64.const 1)))
          (func $answer (param $at i64) (param $len i64) (result i64)
            (i64.or (i64.shl (local.get $at) (i64.const 32)) (local.get $len)))
          (func (export "remand_abi_v1"))
          (func (export "remand_buffer") (param i32) (result i32) (i32.const 1024))
          (func (export "remand_configure") (param i32) (result i64) {configure})
          (func (export "remand_decide") (param i32) (result i64)
            (if (global.get $spoiled) (then (return (call $answer (i64.const 2) (i64.const 1)))))
            (if (i32.eq (i32.load (i32.const 1116)) (i32.const 4))
              (then (global.set $spoiled (i32.const 1)) {on_boom}))
            (call $answer (i64.const 1) (i64.const 1))))"#
    )
}

fn answering(at: u32, len: u32) -> String {
    format!("(return (call $answer (i64.const {at}) (i64.const {len})))")
}

fn project(module: &[u8], keys: &str) -> Project {
    let project = Project::new(&format!("[tables.t]\npolicy = 'policy.wasm'\n{keys}"));
    project.write("policy.wasm", module);
    project
}

/// A [`loader`] whose policy records everything, and takes no time to compile.
pub(crate) fn quick_loader() -> Project {
    let project = loader("policy = 'policy.wasm'", "");
    let roomy = module("", READY, "").replace(r#""memory") 1"#, r#""memory") 4"#);
    project.write("policy.wasm", wat::parse_str(roomy).unwrap());
    project
}

fn breaking(on_boom: &str, keys: &str) -> Embedded {
    Embedded::open(project(&wat::parse_str(module("", READY, on_boom)).unwrap(), keys))
}

#[test]
fn each_way_to_break_is_a_named_fault_and_the_next_record_gets_a_clean_instance() {
    let ways = [
        (LOOP.into(), "fuel: it ran past limits.fuel"),
        (
            "(loop $again (drop (memory.grow (i32.const 16))) (br $again))".into(),
            "past limits.memory (16 MiB)",
        ),
        (
            "(drop (table.grow $table (ref.null func) (i32.const 1000000)))".into(),
            "memory: it asked for a table",
        ),
        ("(drop (call $recurse (i64.const 0)))".into(), "stack:"),
        ("unreachable".into(), "trap:"),
        ("(drop (i32.load (i32.const -8)))".into(), "trap:"),
        (
            "(loop $again (call $log (i32.const 0) (i32.const 60000)) (br $again))".into(),
            "log_flood:",
        ),
        ("(call $log (i32.const -1) (i32.const -1))".into(), "bad_answer: it passed text"),
        (answering(u32::MAX, 8), "bad_answer: it lies outside"),
        (answering(0, u32::MAX), "bad_answer: it is more than"),
        (answering(0, 0), "bad_answer: it is cut short"),
        (answering(3, 1), "bad_answer: unknown decision 9"),
        (answering(4, 6), "bad_answer: unknown field 99"),
        (answering(10, 1), "bad_answer: a retry without a backoff"),
    ];
    for (on_boom, fault) in ways {
        let it = breaking(&on_boom, "on_policy_fault = 'record'");
        let row = it.row_of(&bad("boom"));
        assert_has(row.fault.as_ref().unwrap(), fault);
        assert_eq!((row.whole_payload(), row.decision), (Some(&b"7,anvil,n/a"[..]), None));
        assert!(matches!(it.handle(&bad("sound")), Outcome::Recorded(_)), "{fault}");
        assert_eq!(it.table.status().counts.faults, 1);
    }
}

#[test]
fn a_module_that_cannot_be_trusted_to_start_is_refused_at_load() {
    let sound = module("", READY, "");
    let modules = [
        (
            module(&format!("(func $start {LOOP}) (start $start)"), READY, ""),
            "faulted while starting: fuel",
        ),
        (module("", &format!("{LOOP} {READY}"), ""), "faulted while starting: fuel"),
        (
            module(r#"(import "wasi_snapshot_preview1" "fd_write" (func))"#, READY, ""),
            "imports `wasi_snapshot_preview1.fd_write`",
        ),
        (module("(memory 1)", READY, ""), "multiple memories"),
        (sound.replace(r#""memory") 1"#, r#""memory") 1000"#), "past limits.memory"),
        (sound.replace("$table 1", "$table 5000000"), "a table of more than"),
        (sound.replace("(i32.const 1024)", "(i32.const -1)"), "input buffer lies outside"),
        (sound.replace("remand_decide", "decide"), "does not export the function `remand_decide"),
        (sound.replace("remand_abi_v1", "remand_abi_v2"), "speaks ABI 2"),
        ("(module)".into(), "is not a Remand policy"),
    ];
    let modules = modules.map(|(text, refusal)| (wat::parse_str(text).unwrap(), refusal));
    let others = [
        (b"#!/bin/sh".to_vec(), "is not a WebAssembly module"),
        (vec![0; 5 << 20], "limits.module_size (4 MiB)"),
    ];
    for (bytes, refusal) in modules.into_iter().chain(others) {
        let error = open(&project(&bytes, "")).unwrap_err();
        assert_has(&error, "tables.t.policy: policy.wasm");
        assert_has(&error, refusal);
    }
}

#[test]
fn a_rust_policy_that_panics_loops_or_hoards_costs_only_that_decision() {
    let it = Embedded::new(&probe("on_policy_fault = 'record'"));
    let faults = ["a", "b", "!panic", "c", "!loop", "!allocate", "d"]
        .map(|code| it.row_of(&bad(code)).fault);
    assert_eq!(
        faults.each_ref().map(Option::is_some),
        [false, false, true, false, true, true, false]
    );
    assert_has(faults[2].as_ref().unwrap(), "panic: at src/lib.rs:");
    assert_has(faults[2].as_ref().unwrap(), "cannot cope with 7,anvil,n/a");
    assert_has(faults[4].as_ref().unwrap(), "fuel:");
    assert_has(faults[5].as_ref().unwrap(), "memory:");
}

#[test]
fn by_default_a_fault_stops_the_job_and_keeps_the_record() {
    let it = breaking("unreachable", "");
    assert!(
        matches!(it.handle(&bad("boom")), Outcome::Escalated(cause) if cause.kind() == EscalationKind::PolicyFault)
    );
    assert_eq!(it.rows().len(), 1);
}

/// Without its guard, this aborts the whole test process.
#[test]
fn deep_recursion_is_a_fault_even_on_a_worker_with_a_small_stack() {
    let it = breaking("(drop (call $recurse (i64.const 0)))", "");
    let runtime =
        tokio::runtime::Builder::new_multi_thread().thread_stack_size(128 << 10).build().unwrap();
    let table = it.table.clone();
    let decided = runtime
        .block_on(runtime.spawn(async move { table.decide(&bad("boom"), &Attempts::new()) }));
    assert_eq!(decided.unwrap().unwrap_err().kind(), FaultKind::Stack);
}

#[test]
fn a_policy_that_always_faults_is_suspended_until_it_answers_again() {
    let it = breaking(LOOP, "on_policy_fault = 'record'");
    (0..1000).for_each(|_| assert!(matches!(it.handle(&bad("boom")), Outcome::Recorded(_))));
    let asked =
        it.rows().iter().filter(|row| row.fault.as_ref().unwrap().starts_with("fuel")).count();
    assert_eq!(asked, 32 + 1000 / 64);
    assert!((0..64).any(|_| it.row_of(&bad("sound")).fault.is_none()));
    assert_eq!(it.row_of(&bad("sound")).fault, None);
}

#[test]
fn tables_that_share_a_module_share_neither_state_nor_faults() {
    let it = Embedded::open(Project::new(&format!(
        "[defaults]\n{}",
        probe("on_policy_fault = 'record'")
    )));
    assert_eq!(it.handle(&bad("!count")), Outcome::Dropped);
    (0..40).for_each(|_| _ = it.handle(&bad("!panic")));
    let other = it.engine.table("other").unwrap();
    assert_eq!(other.handle(&bad("!count"), &mut Attempts::new()).unwrap(), Outcome::Dropped);
}

#[test]
fn per_record_isolation_gives_each_decision_a_fresh_instance() {
    for (isolation, fresh) in [("per-table", 1), ("per-record", 3)] {
        let it = Embedded::new(&probe(&format!("isolation = '{isolation}'")));
        assert_eq!((0..3).filter(|_| it.handle(&bad("!count")) == Outcome::Dropped).count(), fresh);
    }
}

#[test]
fn a_module_that_is_cut_anywhere_is_refused() {
    let whole = std::fs::read(compiled("drop")).unwrap();
    // A cut between two sections leaves valid WebAssembly.
    let (mut cuts, mut at) = (vec![whole.len() / 2, whole.len() - 1], 8);
    while at < whole.len() {
        cuts.push(at);
        let digits = whole[at + 1..].iter().position(|byte| *byte < 0x80).unwrap() + 1;
        let len = whole[at + 1..][..digits]
            .iter()
            .rev()
            .fold(0, |len, byte| len << 7 | usize::from(byte & 0x7f));
        at += 1 + digits + len;
    }
    for cut in cuts {
        assert!(open(&project(&whole[..cut], "")).is_err(), "{cut} of {}", whole.len());
    }
}

/// `program` in the project's directory, with this many MiB of addresses.
fn within(mib: u32, project: &Project, program: impl AsRef<OsStr>) -> Command {
    let mut shell = project.program("sh");
    shell.args(["-c", &format!(r#"ulimit -v {} && exec "$0" "$@""#, mib << 10)]).arg(program);
    shell
}

fn run_within(mib: u32, project: &Project, arguments: &str) -> Finished {
    Finished::of(within(mib, project, Project::binary()).args(arguments.split(' ')))
}

#[test]
fn a_load_runs_in_little_address_space() {
    let project = loader("", "");
    project.write("in.csv", orders(100, |id| id % 10 == 0));
    let report = run_within(1024, &project, "load t in.csv --json").exits(0).json();
    assert_eq!(counts(&report), [100, 90, 10, 0]);
}

#[test]
fn many_tables_and_threads_decide_within_their_memories() {
    let keys = "[defaults]\npolicy = 'policy.wasm'";
    let it = breaking("(drop (i32.load (i32.const 0x40_0000)))", keys);
    assert_has(it.row_of(&bad("boom")).fault.unwrap(), "out of bounds");
    let tables: Vec<_> =
        (0..200).map(|index| it.engine.table(&format!("t{index}")).unwrap()).collect();
    let fail_once_in_each = || {
        for table in &tables {
            let outcome = table.handle(&bad("x"), &mut Attempts::new());
            assert!(matches!(outcome, Ok(Outcome::Recorded(_))), "{outcome:?}");
        }
    };
    std::thread::scope(|threads| (0..8).for_each(|_| _ = threads.spawn(fail_once_in_each)));
}

/// There, policies are compiled in another way.
#[test]
fn the_sandbox_holds_and_scales_in_little_address_space() {
    let (project, this) = (Project::empty(), std::env::current_exe().unwrap());
    let mut again = within(4096, &project, this);
    Finished::of(again.arg("faults::many_tables_and_threads")).exits(0).says("1 passed");
}

#[test]
fn what_the_host_lacks_is_never_the_fault_of_the_policy_or_the_config() {
    let project =
        loader("policy = 'policy.wasm'\nlimits.memory = '2GiB'\non_policy_fault = 'record'", "");
    project.write("in.csv", orders(2, |id| id == 2));
    project.write("cases", r#"{"class": "data", "code": "cast.invalid"}"#);
    let blames_the_host =
        |done: Finished| _ = done.exits(1).says("this process lacks the resources");

    let large = module("", READY, "").replace(r#""memory") 1"#, r#""memory") 20000"#);
    project.write("policy.wasm", wat::parse_str(large).unwrap());
    for command in ["check", "load t in.csv", "policy inspect policy.wasm --table t"] {
        blames_the_host(run_within(1024, &project, command));
    }
    let no_thread_fits = (1u64 << 60).to_string();
    blames_the_host(Finished::of(project.command("check").env("RUST_MIN_STACK", no_thread_fits)));

    // As an allocator does, this traps when it gets no memory.
    let grows = "(if (i32.lt_s (memory.grow (i32.const 20000)) (i32.const 0)) (then unreachable))";
    let on_cast_invalid = module("", READY, grows).replace("(i32.const 4))", "(i32.const 12))");
    project.write("policy.wasm", wat::parse_str(on_cast_invalid).unwrap());
    for command in ["load t in.csv", "policy test policy.wasm cases --table t"] {
        blames_the_host(run_within(1024, &project, command));
    }
    assert_eq!(project.errors("").len(), 0);
    project.run("load t in.csv").exits(0);
    let [row] = &project.errors("")[..] else { panic!() };
    assert!(row["fault"].is_null() && project.written().len() == 1);
}

#[test]
fn to_grow_past_its_own_maximum_is_still_the_policys_business() {
    let bounded = module("", READY, "(drop (memory.grow (i32.const 5)))")
        .replace(r#""memory") 1"#, r#""memory") 1 2"#);
    let it = Embedded::open(project(&wat::parse_str(bounded).unwrap(), ""));
    assert_eq!(it.row_of(&bad("boom")).fault, None);
}
