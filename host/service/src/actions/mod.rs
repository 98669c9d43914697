//! What people do to rows: choosing them, trying it first, doing it, and the record of who did.

mod action;
mod deed;
mod journal;
mod outcome;
mod plan;
mod purge;

pub(crate) use action::ANY_STATUS;
pub use action::{Action, Resend};
pub use deed::{Deed, current_user};
pub(crate) use journal::Entry;
pub use outcome::Outcome;
pub use plan::{Carried, Plan};
