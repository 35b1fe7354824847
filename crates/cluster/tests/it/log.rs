//! What the code under test logs. Each test has a thread, and so a log, of its own.

use std::cell::RefCell;
use std::io::{self, Write};

use tracing::Level;

thread_local! {
    static TEXT: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub struct Log;

impl Log {
    pub fn capture() -> Self {
        // The error only says that another test came first.
        drop(
            tracing_subscriber::fmt().with_max_level(Level::DEBUG).with_writer(|| Self).try_init(),
        );
        Self
    }

    pub fn text(&self) -> String {
        TEXT.with_borrow(|text| String::from_utf8_lossy(text).into_owned())
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        TEXT.with_borrow_mut(|text| text.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
