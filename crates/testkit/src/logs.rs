//! Captures all that any crate logs, to prove that a secret is not among it.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Once;

use tracing_subscriber::filter::{LevelFilter, dynamic_filter_fn};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

thread_local! {
    static CAPTURED: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

/// Every event, span and `log` record on this thread while `work` runs, down to TRACE.
///
/// On a current-thread runtime, that takes in the tasks that it spawns. This installs the process's
/// subscriber, so nothing else in the test binary may.
pub async fn capture_logs(work: impl Future<Output = ()>) -> String {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let capturing = dynamic_filter_fn(|_, _| CAPTURED.with_borrow(Option::is_some));
        let layer = tracing_subscriber::fmt::layer()
            .with_ansi(false)
            .with_span_events(FmtSpan::FULL)
            .with_writer(|| Sink)
            .with_filter(capturing.with_max_level_hint(LevelFilter::TRACE));
        tracing_subscriber::registry().with(layer).init();
    });
    CAPTURED.set(Some(Vec::new()));
    work.await;
    String::from_utf8_lossy(&CAPTURED.take().unwrap_or_default()).into_owned()
}

struct Sink;

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        CAPTURED.with_borrow_mut(|captured| captured.iter_mut().for_each(|all| all.extend(bytes)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
