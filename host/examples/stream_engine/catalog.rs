//! The table's policy as a catalog would hold it: keys and a module's bytes, with no file.

use remand::{Engine, Profile};
use serde_json::json;

use crate::stream::Result;

pub(crate) const TABLE: &str = "prices";
/// The first epoch after an `ALTER TABLE`.
const ALTERED_AT: u64 = 4;
const MODULES: [(&str, &[u8]); 1] = [("lenient", include_bytes!("../../builtin/rules.wasm"))];

#[derive(Clone)]
pub(crate) struct Catalog {
    first: Profile,
    altered: Profile,
}

impl Catalog {
    pub(crate) fn load(engine: &Engine) -> Result<Catalog> {
        let prepare = |keys| -> Result<Profile> {
            Ok(engine.prepare(&serde_json::from_value(keys)?, &MODULES)?)
        };
        let budget = json!({ "max_errors": 256 });
        let rules = json!([
            { "code": "expression.divide", "decide": "retry", "set": { "units": "1" } },
            { "value": "test", "decide": "drop" },
        ]);
        Ok(Catalog {
            first: prepare(json!({ "budget": budget }))?,
            altered: prepare(
                json!({ "budget": budget, "policy": "lenient", "settings": { "rules": rules } }),
            )?,
        })
    }

    pub(crate) fn at(&self, epoch: u64) -> &Profile {
        if epoch < ALTERED_AT { &self.first } else { &self.altered }
    }
}
