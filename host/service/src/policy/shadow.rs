//! Where shadow policies disagree, over all writers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use remand::Disagreement;

use crate::error::Result;
use crate::service::Service;

const EXAMPLES: usize = 5;

impl Service {
    /// The commonest first.
    pub fn disagreements(&self) -> Result<Vec<Disagreement>> {
        let mut kinds = BTreeMap::new();
        for one in self.disagreements_of_each_writer()? {
            let Disagreement { table, code, shadow, policy_said, shadow_said, .. } = &one;
            match kinds.entry([table, code, shadow, policy_said, shadow_said].map(String::clone)) {
                Entry::Vacant(place) => _ = place.insert(one),
                Entry::Occupied(known) => {
                    let sum = known.into_mut();
                    (sum.failures, sum.last) =
                        (sum.failures + one.failures, sum.last.max(one.last));
                    sum.examples.extend(one.examples);
                    sum.examples.truncate(EXAMPLES);
                }
            }
        }
        let mut kinds: Vec<_> = kinds.into_values().collect();
        kinds.sort_by_key(|kind| Reverse(kind.failures));
        Ok(kinds)
    }
}
