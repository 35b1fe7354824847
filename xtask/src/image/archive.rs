//! A tar file that is the same wherever and whenever it is made: root owns all, and no time is kept.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use tar::{Builder, EntryType, Header};

pub struct Archive {
    tar: Builder<Vec<u8>>,
    folders: BTreeSet<PathBuf>,
}

impl Archive {
    pub fn new() -> Self {
        Self { tar: Builder::new(Vec::new()), folders: BTreeSet::new() }
    }

    /// Adds the folders above it too.
    pub fn file(&mut self, path: &str, mode: u32, contents: &[u8]) -> io::Result<()> {
        let above: Vec<&Path> = Path::new(path).ancestors().skip(1).collect();
        for folder in above.into_iter().rev().skip(1) {
            self.folder(folder, 0o755)?;
        }
        self.tar.append_data(&mut header(EntryType::Regular, mode, contents), path, contents)
    }

    pub fn folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        if !self.folders.insert(path.to_owned()) {
            return Ok(());
        }
        self.tar.append_data(&mut header(EntryType::Directory, mode, &[]), path, io::empty())
    }

    pub fn link(&mut self, path: &str, target: &str) -> io::Result<()> {
        self.tar.append_link(&mut header(EntryType::Symlink, 0o777, &[]), path, target)
    }

    pub fn finish(self) -> io::Result<Vec<u8>> {
        self.tar.into_inner()
    }
}

fn header(kind: EntryType, mode: u32, contents: &[u8]) -> Header {
    let mut header = Header::new_ustar();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(contents.len() as u64);
    header.set_uid(0);
    header.set_gid(0);
    header
}
