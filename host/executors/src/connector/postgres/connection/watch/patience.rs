//! How long one silence may last. It counts rounds and not the clock, so the time for which this
//! process was itself suspended is not held against the server.

use std::time::{Duration, Instant};

use super::look::Sign;

const ROUNDS_IF_STOPPED: u32 = 3;
const ROUNDS_IF_UNCLEAR: u32 = 12;
/// A backend that froze in mid-statement looks busy for ever.
const LIMIT_IF_WORKING: Duration = Duration::from_secs(60 * 60);
const CUT_IS_REMEMBERED: Duration = Duration::from_secs(60 * 60);

/// A wait that was given up.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cut {
    after: Duration,
    at: Instant,
}

pub(super) struct Patience {
    round: Duration,
    /// Twice the last cut, so that work which we took for stopped gets through in the end.
    at_least: Duration,
    rounds: u32,
    rounds_since_work: u32,
    rounds_stopped: u32,
}

impl Patience {
    /// For a silence that has lasted one round.
    pub(super) fn new(round: Duration, last_cut: Option<Cut>, now: Instant) -> Patience {
        let recent = last_cut.filter(|cut| now - cut.at < CUT_IS_REMEMBERED);
        let at_least = recent.map_or(Duration::ZERO, |cut| cut.after.saturating_mul(2));
        Patience { round, at_least, rounds: 1, rounds_since_work: 1, rounds_stopped: 1 }
    }

    /// Counts one more round.
    pub(super) fn spend(&mut self, sign: Sign, now: Instant) -> Option<Cut> {
        self.rounds += 1;
        (self.rounds_since_work, self.rounds_stopped) = match sign {
            Sign::Working => (0, 0),
            Sign::Unclear => (self.rounds_since_work + 1, 0),
            Sign::Stalled | Sign::Unreachable => {
                (self.rounds_since_work + 1, self.rounds_stopped + 1)
            }
        };
        let is_spent = self.rounds_stopped >= ROUNDS_IF_STOPPED
            || self.rounds_since_work >= ROUNDS_IF_UNCLEAR
            || self.waited() >= LIMIT_IF_WORKING;
        (is_spent && self.waited() >= self.at_least).then(|| Cut { after: self.waited(), at: now })
    }

    pub(super) fn waited(&self) -> Duration {
        self.round.saturating_mul(self.rounds)
    }

    /// True ever more rarely.
    pub(super) fn is_worth_a_word(&self) -> bool {
        self.rounds.is_power_of_two()
    }
}

#[cfg(test)]
mod tests {
    use super::Sign::{Stalled, Unclear, Unreachable, Working};
    use super::*;

    /// The signs repeat for ever.
    fn cut(signs: &[Sign], last_cut: Option<Cut>, now: Instant) -> Cut {
        let mut patience = Patience::new(Duration::from_secs(10), last_cut, now);
        signs.iter().cycle().find_map(|sign| patience.spend(*sign, now)).unwrap()
    }

    #[test]
    fn each_sign_has_its_limit() {
        let limits: [(&[Sign], u64); 6] = [
            (&[Unreachable], 30),
            (&[Stalled], 30),
            (&[Unclear], 120),
            (&[Unclear, Stalled], 120),
            (&[Working], 3600),
            (&[Working, Stalled, Unreachable], 3600),
        ];
        for (signs, seconds) in limits {
            assert_eq!(cut(signs, None, Instant::now()).after.as_secs(), seconds, "{signs:?}");
        }
    }

    #[test]
    fn a_cut_doubles_the_next_limit_for_a_while() {
        let now = Instant::now();
        let first = Some(cut(&[Unclear], None, now));
        assert_eq!(cut(&[Unclear], first, now).after.as_secs(), 240);
        assert_eq!(cut(&[Unclear], first, now + CUT_IS_REMEMBERED).after.as_secs(), 120);
    }
}
