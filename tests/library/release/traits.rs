//! The traits of each public type. These are checked as this file compiles.

use std::error::Error as StdError;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::str::FromStr;

use remand::*;
use remand_policy as sdk;
use serde::Serialize;
use serde::de::DeserializeOwned;

macro_rules! implement {
    ($([$($bound:tt)+]: $($type:ty),+;)+) => {$(
        const _: () = {
            const fn has<T: Debug + Send + Sync + $($bound)+>() {}
            $(has::<$type>();)+
        };
    )+};
}

implement! {
    [Sized]: Policy, Replay, Rows;
    [Clone]: Attempts, BatchSearch, Engine, ErrorTable, Failure<'_>, Table, Trial, sdk::FailureBuilder<'_>;
    [Clone + Default]: Attempts, Filter, Summary, sdk::Failure;
    [Clone + Default + DeserializeOwned]: BudgetConfig, Config, LimitsConfig, RetryConfig, StoreConfig, TableConfig;
    [Clone + Eq]: BatchReport, Cause, Decision, Edit, Escalation, Fault, Outcome, Retry, Summary;
    [Clone + Eq + Serialize]: Column, Row, Setting, TableRows;
    [Clone + Serialize]: ModuleInfo;
    [Clone + PartialEq + Serialize + DeserializeOwned]: TableStatus, WriterStatus;
    [Clone + StdError + 'static]: Error, Escalation, Fault;
    [Copy + Eq]: Context<'_>, EscalationKind, FaultKind, Origin<'_>, sdk::Column<'_>;
    [Copy + Eq + Hash]: Backoff;
    [Copy + Eq + Default + DeserializeOwned]: Counts, Isolation, OnPolicyFault, WhenFull;
    [Copy + Eq + Serialize + DeserializeOwned]: Counts, Mark;
    [Copy + Ord + Display + Serialize + DeserializeOwned]: Size;
    [Copy + Ord + Hash + Display + FromStr + Serialize + DeserializeOwned]: Class, DecisionKind, RowId, Severity, Status;
    [Default + PartialEq]: StoreConfig, WriterStatus;
    [Iterator<Item = Result<Row, Error>>]: Rows;
}

/// This one holds a receiver, so it moves between threads but is not shared by them.
const _: () = {
    const fn moves<T: Debug + Send>() {}
    moves::<Forwarder>();
};
