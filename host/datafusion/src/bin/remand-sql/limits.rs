//! The flags that bound queries.

use std::time::Duration;

use clap::Args;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use remand::Size;

#[derive(Args)]
pub(crate) struct Limits {
    #[command(flatten)]
    pub(crate) memory: Memory,
    /// How long a query may take, sending its rows included
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = time)]
    pub(crate) timeout: Duration,
}

#[derive(Args)]
pub(crate) struct Memory {
    /// The memory that sorts, joins and groups may hold between them
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = size)]
    max_memory: Size,
}

impl Memory {
    pub(crate) fn runtime(&self) -> RuntimeEnvBuilder {
        let bytes = usize::try_from(self.max_memory.bytes()).unwrap_or(usize::MAX);
        RuntimeEnvBuilder::new().with_memory_limit(bytes, 1.0)
    }
}

fn size(text: &str) -> Result<Size, &'static str> {
    let size = serde_json::from_value(text.into()).ok();
    size.filter(|size: &Size| size.bytes() > 0).ok_or("expected a size such as 512MiB")
}

fn time(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok();
    time.filter(|time| !time.is_zero()).ok_or("expected a time such as 30s or 5m")
}
