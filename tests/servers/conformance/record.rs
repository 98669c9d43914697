//! The records that the scenarios send.

use serde_json::json;

/// The columns of a record, as a config declares them.
pub(super) const COLUMNS: &str = "
  { name = 'id', type = 'int' },
  { name = 'key', type = 'int' },
  { name = 'amount', type = 'int' },
  { name = 'remark', type = 'text' },
";

#[derive(Debug)]
pub(super) struct Record {
    /// From 1, so that it is also the record's line or sequence number.
    pub(super) id: u64,
    pub(super) flaw: Option<(Flaw, Decision)>,
    /// Whether it has ended an earlier run, and the policy was changed for it.
    pub(super) has_escalated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Flaw {
    /// Its `amount` is no number.
    Undecodable,
    /// It has a `remark`, which a sink refuses if it can.
    Refused,
}

/// What the policy says of a flaw.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Decision {
    Record,
    Drop,
    /// To retry with a null in the bad column.
    Repair,
    Escalate,
    /// To retry for ever, which holds the job at that record.
    Stall,
}

/// A record as a sink has it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Written {
    pub(super) id: u64,
    pub(super) amount: Option<u64>,
}

/// Reads a script such as `.u. r!..`, where spaces only show the batches.
///
/// `.` is a good record, `u` one that does not decode, and `r` one that the sink refuses (or another
/// `u`, if it refuses none). A bad one is recorded, unless a sign follows: `-` drops it, `+` repairs
/// it, `!` escalates and `~` stalls.
pub(super) fn parse(script: &str, sink_refuses: bool) -> Vec<Record> {
    let mut signs = script.chars().filter(|sign| *sign != ' ').peekable();
    let mut records = Vec::new();
    while let Some(sign) = signs.next() {
        let flaw = match sign {
            '.' => None,
            'r' if sink_refuses => Some(Flaw::Refused),
            'r' | 'u' => Some(Flaw::Undecodable),
            other => panic!("{other:?} is no record, in {script:?}"),
        };
        let decision = match signs.next_if(|sign| "-+!~".contains(*sign)) {
            Some('-') => Decision::Drop,
            Some('+') => Decision::Repair,
            Some('!') => Decision::Escalate,
            Some('~') => Decision::Stall,
            _ => Decision::Record,
        };
        let (id, flaw) = (records.len() as u64 + 1, flaw.map(|flaw| (flaw, decision)));
        records.push(Record { id, flaw, has_escalated: false });
    }
    records
}

/// Even records share a key, within batches and across them. Each odd one has its own, so that no
/// later record hides its loss.
pub(super) fn key_of(id: u64) -> u64 {
    if id.is_multiple_of(2) { 0 } else { id }
}

impl Flaw {
    pub(super) fn column(self) -> &'static str {
        match self {
            Flaw::Undecodable => "amount",
            Flaw::Refused => "remark",
        }
    }
}

impl Record {
    /// Its bytes in any source.
    pub(super) fn json(&self) -> String {
        let mut json = json!({ "id": self.id, "key": key_of(self.id), "amount": self.amount() });
        if let Some((flaw, _)) = self.flaw {
            json[flaw.column()] = "bad".into();
        }
        json.to_string()
    }

    /// What a sink is to get of it.
    pub(super) fn written(&self) -> Option<Written> {
        let amount = match self.flaw {
            None | Some((Flaw::Refused, Decision::Repair)) => Some(self.amount()),
            Some((Flaw::Undecodable, Decision::Repair)) => None,
            Some(_) => return None,
        };
        Some(Written { id: self.id, amount })
    }

    pub(super) fn decision(&self) -> Option<Decision> {
        self.flaw.map(|(_, decision)| decision)
    }

    pub(super) fn repair_instead(&mut self) {
        self.has_escalated = self.decision() == Some(Decision::Escalate);
        self.flaw = self.flaw.map(|(flaw, _)| (flaw, Decision::Repair));
    }

    fn amount(&self) -> u64 {
        1000 + self.id
    }
}
