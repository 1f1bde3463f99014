//! The progress bar. It shows only on a terminal.

use indicatif::{ProgressBar, ProgressStyle};

use crate::Progress;

pub struct Bar(ProgressBar);

impl Bar {
    /// Shows a bar for as long as `work` takes.
    pub fn during<T>(work: impl FnOnce(&Self) -> T) -> T {
        let style = ProgressStyle::with_template("{msg:9} {wide_bar} {percent:>3}%, {eta} left")
            .expect("the template is valid");
        let bar = Self(ProgressBar::no_length().with_style(style));
        let result = work(&bar);
        bar.0.finish_and_clear();
        result
    }

    pub fn show(&self, progress: Progress) {
        self.0.set_length(progress.total);
        self.0.set_position(progress.done);
        self.0.set_message(progress.phase.to_owned());
    }
}
