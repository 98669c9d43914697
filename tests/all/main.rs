//! The integration tests that need no server and no tool: one binary, with a file for each subject.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails, in its helpers too")]

mod abi;
mod api;
mod authoring;
mod budgets;
mod causes;
mod command_line;
mod config;
mod damage;
mod decisions;
mod dialects;
mod drift;
mod edits;
mod exports;
mod faults;
mod feeds;
mod files;
mod fixes;
mod fixtures;
mod forwarding;
mod history;
mod init;
mod load;
mod manual;
mod metrics;
mod nested;
mod parking;
mod privacy;
mod release;
mod reload;
mod replay;
mod retries;
mod rules;
mod shadows;
mod structure;
mod support;
