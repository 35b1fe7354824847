//! Tells the files that are a cluster from those that change it, so that one reading gives the
//! cluster both with and without the change.

use bellows_core::ObjectKey;
use bellows_files::Document;

use super::World;

/// A cluster without the files that change it.
pub struct Baseline {
    /// The cluster.
    pub world: World,
    /// The names of those files.
    pub files: Vec<String>,
}

/// Holds back the documents of each file until one of them shows that the file is of a cluster.
#[derive(Default)]
pub(super) struct Changes {
    held: Vec<Document>,
    /// The last file that has turned out to be.
    cluster_file: Option<String>,
}

impl Changes {
    /// Whether the document is of a file that is known to hold a cluster.
    pub(super) fn is_of_cluster(&self, document: &Document) -> bool {
        self.cluster_file.as_deref() == Some(document.file())
    }

    pub(super) fn hold(&mut self, document: Document) {
        self.held.push(document);
    }

    /// Takes the file of this document for a cluster's, and returns what it has had so far.
    pub(super) fn release(&mut self, document: Document) -> Vec<Document> {
        let own = self.held.iter().rev().take_while(|it| it.file() == document.file()).count();
        let mut released = self.held.split_off(self.held.len() - own);
        self.cluster_file = Some(document.file().to_owned());
        released.push(document);
        released
    }

    pub(super) fn has_cluster(&self) -> bool {
        self.cluster_file.is_some()
    }

    pub(super) fn files(&self) -> Vec<String> {
        let by_file = self.held.chunk_by(|a, b| a.file() == b.file());
        by_file.map(|documents| documents[0].file().to_owned()).collect()
    }

    pub(super) fn into_documents(self) -> Vec<Document> {
        self.held
    }
}

impl World {
    /// Whether only a cluster's own file would hold this. An object with a UID that has been read
    /// before is an edited copy.
    pub(super) fn shows_a_cluster(&self, document: &Document) -> bool {
        let kind = document.text("kind");
        let is_known = || {
            let [namespace, name] =
                ["metadata.namespace", "metadata.name"].map(|it| document.text(it));
            let mut kinds = self.kinds.iter().filter(|it| it.name == kind);
            kinds.any(|kind| self.objects.contains_key(&ObjectKey::new(kind, namespace, name)))
        };
        matches!(kind, "Node" | "Snapshot")
            || (kind == "Pod" && !document.text("spec.nodeName").is_empty())
            || !(document.text("metadata.uid").is_empty() || is_known())
    }

    /// A copy of all that has been read, but for a snapshot's recording.
    pub(super) fn fork(&self) -> Self {
        Self {
            group_files: self.group_files.clone(),
            kinds: self.kinds.clone(),
            detail: self.detail,
            objects: self.objects.clone(),
            owned: self.owned.clone(),
            ..Self::default()
        }
    }
}
