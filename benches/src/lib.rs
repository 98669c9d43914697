//! Each benchmark runs beside its peers, on the same work, and checks every result. `benches/run`
//! builds and starts the program in `benches/peers`, which adds the peers that take long to build.

mod catalog;
mod command;
mod decide;
mod durable;
#[cfg(feature = "kafka")]
mod kafka;
mod load;
mod page;
mod parking;
mod postgres;
mod report;
mod scale;
mod small;
mod stream;
mod work;

use std::path::Path;
use std::time::Duration;

pub use durable::{COLUMNS, ROWS_PER_SYNC};
use remand::Class;
use report::Figure;
pub use report::timed;
pub use work::{CODE, MESSAGE};

/// Any failure ends the run.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
/// From a class, a code and a message to the decision's number in the ABI, or 0 if the call failed.
pub type Rule<'a> = Box<dyn FnMut(Class, &str, &str) -> u8 + 'a>;
type Benchmark = fn(&dyn Peers) -> Result<Vec<Figure>>;

/// The peers that are linked in. With them behind this, all else can be checked without them.
pub trait Peers {
    /// The rule in Extism, Rhai and Lua. Each call is handed `payload` too.
    fn rules<'a>(&self, extism_module: &Path, payload: &'a str) -> Result<[Rule<'a>; 3]>;
    /// How long SQLite takes to make a row of each payload durable.
    fn sqlite(&self, dir: &Path, payloads: &[String]) -> Result<Duration>;
}

/// It takes some 30 GB of disk.
const ONLY_BY_NAME: &str = "huge";
const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("decide", decide::beside_peers),
    ("handle", |_| decide::beside_an_empty_call()),
    ("durable", durable::run),
    ("load", |_| load::into_json_lines()),
    ("postgres", |_| postgres::loads()),
    ("sql", |_| postgres::beside_sql()),
    ("pgloader", |_| postgres::beside_pgloader()),
    ("parking", |_| parking::run()),
    ("store", |_| scale::store(10_000_000)),
    (ONLY_BY_NAME, |_| scale::store(100_000_000)),
    ("page", |_| page::run()),
    ("startup", |_| small::startup()),
    ("writers", |_| small::writers()),
    ("tables", |_| scale::tables()),
    ("stream", |_| stream::run()),
    #[cfg(feature = "kafka")]
    ("kafka", |_| kafka::run()),
];

/// Runs the benchmarks that the command line names, or all of them.
pub fn run(peers: &dyn Peers) -> Result<()> {
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    if let [mode, arguments @ ..] = &chosen[..]
        && mode == scale::CHILD
    {
        return scale::child(arguments);
    }
    if let Some(unknown) =
        chosen.iter().find(|name| BENCHMARKS.iter().all(|(known, _)| known != name))
    {
        return Err(format!("there is no benchmark `{unknown}`").into());
    }
    let mut figures = Vec::new();
    for &(name, run) in BENCHMARKS {
        if (chosen.is_empty() && name != ONLY_BY_NAME) || chosen.iter().any(|it| it == name) {
            eprintln!("== {name}");
            figures.extend(run(peers)?);
        }
    }
    println!("{}", report::table(&figures));
    Ok(())
}
