//! One decision on a 250-byte record. Every contestant is handed its class, code, message and payload.

use std::cell::RefCell;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Duration;

use criterion::Criterion;
use remand::{Attempts, Class, Engine, Failure, Outcome, Table};
use tempfile::TempDir;

use crate::report::{Figure, medians, timed};
use crate::{Peers, Result, work};

const TURN: Duration = Duration::from_millis(300);

/// A [`Rule`](crate::Rule), borrowed.
type Decide<'a> = &'a mut dyn FnMut(Class, &str, &str) -> u8;

/// A table with the rule, and the directory that holds its store.
fn table(search_message: bool) -> Result<(Table, TempDir)> {
    let scratch = tempfile::tempdir()?;
    let mut config = work::config(scratch.path());
    let table = config.tables.entry("t".into()).or_default();
    table.policy = Some(guest("remand").to_string_lossy().into_owned());
    table.settings.insert("search_message".into(), search_message.into());
    Ok((Engine::open(config)?.table("t")?, scratch))
}

pub(crate) fn beside_peers(peers: &dyn Peers) -> Result<Vec<Figure>> {
    let ((table, scratch), payload) = (table(true)?, work::payloads(1).remove(0));
    let mut remand = |class, code: &str, message: &str| ask(&table, class, code, message, &payload);
    let mut native = |class, code: &str, message: &str| match () {
        () if class == Class::Fatal => 4,
        () if code == "sink.unique" => 1,
        () => 3 - u8::from(message.contains("timeout")),
    };
    let [mut extism, mut rhai, mut lua] = peers.rules(&guest("extism"), &payload)?;
    let rules: [Decide<'_>; 5] = [&mut remand, &mut native, &mut *extism, &mut *rhai, &mut *lua];
    let [ours, native, extism, rhai, lua] = in_turns(scratch.path(), rules.map(checked))?;

    let peers =
        [("Extism 1.30", extism), ("Rhai", rhai), ("Lua 5.4", lua), ("native Rust", native)];
    let work = "One decision that searches the message";
    Ok(peers.map(|(peer, theirs)| Figure::race(work, ours, peer, theirs)).into())
}

pub(crate) fn beside_an_empty_call() -> Result<Vec<Figure>> {
    let ((table, scratch), payloads) = (table(false)?, work::payloads(10_007));
    let handling = |code: &'static str, is_right: fn(&Outcome) -> bool| {
        let (table, mut payloads) = (&table, payloads.iter().cycle());
        move |class, _: &str, message: &str| {
            let failure = Failure::new(class, code, message);
            let failure = payloads.next().into_iter().fold(failure, Failure::payload);
            3 * u8::from(table.handle(&failure, &mut Attempts::new()).is_ok_and(|it| is_right(&it)))
        }
    };
    let [dropped, recorded, decided, empty] = in_turns(
        scratch.path(),
        [
            &mut handling("sink.unique", |it| matches!(it, Outcome::Dropped)),
            &mut handling(work::CODE, |it| matches!(it, Outcome::Recorded(_))),
            &mut |class, code, message| ask(&table, class, code, message, &payloads[0]),
            &mut empty_call()?,
        ],
    )?;
    let race = |work, ours| Figure::race(work, ours, "an empty wasmtime call", empty);
    let mut figures = vec![
        race("A failure through `Table::handle`, dropped", dropped),
        race("A failure through `Table::handle`, recorded", recorded),
        race("Its decision alone, on class and code", decided),
    ];
    figures.push(on_two_threads(
        "4M decisions",
        &|| Ok(Box::new(|| ask(&table, Class::Data, work::CODE, work::MESSAGE, &payloads[0]) == 3)),
        4_000_000,
    )?);
    figures.push(on_two_threads(
        "20M empty wasmtime calls",
        &|| {
            let mut call = empty_call()?;
            Ok(Box::new(move || call(Class::Data, "", "") == 3))
        },
        20_000_000,
    )?);
    Ok(figures)
}

/// One piece of work, which says whether its result is right.
type Step<'a> = Box<dyn FnMut() -> bool + Send + 'a>;

fn on_two_threads<'a>(
    work: &str,
    step: &dyn Fn() -> Result<Step<'a>>,
    count: usize,
) -> Result<Figure> {
    let on_threads = |threads: usize| {
        let steps = (0..threads).map(|_| step()).collect::<Result<Vec<_>>>()?;
        let all = || {
            std::thread::scope(|scope| {
                let start =
                    |mut step: Step<'a>| scope.spawn(move || (0..count / threads).all(|_| step()));
                let threads: Vec<_> = steps.into_iter().map(start).collect();
                threads.into_iter().all(|thread| thread.join().unwrap_or(false))
            })
        };
        Ok(timed(|| all().then_some(()).ok_or("a result was wrong".into()))?.0)
    };
    let [one, two] = medians(9, [&|| on_threads(1), &|| on_threads(2)])?;
    Ok(Figure::race(&format!("{work} on 2 threads"), two, "1 thread", one))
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

fn empty_call() -> Result<impl FnMut(Class, &str, &str) -> u8 + Send> {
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
