//! A tokio executor with a flaky sink, in which all four outcomes happen.

use std::sync::atomic::{AtomicU32, Ordering};

use remand::{Class, Config, Engine, Error, Failure, Filter};

const CONFIG: &str = r#"
[tables.orders]
policy = "builtin:rules"
settings.rules = [{ code = "sink.unique", decide = "drop" }]
"#;

/// Times out on its first call, and refuses some records for good.
async fn write(record: &str) -> Result<(), (Class, &'static str)> {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    match record {
        _ if CALLS.fetch_add(1, Ordering::Relaxed) == 0 => Err((Class::Transient, "sink.timeout")),
        "duplicate" => Err((Class::Data, "sink.unique")),
        "negative" => Err((Class::Data, "sink.check")),
        "forbidden" => Err((Class::Fatal, "sink.denied")),
        _ => Ok(()),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    std::fs::write(dir.path().join("remand.toml"), CONFIG)?;
    let engine = Engine::open(Config::load(dir.path().join("remand.toml"))?)?;
    let orders = engine.table("orders")?;

    for record in ["sound", "duplicate", "negative", "forbidden", "never reached"] {
        orders.count_records(1); // What `budget.max_ratio` divides by.
        let describe = |(class, code)| Failure::new(class, code, "refused").payload(record);
        match orders.run(|| write(record), describe).await {
            Ok(Some(())) => println!("{record}: written"),
            Ok(None) => println!("{record}: dropped or recorded"),
            Err(Error::Escalated(cause)) => {
                println!("{record}: escalated ({:?})", cause.kind());
                break;
            }
            Err(other) => return Err(other.into()),
        }
    }
    engine.sync_async().await?; // Only now may the source's offset move.

    let counts = orders.status().counts;
    println!("{} retried, {} dropped", counts.retried, counts.dropped);
    for row in engine.errors().rows(&Filter::new()) {
        println!("in the error table: {}", row?.code);
    }
    Ok(())
}
