//! One decision on a 250-byte record. Every contestant is handed its class, code, message and payload.

use std::cell::RefCell;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Duration;

use criterion::Criterion;
use remand::{Attempts, Class, Engine, Failure, Table};

use crate::report::{Figure, medians, timed};
use crate::{Peers, Result, work};

const TURN: Duration = Duration::from_millis(300);

/// A [`Rule`](crate::Rule), borrowed.
type Decide<'a> = &'a mut dyn FnMut(Class, &str, &str) -> u8;

pub(crate) fn run(peers: &dyn Peers) -> Result<Vec<Figure>> {
    let scratch = tempfile::tempdir()?;
    let mut config = work::config(scratch.path());
    for (table, search_message) in [("search", true), ("class_and_code", false)] {
        let table = config.tables.entry(table.into()).or_default();
        table.policy = Some(guest("remand").to_string_lossy().into_owned());
        table.settings.insert("search_message".into(), search_message.into());
    }
    let engine = Engine::open(config)?;
    let (search, class_and_code) = (engine.table("search")?, engine.table("class_and_code")?);
    let payload = work::payloads(1).remove(0);

    let mut remand =
        |class, code: &str, message: &str| ask(&search, class, code, message, &payload);
    let mut native = |class, code: &str, message: &str| match () {
        () if class == Class::Fatal => 4,
        () if code == "sink.unique" => 1,
        () => 3 - u8::from(message.contains("timeout")),
    };

    let [mut extism, mut rhai, mut lua] = peers.rules(&guest("extism"), &payload)?;

    let rules: [Decide<'_>; 5] = [&mut remand, &mut native, &mut *extism, &mut *rhai, &mut *lua];
    let [remand, native, extism, rhai, lua] = rules.map(checked);
    let mut lazy =
        |class, code: &str, message: &str| ask(&class_and_code, class, code, message, &payload);
    let [ours, native, extism, rhai, lua, lazy, empty] = in_turns(
        scratch.path(),
        [remand, native, extism, rhai, lua, &mut lazy, &mut empty_call()?],
    )?;

    let on_threads = |threads: usize| {
        let share = || {
            (0..4_000_000 / threads)
                .all(|_| ask(&search, Class::Data, work::CODE, work::MESSAGE, &payload) == 3)
        };
        let all = || {
            std::thread::scope(|scope| {
                let threads: Vec<_> = (0..threads).map(|_| scope.spawn(share)).collect();
                threads.into_iter().all(|thread| thread.join().unwrap_or(false))
            })
        };
        Ok(timed(|| all().then_some(()).ok_or("a decision was wrong".into()))?.0)
    };
    let [one, two] = medians(5, [&|| on_threads(1), &|| on_threads(2)])?;

    let work = "One decision that searches the message";
    Ok(vec![
        Figure::race(work, ours, "Extism 1.30", extism, 40.0),
        Figure::race(work, ours, "Rhai", rhai, 1.0),
        Figure::race(work, ours, "Lua 5.4", lua, 1.0),
        Figure::race(work, ours, "native Rust", native, 0.0),
        Figure::race("One decision on class and code", lazy, "an empty wasmtime call", empty, 0.25),
        Figure::race("4M decisions on 2 threads, one table", two, "1 thread", one, 1.8),
    ])
}

fn ask(table: &Table, class: Class, code: &str, message: &str, payload: &str) -> u8 {
    let failure = Failure::new(class, code, message).payload(payload);
    table.decide(&failure, &Attempts::new()).map_or(0, |decision| decision.kind() as u8)
}

fn guest(name: &str) -> PathBuf {
    remand_tests::repository()
        .join(format!("benches/guests/target/wasm32-unknown-unknown/release/rule_for_{name}.wasm"))
}

/// Checks all four of a rule's answers.
fn checked(decide: Decide<'_>) -> Decide<'_> {
    let cases = [
        (Class::Data, "sink.unique", ""),
        (Class::Data, "x", "a timeout"),
        (Class::Data, "x", ""),
        (Class::Fatal, "x", ""),
    ];
    assert_eq!(cases.map(|(class, code, message)| decide(class, code, message)), [1, 2, 3, 4]);
    decide
}

fn empty_call() -> Result<impl FnMut(Class, &str, &str) -> u8> {
    let engine = wasmtime::Engine::new(wasmtime::Config::new().consume_fuel(true))?;
    let module = wat::parse_str(r#"(func (export "f") (result i32) i32.const 3)"#)?;
    let module = wasmtime::Module::new(&engine, module)?;
    let mut store = wasmtime::Store::new(&engine, ());
    let instance = wasmtime::Instance::new(&mut store, &module, &[])?;
    let call = instance.get_typed_func::<(), i32>(&mut store, "f")?;
    Ok(move |_, _: &str, _: &str| {
        store.set_fuel(10_000_000).and_then(|()| call.call(&mut store, ())).unwrap_or(0) as u8
    })
}

/// Times the rule's longest path with criterion, in many short turns.
fn in_turns<const N: usize>(scratch: &Path, contestants: [Decide<'_>; N]) -> Result<[Duration; N]> {
    let turn = |decide: &RefCell<Decide<'_>>| {
        let results = tempfile::tempdir_in(scratch)?;
        let criterion = Criterion::default().output_directory(results.path()).nresamples(1001);
        let criterion = criterion.warm_up_time(TURN / 4).measurement_time(TURN);
        let mut decide = decide.borrow_mut();
        criterion.sample_size(20).bench_function("turn", |bencher| {
            let (class, code, message) = black_box((Class::Data, work::CODE, work::MESSAGE));
            bencher.iter(|| assert_eq!(decide(class, code, message), 3));
        });
        let estimates = std::fs::read(results.path().join("turn/new/estimates.json"))?;
        let estimates: serde_json::Value = serde_json::from_slice(&estimates)?;
        let nanos =
            estimates["median"]["point_estimate"].as_f64().ok_or("criterion gave no median")?;
        Ok(Duration::from_secs_f64(nanos / 1e9))
    };
    let contestants = contestants.map(RefCell::new);
    let turns = contestants.each_ref().map(|decide| move || turn(decide));
    medians(11, turns.each_ref().map(|turn| turn as _))
}
