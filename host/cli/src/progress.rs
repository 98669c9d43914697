//! A load's progress bar and notes, on standard error. The bar shows only on a terminal.

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use remand_service::{Counts, Watcher};
use remand_terminal::{escaped, tell};

pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub(crate) fn new() -> Progress {
        Progress(ProgressBar::hidden())
    }
}

impl Watcher for Progress {
    fn started(&mut self, file: &str, size: Option<u64>) {
        self.0.finish_and_clear();
        let (bar, template) = match size {
            Some(size) => {
                (ProgressBar::new(size), "{prefix} {wide_bar} {percent:>3}% {msg}, {eta} left")
            }
            None => (ProgressBar::no_length(), "{prefix} {bytes} {msg}"),
        };
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        self.0 = bar.with_style(style).with_prefix(escaped(file));
    }

    fn note(&mut self, note: &str) {
        self.0.suspend(|| tell(format_args!("note: {note}")));
    }

    fn progress(&mut self, bytes: u64, counts: &Counts) {
        let (written, failed) =
            (HumanCount(counts.written), HumanCount(counts.recorded + counts.dropped));
        self.0.set_message(match counts.waiting {
            0 => format!("{written} written, {failed} failed"),
            waiting => {
                format!("{written} written, {failed} failed, {} waiting", HumanCount(waiting))
            }
        });
        self.0.set_position(bytes);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
