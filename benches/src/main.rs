//! Each benchmark runs beside its peers, on the same work, and checks every result. `benches/run`
//! builds and starts this.

mod decide;
mod durable;
mod load;
mod report;
mod scale;
mod stream;
mod work;

use report::Figure;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Benchmark = fn() -> Result<Vec<Figure>>;

const BENCHMARKS: [(&str, Benchmark); 8] = [
    ("decide", decide::run),
    ("durable", durable::run),
    ("load", load::into_json_lines),
    ("postgres", load::into_postgres),
    ("store", scale::store),
    ("startup", load::startup),
    ("tables", scale::tables),
    ("stream", stream::run),
];

fn main() -> Result<()> {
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
    for (name, run) in BENCHMARKS {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            eprintln!("== {name}");
            figures.extend(run()?);
        }
    }
    println!("{}", report::table(&figures));
    if chosen.is_empty() {
        std::fs::write(
            remand_tests::repository().join("docs/performance.svg"),
            report::chart(&figures),
        )?;
    }
    Ok(())
}
