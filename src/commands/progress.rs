//! Progress on stderr: a bar on a terminal, and a log line now and then anywhere else.

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

const LINE_EVERY: Duration = Duration::from_secs(10);

/// Each cache of several has a bar of its own.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// The bar is cleared when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    what: &'static str,
    last_line: Mutex<Instant>,
}

/// Starts counting `what`, such as "records read", towards `total` if that is known.
pub fn progress(what: &'static str, total: Option<u64>) -> Progress {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {human_pos}/{human_len} {msg}, {per_sec:0}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {human_pos} {msg}"),
    };
    let style = ProgressStyle::with_template(template).expect("both templates are valid");
    let bar = BARS.add(bar).with_style(style).with_message(what).with_finish(ProgressFinish::AndClear);
    Progress { bar, what, last_line: Mutex::new(Instant::now()) }
}

impl Progress {
    pub fn set(&self, done: u64) {
        self.bar.set_position(done);
        if self.bar.is_hidden()
            && let Ok(mut last_line) = self.last_line.try_lock()
            && last_line.elapsed() >= LINE_EVERY
        {
            *last_line = Instant::now();
            tracing::info!(done, total = self.bar.length(), "{}", self.what);
        }
    }
}
