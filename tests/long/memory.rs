//! Memory that must stay flat. Each test has a process of its own, so that the peak is its own.

use std::io::Write;
use std::process::Command;

use remand::{Attempts, Config, ErrorTable, Filter, Outcome};
use remand_tests::{Finished, peak_memory, wait_until};

use crate::support::{Embedded, LiveLoad, bad, loader, noise, numbers, probe, sized, texts};

const MB: u64 = 1_000_000;

/// Runs the calling test again in a new process, where `test` is then called.
fn alone(test: impl FnOnce()) {
    if std::env::var_os("REMAND_ALONE").is_some() {
        return test();
    }
    let mut again = Command::new(std::env::current_exe().unwrap());
    again.args(["--exact", std::thread::current().name().unwrap()]).env("REMAND_ALONE", "1");
    Finished::of(&mut again).exits(0).says("1 passed");
}

/// How much the peak grows over `rounds`, after a tenth as many to warm up.
fn growth(rounds: u64, mut round: impl FnMut(u64)) -> u64 {
    (0..rounds / 10).for_each(&mut round);
    let before = peak_memory(std::process::id());
    (rounds / 10..rounds / 10 + rounds).for_each(round);
    // The kernel's count is approximate, and can fall a little.
    peak_memory(std::process::id()).saturating_sub(before)
}

#[test]
fn decisions_leak_nothing() {
    alone(|| {
        let it = Embedded::new(&probe("on_policy_fault = 'record'"));
        let grown = growth(sized(500_000, 10_000_000), |round| {
            assert_eq!(it.handle(&bad("!drop")), Outcome::Dropped);
            assert!(round % 1000 > 0 || it.table.decide(&bad("!panic"), &Attempts::new()).is_err());
        });
        assert!(grown < 2 * MB, "{grown}");
    });
}

#[test]
fn a_thousand_reloads_of_new_modules_leak_nothing() {
    alone(|| {
        let it = Embedded::new("");
        let module = wat::parse_str(&crate::support::blocks("docs/abi.md", "wat")[0]).unwrap();
        it.project.write("remand.toml", "[tables.t]\npolicy = 'next.wasm'");
        let grown = growth(1000, |round| {
            // A custom section makes it another module.
            it.project.write("next.wasm", [&module[..], &[0, 9, 0], &round.to_le_bytes()].concat());
            let before = it.table.status().policy_sha256;
            it.engine.reload(Config::load(it.project.path("remand.toml")).unwrap()).unwrap();
            assert_eq!(it.handle(&bad("x").payload("")), Outcome::Dropped);
            assert_ne!(it.table.status().policy_sha256, before);
        });
        assert!(grown < 4 * MB, "{grown}");
    });
}

/// sled evicts from its cache only after enough accesses, which a scan does not make by itself.
#[test]
fn writing_and_scanning_a_store_larger_than_the_cache_is_bounded() {
    alone(|| {
        let (it, payload) = (Embedded::new(""), noise(1, 1 << 20));
        for row in 0..8000 {
            let _ = it.handle(&bad("x").payload(&payload[row % 16 * 60_000..][..50_000]));
        }
        let project = it.close();
        let rows = ErrorTable::open(project.path("errors")).unwrap().rows(&Filter::new());
        assert_eq!(rows.map(|row| row.unwrap().payload_len).sum::<u64>(), 400 * MB);
        let peak = peak_memory(std::process::id());
        assert!(peak < 300 * MB, "{peak}");
    });
}

#[test]
fn a_line_of_200_mb_costs_one_row_and_little_memory() {
    let project = loader("", "");
    let mut load = LiveLoad::start(&project, "");
    let megabyte = vec![b'x'; MB as usize];
    (0..200).for_each(|_| load.0.0.stdin.as_mut().unwrap().write_all(&megabyte).unwrap());
    load.send("\n1,last,1\n");
    wait_until("the last row is written", || project.read("out.jsonl").contains("last"));
    let peak = peak_memory(load.0.0.id());
    assert!(peak < 150 * MB, "{peak}");
    load.finish();
    let rows = project.errors("");
    assert_eq!(
        (texts(&rows, "code"), numbers(&rows, "payload_len")),
        (vec!["parse.too_large".into()], vec![200 * MB])
    );
}
