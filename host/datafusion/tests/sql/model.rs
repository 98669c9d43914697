//! Random expressions over a [`Record`], as SQL and with their meaning worked out in Rust.

use std::fmt;

use fastrand::Rng;

use crate::oracle::Record;

#[derive(Clone)]
pub(crate) enum Number {
    A,
    B,
    Cast,
    Quotient(Box<Number>, Box<Number>),
    Sum(Box<Number>, Box<Number>),
    OrSeven(Box<Number>),
    Case(Box<Condition>, Box<Number>, Box<Number>),
}

#[derive(Clone)]
pub(crate) enum Condition {
    IsDigits,
    IsShort,
    HasDivisor,
    Exceeds(Number, i64),
    IsNull(Number),
    /// False if the first holds, and otherwise the second.
    Unless(Box<Condition>, Box<Condition>),
}

/// One record's evaluation. A part that fails is null, as after a repair.
pub(crate) struct Trial<'a> {
    pub(crate) record: &'a Record,
    pub(crate) has_failed: bool,
}

impl Number {
    pub(crate) fn random(depth: u8, random: &mut Rng) -> Number {
        if depth == 0 {
            return random.choice([Number::A, Number::B, Number::fallible()[0].clone()]).unwrap();
        }
        let operand = |random: &mut Rng| Box::new(Number::random(depth - 1, random));
        match random.u8(..7) {
            0 | 1 => random.choice(Number::fallible()).unwrap(),
            2 => Number::Quotient(operand(random), operand(random)),
            3 => Number::Sum(operand(random), operand(random)),
            4 => Number::OrSeven(operand(random)),
            _ => {
                let when = Box::new(Condition::random(depth - 1, random));
                Number::Case(when, operand(random), operand(random))
            }
        }
    }

    fn fallible() -> [Number; 2] {
        [Number::Cast, Number::Quotient(Box::new(Number::A), Box::new(Number::B))]
    }
}

impl Condition {
    pub(crate) fn random(depth: u8, random: &mut Rng) -> Condition {
        let operand = |random: &mut Rng| Box::new(Condition::random(depth - 1, random));
        match random.u8(..7) {
            0 | 1 => Condition::protective(random),
            2 => Condition::IsNull(random.choice(Number::fallible()).unwrap()),
            3 if depth > 0 => Condition::Unless(operand(random), operand(random)),
            _ => Condition::Exceeds(Number::random(depth, random), random.i64(-99..20)),
        }
    }

    /// One that never fails, and excludes some records that would.
    pub(crate) fn protective(random: &mut Rng) -> Condition {
        random.choice([Condition::IsDigits, Condition::IsShort, Condition::HasDivisor]).unwrap()
    }
}

impl Trial<'_> {
    pub(crate) fn number(&mut self, number: &Number) -> Option<i64> {
        match number {
            Number::A => self.record.a,
            Number::B => self.record.b,
            Number::Cast => {
                self.checked(self.record.s.as_ref()?.parse::<i32>().ok().map(i64::from))
            }
            Number::Quotient(left, right) => {
                let (left, right) = self.number(left).zip(self.number(right))?;
                self.checked(left.checked_div(right))
            }
            Number::Sum(left, right) => {
                self.number(left).zip(self.number(right)).map(|it| it.0.wrapping_add(it.1))
            }
            Number::OrSeven(number) => self.number(number).or(Some(7)),
            Number::Case(when, then, otherwise) => {
                let taken = if self.holds(when) { then } else { otherwise };
                self.number(taken)
            }
        }
    }

    pub(crate) fn holds(&mut self, condition: &Condition) -> bool {
        let Record { b, s, .. } = self.record;
        match condition {
            Condition::IsDigits => s.as_ref().is_some_and(|s| s.parse::<u64>().is_ok()),
            Condition::IsShort => s.as_ref().is_some_and(|s| s.len() < 3),
            Condition::HasDivisor => b.is_some_and(|b| b > 0),
            Condition::Exceeds(number, bar) => self.number(number).is_some_and(|it| it > *bar),
            Condition::IsNull(number) => self.number(number).is_none(),
            Condition::Unless(first, second) => !self.holds(first) && self.holds(second),
        }
    }

    /// A record that some condition excludes without failing is no failure.
    pub(crate) fn meets_all(&mut self, conditions: &[Condition]) -> bool {
        let outcome = |condition| {
            let mut alone = Trial { record: self.record, has_failed: false };
            (alone.holds(condition), alone.has_failed)
        };
        let outcomes: Vec<_> = conditions.iter().map(outcome).collect();
        if outcomes.contains(&(false, false)) {
            return false;
        }
        self.has_failed |= outcomes.iter().any(|(_, has_failed)| *has_failed);
        outcomes.iter().all(|(holds, _)| *holds)
    }

    fn checked(&mut self, result: Option<i64>) -> Option<i64> {
        self.has_failed |= result.is_none();
        result
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Number::A => write!(f, "a"),
            Number::B => write!(f, "b"),
            Number::Cast => write!(f, "s::int"),
            Number::Quotient(left, right) => write!(f, "({left} / {right})"),
            Number::Sum(left, right) => write!(f, "({left} + {right})"),
            Number::OrSeven(number) => write!(f, "coalesce({number}, 7)"),
            Number::Case(when, then, otherwise) => {
                write!(f, "CASE WHEN {when} THEN {then} ELSE {otherwise} END")
            }
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Condition::IsDigits => write!(f, "s ~ '^[0-9]+$'"),
            Condition::IsShort => write!(f, "length(s) < 3"),
            Condition::HasDivisor => write!(f, "b > 0"),
            Condition::Exceeds(number, bar) => write!(f, "{number} > {bar}"),
            Condition::IsNull(number) => write!(f, "{number} IS NULL"),
            Condition::Unless(first, second) => {
                write!(f, "CASE WHEN {first} THEN false WHEN {second} THEN true ELSE false END")
            }
        }
    }
}
