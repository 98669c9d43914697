//! The benchmarks, with the peers that are linked in.

mod rules;
mod sqlite;

use std::path::Path;
use std::time::Duration;

use remand_benches::{Peers, Result, Rule};

struct Linked;

impl Peers for Linked {
    fn rules<'a>(&self, extism_module: &Path, payload: &'a str) -> Result<[Rule<'a>; 3]> {
        Ok([rules::extism(extism_module, payload)?, rules::rhai(payload)?, rules::lua(payload)?])
    }

    fn sqlite(&self, dir: &Path, payloads: &[String]) -> Result<Duration> {
        sqlite::write(dir, payloads)
    }
}

fn main() -> Result<()> {
    remand_benches::run(&Linked)
}
