//! How much to ask the broker for at once.
//!
//! The broker sends all that is asked for without waiting. What the link cannot carry yet queues up
//! there: its deadlines run, answers wait behind it, and in the end the broker drops the connection
//! as a slow consumer. So a worker asks for what has been arriving in about a second.

use std::time::{Duration, Instant};

const FIRST_WINDOW: usize = 64 << 10;
const MIN_WINDOW: usize = 16 << 10;
const MAX_WINDOW: usize = 16 << 20;
const GROWTH: usize = 4;
/// How long the window stays small after it may have cost the connection.
const WARINESS: Duration = Duration::from_secs(600);

pub(super) struct Pace {
    /// The bytes to have on their way.
    window: usize,
    message_bytes: usize,
    /// How long a window should take to arrive.
    target: Duration,
    last_asked: usize,
    /// A bound on the window, and when it was set.
    ceiling: Option<(usize, Instant)>,
}

/// How one pull's messages came.
#[derive(Default)]
pub(super) struct Arrivals {
    pub(super) messages: usize,
    pub(super) bytes: usize,
    /// The time and size of the first. The clock starts there, so that latency is not taken for slowness.
    first: Option<(Instant, usize)>,
    span: Duration,
}

impl Arrivals {
    pub(super) fn add(&mut self, bytes: usize, now: Instant) {
        self.span = now - self.first.get_or_insert((now, bytes)).0;
        self.messages += 1;
        self.bytes += bytes;
    }
}

impl Pace {
    /// `message_bytes` is a first guess.
    pub(super) fn new(ack_wait: Duration, message_bytes: usize) -> Pace {
        Pace {
            window: FIRST_WINDOW,
            message_bytes: message_bytes.max(1),
            target: (ack_wait / 4).clamp(Duration::from_millis(250), Duration::from_secs(1)),
            last_asked: 0,
            ceiling: None,
        }
    }

    /// How many messages to ask for, and the bytes that they are expected to take. One at least.
    pub(super) fn ask(&mut self, max_messages: usize, max_bytes: usize) -> (usize, usize) {
        self.ceiling.take_if(|(_, since)| since.elapsed() > WARINESS);
        let bytes = self.window.min(max_bytes).min(self.ceiling.map_or(usize::MAX, |it| it.0));
        let messages = (bytes / self.message_bytes).min(max_messages).max(1);
        self.last_asked = messages * self.message_bytes;
        (messages, self.last_asked)
    }

    pub(super) fn learn(&mut self, arrivals: &Arrivals) {
        let Some((_, first_bytes)) = arrivals.first else { return };
        self.message_bytes = (arrivals.bytes / arrivals.messages).max(1);
        let timed_bytes = (arrivals.bytes - first_bytes) as f64;
        let in_time = match arrivals.span.is_zero() {
            true => usize::MAX,
            false => (timed_bytes * self.target.div_duration_f64(arrivals.span)) as usize,
        };
        let window = match arrivals.span > self.target {
            true => in_time,
            // A few bytes say little of a link, however fast they come.
            false => in_time.min(GROWTH * arrivals.bytes).max(self.window),
        };
        self.window = window.clamp(MIN_WINDOW, MAX_WINDOW);
    }

    /// The next message is larger than `bytes`.
    pub(super) fn expect_more_than(&mut self, bytes: usize) {
        self.message_bytes = bytes.max(self.message_bytes);
    }

    /// The broker does not say when it drops a slow consumer, so any lost connection may be that.
    pub(super) fn lost_connection(&mut self) {
        self.ceiling = Some(((self.last_asked / GROWTH).max(MIN_WINDOW), Instant::now()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The messages asked for in the last of many pulls over a link.
    fn settled(pace: &mut Pace, message_bytes: usize, bytes_per_second: f64) -> usize {
        let (start, mut asked) = (Instant::now(), 0);
        for _ in 0..10 {
            (asked, _) = pace.ask(2000, usize::MAX);
            let mut arrivals = Arrivals::default();
            for sent in (0..asked).map(|message| (message * message_bytes) as f64) {
                arrivals
                    .add(message_bytes, start + Duration::from_secs_f64(sent / bytes_per_second));
            }
            pace.learn(&arrivals);
        }
        asked
    }

    #[test]
    fn a_pull_is_a_whole_batch_on_a_fast_link_and_a_seconds_worth_on_a_slow_one() {
        let mut pace = Pace::new(Duration::from_secs(30), 100);
        assert_eq!(settled(&mut pace, 8000, 1e9), 2000);
        assert_eq!(settled(&mut pace, 8000, 2.5e6), 312);
        assert_eq!(settled(&mut pace, 1 << 20, 1e5), 1);
        assert_eq!(settled(&mut pace, 8000, 1e9), 2000);
        pace.lost_connection();
        assert_eq!(settled(&mut pace, 8000, 1e9), 500);
    }
}
