//! Writing a policy, and trying it before it is deployed.

mod candidate;
mod case;
mod compile;
mod diff;
mod module;
mod rule;
mod scaffold;
mod shadow;
mod test;

pub use candidate::Candidate;
pub(crate) use case::Case;
pub use compile::{NotCompiled, compile_policy};
pub use diff::{Change, Diff, Example};
pub use module::Inspected;
pub use rule::Rule;
pub use scaffold::new_policy;
pub use test::Tested;
