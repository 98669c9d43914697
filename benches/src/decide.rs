//! One decision on a 250-byte record. Every contestant is handed its class, code, message and payload.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Duration;

use criterion::Criterion;
use remand::{Attempts, Class, Engine, Failure, Table};

use crate::report::{Figure, medians, timed};
use crate::{Result, work};

const RHAI: &str = r#"fn decide(class, code, message, payload) {
    if class == "fatal" { 4 } else if code == "sink.unique" { 1 } else if message.contains("timeout") { 2 } else { 3 }
}"#;
const LUA: &str = r#"return function(class, code, message, payload)
    if class == "fatal" then return 4 elseif code == "sink.unique" then return 1
    elseif string.find(message, "timeout", 1, true) then return 2 else return 3 end
end"#;

/// Returns the decision's number in the ABI, or 0 if the call failed.
type Decide<'a> = &'a mut dyn FnMut(Class, &str, &str, &str) -> u8;

pub(crate) fn run() -> Result<Vec<Figure>> {
    let scratch = tempfile::tempdir()?;
    let mut config = work::config(scratch.path());
    for (table, search_message) in [("search", true), ("class_and_code", false)] {
        let table = config.tables.entry(table.into()).or_default();
        table.policy = Some(guest("remand").to_string_lossy().into_owned());
        table.settings.insert("search_message".into(), search_message.into());
    }
    let engine = Engine::open(config)?;
    let (search, class_and_code) = (engine.table("search")?, engine.table("class_and_code")?);
    let mut bench = Bench::new(scratch.path());

    let ours = bench.rule("remand", &mut |class, code, message, payload| {
        ask(&search, class, code, message, payload)
    })?;
    let native = bench.rule("native", &mut |class, code, message, _| match () {
        () if class == Class::Fatal => 4,
        () if code == "sink.unique" => 1,
        () => 3 - u8::from(message.contains("timeout")),
    })?;

    let (mut plugin, mut input) =
        (extism::Plugin::new(std::fs::read(guest("extism"))?, [], false)?, [0; 1024]);
    let extism = bench.rule("extism", &mut |class, code, message, payload| {
        let Ok(input) = postcard::to_slice(&(class.as_str(), code, message, payload), &mut input)
        else {
            return 0;
        };
        plugin.call::<&[u8], &[u8]>("decide", input).map_or(0, |answer| answer[0])
    })?;

    let interpreter = rhai::Engine::new();
    let (script, mut scope) = (interpreter.compile(RHAI)?, rhai::Scope::new());
    let rhai = bench.rule("rhai", &mut |class, code, message, payload| {
        let arguments = [class.as_str(), code, message, payload].map(rhai::ImmutableString::from);
        let options = rhai::CallFnOptions::new().eval_ast(false);
        interpreter
            .call_fn_with_options::<i64>(options, &mut scope, &script, "decide", arguments)
            .unwrap_or(0) as u8
    })?;

    let interpreter = mlua::Lua::new();
    let function: mlua::Function = interpreter.load(LUA).eval()?;
    let lua = bench.rule("lua", &mut |class, code, message, payload| {
        function.call((class.as_str(), code, message, payload)).unwrap_or(0)
    })?;

    let payload = bench.payload.clone();
    let lazy = bench.time("class_and_code", || {
        ask(&class_and_code, Class::Data, work::CODE, work::MESSAGE, &payload)
    })?;
    let empty = bench.empty_call()?;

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

struct Bench {
    criterion: Criterion,
    results: PathBuf,
    payload: String,
}

impl Bench {
    fn new(scratch: &Path) -> Bench {
        let results = scratch.join("criterion");
        let criterion =
            Criterion::default().output_directory(&results).warm_up_time(Duration::from_secs(1));
        Bench {
            criterion: criterion.measurement_time(Duration::from_secs(3)),
            results,
            payload: work::payloads(1).remove(0),
        }
    }

    /// Checks all four of the rule's answers, then times its longest path.
    fn rule(&mut self, name: &str, decide: Decide<'_>) -> Result<Duration> {
        let payload = self.payload.clone();
        let cases = [
            (Class::Data, "sink.unique", ""),
            (Class::Data, "x", "a timeout"),
            (Class::Data, "x", ""),
            (Class::Fatal, "x", ""),
        ];
        assert_eq!(
            cases.map(|(class, code, message)| decide(class, code, message, &payload)),
            [1, 2, 3, 4],
            "{name}"
        );
        self.time(name, || {
            decide(
                black_box(Class::Data),
                black_box(work::CODE),
                black_box(work::MESSAGE),
                &payload,
            )
        })
    }

    fn empty_call(&mut self) -> Result<Duration> {
        let engine = wasmtime::Engine::new(wasmtime::Config::new().consume_fuel(true))?;
        let module = wasmtime::Module::new(
            &engine,
            wat::parse_str("(func (export \"f\") (result i32) i32.const 3)")?,
        )?;
        let mut store = wasmtime::Store::new(&engine, ());
        let call = wasmtime::Instance::new(&mut store, &module, &[])?
            .get_typed_func::<(), i32>(&mut store, "f")?;
        self.time("empty", || {
            store.set_fuel(10_000_000).and_then(|()| call.call(&mut store, ())).unwrap_or(0) as u8
        })
    }

    fn time(&mut self, name: &str, mut work: impl FnMut() -> u8) -> Result<Duration> {
        self.criterion.bench_function(name, |bencher| bencher.iter(|| assert_eq!(work(), 3)));
        let estimates: serde_json::Value = serde_json::from_slice(&std::fs::read(
            self.results.join(name).join("new/estimates.json"),
        )?)?;
        let nanos =
            estimates["median"]["point_estimate"].as_f64().ok_or("criterion gave no median")?;
        Ok(Duration::from_secs_f64(nanos / 1e9))
    }
}
