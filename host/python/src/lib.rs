//! `remand._native`, the half of the Python package that is in Rust.
//!
//! It only carries values across. The rules are the library's, and the loops that call a user's
//! function are Python's, where a good record costs no call into this module. No thread but the
//! caller's ever enters Python, and no lock is waited for while the GIL is held.

mod arrow;
mod config;
mod edit;
mod engine;
mod error;
mod failure;
mod log;
mod process;
mod replay;
mod rows;
mod search;
mod spark;
mod table;
mod wait;

use pyo3::prelude::*;

#[pymodule(name = "_native")]
mod native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        config::Config,
        edit::edit_json,
        engine::Engine,
        failure::{Attempts, sqlstate_class},
        replay::Replay,
        rows::{Row, Rows, fields},
        search::BatchSearch,
        spark::{Parcel, Task, dismiss_escalations, save_rows},
        table::Table,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        remand::leave_signals_alone();
        crate::log::collect();
        module.add("VERSION", env!("CARGO_PKG_VERSION"))
    }
}
