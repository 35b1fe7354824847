//! A control plane's files.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// A temporary folder that outlives a failed test.
pub(super) struct Folder {
    directory: TempDir,
    keep: AtomicBool,
    next_number: AtomicUsize,
}

impl Folder {
    pub(super) fn new() -> Result<Self> {
        let directory = TempDir::with_prefix("bellows-control-plane-")
            .context("cannot create a temporary folder")?;
        Ok(Self { directory, keep: AtomicBool::new(false), next_number: AtomicUsize::new(1) })
    }

    pub(super) fn path(&self) -> &Path {
        self.directory.path()
    }

    /// A path that no earlier call gave, so that a restarted program keeps its old log.
    pub(super) fn fresh(&self, name: &str) -> PathBuf {
        self.path().join(format!("{:02}-{name}", self.next_number.fetch_add(1, Ordering::Relaxed)))
    }

    pub(super) fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.fresh(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    pub(super) fn keep(&self) {
        self.keep.store(true, Ordering::Relaxed);
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if std::thread::panicking() || *self.keep.get_mut() {
            self.directory.disable_cleanup(true);
            // etcd preallocates over 100 MB, and tells nothing that the logs do not.
            let _ = fs::remove_dir_all(self.path().join(super::server::ETCD_DATA));
            eprintln!("the control plane's logs are kept in {}", self.path().display());
        }
    }
}
