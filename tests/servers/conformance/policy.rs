//! A policy that has a script's answers ready, by the record's position, in the bytes of
//! `docs/abi.md`. The suite starts hundreds of jobs, and each would take longer to compile
//! `builtin:rules` than to run.

use super::record::{Decision, Record};

const DROP: u8 = 1;
const RETRY: u8 = 2;
const RECORD: u8 = 3;
const ESCALATE: u8 = 4;
const BACKOFF: u8 = 2;
const SET_NULL: u8 = 8;

/// An answer's room: a byte for its length, and then its bytes.
const SLOT: usize = 64;

/// It retries an outage for ever, and escalates what is fatal or comes from a good record.
pub(super) fn deciding_as(records: &[Record]) -> Vec<u8> {
    module(records.iter().map(|record| match record.flaw {
        Some((_, Decision::Record)) => vec![RECORD],
        Some((_, Decision::Drop)) => vec![DROP],
        Some((flaw, Decision::Repair)) => {
            [retry_after(0), field(SET_NULL, flaw.column().as_bytes())].concat()
        }
        Some((_, Decision::Stall)) => retry_after(100),
        Some((_, Decision::Escalate)) | None => vec![ESCALATE],
    }))
}

pub(super) fn recording_all(records: &[Record]) -> Vec<u8> {
    module(records.iter().map(|_| vec![RECORD]))
}

fn retry_after(milliseconds: u64) -> Vec<u8> {
    [vec![RETRY], field(BACKOFF, &milliseconds.to_le_bytes().repeat(2))].concat()
}

fn field(tag: u8, bytes: &[u8]) -> Vec<u8> {
    [&[tag][..], &(bytes.len() as u32).to_le_bytes(), bytes].concat()
}

fn module(by_position: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    // Slot 0 is for the settings, and slots 1 and 2 for the classes `transient` and `fatal`.
    let answers = [vec![1], retry_after(100), vec![ESCALATE]].into_iter().chain(by_position);
    let slots = answers.flat_map(|answer| {
        [answer.len() as u8].into_iter().chain(answer).chain(std::iter::repeat(0)).take(SLOT)
    });
    let data: String = slots.map(|byte| format!("\\{byte:02x}")).collect();
    wat::parse_str(format!(
        r#"(module
  (memory (export "memory") 3)
  (data (i32.const 0) "{data}")

  (func $answer (param $slot i32) (result i64)
    (local $at i32)
    (local.set $at (i32.mul (local.get $slot) (i32.const {SLOT})))
    (i64.or
      (i64.shl (i64.extend_i32_u (i32.add (local.get $at) (i32.const 1))) (i64.const 32))
      (i64.load8_u (local.get $at))))

  (func (export "remand_abi_v1"))
  (func (export "remand_buffer") (param i32) (result i32) (i32.const 0x10000))
  (func (export "remand_configure") (param i32) (result i64) (call $answer (i32.const 0)))

  (func (export "remand_decide") (param i32) (result i64)
    (local $class i32)
    (local.set $class (i32.load8_u offset=4 (i32.const 0x10000)))
    (call $answer
      (select
        (i32.add (i32.load offset=32 (i32.const 0x10000)) (i32.const 2))
        (i32.sub (local.get $class) (i32.const 1))
        (i32.eq (local.get $class) (i32.const 1))))))"#
    ))
    .unwrap()
}
