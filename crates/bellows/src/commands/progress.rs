//! One line on a terminal that says how far long work has got.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use bellows_files::{Reading, printable};
use parking_lot::Mutex;

/// Work that is over sooner shows nothing.
const EVERY: Duration = Duration::from_millis(500);
/// A line that wraps could not be written over.
const LONGEST_NAME: usize = 40;

/// Writes over its own line on standard error, if that is a terminal, and clears it when dropped.
pub struct Progress {
    is_terminal: bool,
    line: Mutex<Line>,
}

#[derive(Default)]
struct Line {
    /// When it was last written, or else when the work began.
    since: Option<Instant>,
    width: usize,
}

impl Progress {
    pub fn new() -> Self {
        Self { is_terminal: io::stderr().is_terminal(), line: Mutex::default() }
    }

    /// For the reader of files.
    pub fn of_reading() -> impl Fn(Reading) + Send + Sync {
        let progress = Self::new();
        move |reading| progress.show(|| describe(reading))
    }

    /// Call it often: it asks for the text only when that is due.
    pub fn show(&self, text: impl FnOnce() -> String) {
        let mut line = self.line.lock();
        if self.is_terminal && line.since.get_or_insert_with(Instant::now).elapsed() >= EVERY {
            line.replace(&text());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        let line = self.line.get_mut();
        if line.width > 0 {
            line.replace("");
        }
    }
}

impl Line {
    fn replace(&mut self, text: &str) {
        let blanks = " ".repeat(self.width);
        // If the terminal has gone, the work goes on without it.
        drop(io::stderr().write_all(format!("\r{blanks}\r{text}").as_bytes()));
        *self = Self { since: Some(Instant::now()), width: text.chars().count() };
    }
}

fn describe(Reading { file, bytes, size }: Reading) -> String {
    let name: String =
        printable(file.rsplit('/').next().unwrap_or(file)).chars().take(LONGEST_NAME).collect();
    let of_size = size.map(|size| format!(" of {}", size.div_ceil(1 << 20))).unwrap_or_default();
    format!("reading {name}: {}{of_size} MiB", bytes >> 20)
}
