//! Noticing messages that left the stream before any worker was given them.

use std::time::{Duration, Instant};

use super::consumer::Place;

const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

/// For a consumer that is given its whole stream. There each message takes one delivery or more, to
/// whichever worker, so the stream's numbers outrun the consumer's only where messages are missing.
pub(super) struct Gaps {
    last: Option<Place>,
    untold: u64,
    told: Option<Instant>,
}

impl Gaps {
    /// What a stream lost before the consumer's first delivery was never the consumer's.
    pub(super) fn after(delivered: Place) -> Gaps {
        Gaps { last: (delivered.consumer_seq > 0).then_some(delivered), untold: 0, told: None }
    }

    /// Takes note of a message's first delivery.
    pub(super) fn pass(&mut self, place: Place) {
        // A consumer whose numbers go back was made anew, or lost its place in a crash.
        if let Some(last) = self.last.filter(|last| last.consumer_seq < place.consumer_seq) {
            if place.stream_seq <= last.stream_seq {
                return;
            }
            let deliveries = place.consumer_seq - last.consumer_seq;
            self.untold += (place.stream_seq - last.stream_seq).saturating_sub(deliveries);
        }
        self.last = Some(place);
    }

    pub(super) fn warn_now_and_then(&mut self) {
        if self.told.is_none_or(|told| told.elapsed() > BETWEEN_WARNINGS) {
            self.warn();
        }
    }

    fn warn(&mut self) {
        if self.untold > 0 {
            tracing::warn!(
                messages = std::mem::take(&mut self.untold),
                "messages left the stream before they were delivered, by its limits or a deletion"
            );
            self.told = Some(Instant::now());
        }
    }
}

impl Drop for Gaps {
    fn drop(&mut self) {
        self.warn();
    }
}
