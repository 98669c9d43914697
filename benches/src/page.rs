//! The page's three main views, through its API, on a large store.

use std::time::Duration;

use remand::{Attempts, Class, Engine, Failure, Origin};
use remand_tests::{Project, Ui};

use crate::report::{Figure, medians, timed};
use crate::{Result, work};

const ROWS: u64 = 10_000_000;
const TABLES: u64 = 4;
/// One row in so many has the rare cause, which is the slowest to read.
const RARE: u64 = 1001;
/// Longer than a reader keeps an idle database open.
const BETWEEN_CLICKS: Duration = Duration::from_millis(1500);

pub(crate) fn run() -> Result<Vec<Figure>> {
    let project = Project::new("");
    let engine = Engine::open(work::config(&project.path("")))?;
    write(&engine)?;
    engine.serve()?;
    let ui = Ui::start(&project, "");
    let mut figures = views(&ui, "beside their writer")?;
    drop(engine);
    // sled reads its whole log at the first open after a run, which `store` measures.
    ui.get("causes");
    figures.extend(views(&ui, "with no writer")?);
    Ok(figures)
}

fn write(engine: &Engine) -> Result<()> {
    let tables = (0..TABLES).map(|index| engine.table(&format!("t{index}")));
    let (tables, payloads) =
        (tables.collect::<std::result::Result<Vec<_>, _>>()?, work::payloads(10_007));
    for ((line, table), payload) in
        (1..=ROWS).zip(tables.iter().cycle()).zip(payloads.iter().cycle())
    {
        let value = match line % 5 {
            _ if line % RARE == 0 => format!("{line}%"),
            0 => "n/a".into(),
            1 => format!("${}.00", line % 997),
            2 => format!("1.{:03},50", line % 991),
            3 => "not known".into(),
            _ => format!("({})", line % 89),
        };
        let failure =
            Failure::new(Class::Data, work::CODE, work::MESSAGE).column("amount", &*value);
        let failure =
            failure.payload(payload.as_bytes()).origin(Origin::line("orders.jsonl", line));
        let _recorded = table.handle(&failure, &mut Attempts::new())?;
    }
    Ok(engine.sync().map(drop)?)
}

fn views(ui: &Ui, when: &str) -> Result<Vec<Figure>> {
    let causes = ui.get("causes")["causes"].as_array().cloned().unwrap_or_default();
    assert_eq!(causes.iter().filter_map(|it| it["rows"].as_u64()).sum::<u64>(), ROWS);
    let text = |index: usize, key: &str| causes[index][key].as_str().unwrap_or_default().to_owned();
    let of_cause = |index| {
        let fingerprint = text(index, "fingerprint");
        vec![format!("causes/{fingerprint}"), format!("rows?cause={fingerprint}&limit=50")]
    };
    let views = [
        ("The overview", vec!["overview".to_owned()]),
        ("The largest cause", of_cause(0)),
        ("The rarest cause", of_cause(causes.len() - 1)),
        ("A row", vec![format!("rows/{}", text(0, "example_id"))]),
    ];
    let measure = |(view, routes): (&str, Vec<String>)| {
        let once = || {
            std::thread::sleep(BETWEEN_CLICKS);
            Ok(timed(|| Ok(routes.iter().map(|route| ui.get(route)).collect::<Vec<_>>()))?.0)
        };
        let [time] = medians(5, [&once])?;
        Ok(Figure::amount(&format!("{view} of 10M rows, {when}"), time.as_secs_f64() * 1e3, "ms"))
    };
    views.into_iter().map(measure).collect()
}
