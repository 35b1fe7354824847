//! The cluster's objects, kept current by watches, so that a refresh lists nothing.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use bellows_core::{Change, Kind, Object, ObjectKey};

/// It cannot be a `Snapshot`: each study makes its own, under the controller's settings of the moment.
pub struct Mirror {
    /// Each with the list that last mentioned it.
    objects: BTreeMap<ObjectKey, (Object, u64)>,
    kinds: BTreeMap<&'static Kind, Progress>,
}

#[derive(Default)]
struct Progress {
    lists: u64,
    is_listed: bool,
    is_broken: bool,
    is_forbidden: bool,
}

impl Mirror {
    pub fn new(kinds: impl Iterator<Item = &'static Kind>) -> Self {
        let kinds = kinds.map(|kind| (kind, Progress::default())).collect();
        Self { objects: BTreeMap::new(), kinds }
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Upsert(object) => {
                let key = object.key();
                let list = self.of(key.kind).lists;
                self.objects.insert(key, (object, list));
            }
            Change::Remove(key) => drop(self.objects.remove(&key)),
            Change::ListStarted(kind) => {
                let progress = self.of(kind);
                progress.lists += 1;
                (progress.is_listed, progress.is_forbidden) = (false, false);
            }
            Change::ListEnded(kind) => {
                let progress = self.of(kind);
                (progress.is_listed, progress.is_broken) = (true, false);
                let lists = progress.lists;
                self.objects.retain(|key, (_, list)| key.kind != kind || *list == lists);
            }
            Change::Interrupted(kind) => self.of(kind).is_broken = true,
            Change::Resumed(kind) => self.of(kind).is_broken = false,
            Change::Forbidden(kind) => self.of(kind).is_forbidden = true,
        }
    }

    fn of(&mut self, kind: &'static Kind) -> &mut Progress {
        self.kinds.entry(kind).or_default()
    }

    pub fn forbidden(&self) -> Vec<&'static Kind> {
        self.kinds.iter().filter(|(_, it)| it.is_forbidden).map(|(kind, _)| *kind).collect()
    }

    /// Fails while a watch is broken, and gives nothing while a list is under way.
    pub fn objects(&self) -> Result<Option<Vec<Object>>> {
        let broken = self.kinds.iter().filter(|(_, it)| it.is_broken);
        let broken: Vec<_> = broken.map(|(kind, _)| kind.plural).collect();
        ensure!(
            broken.is_empty(),
            "the watch of {} is broken. The terminal of bellows ui has the API server's answer",
            if broken.len() > 3 { format!("{} kinds", broken.len()) } else { broken.join(", ") }
        );
        let is_whole = self.kinds.values().all(|it| it.is_listed);
        Ok(is_whole.then(|| self.objects.values().map(|(object, _)| object.clone()).collect()))
    }
}

#[cfg(test)]
mod tests {
    use bellows_core::pod::Detail;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_new_list_drops_what_it_does_not_mention() {
        let kind = &Kind::NODE;
        let node =
            |name| Object::from_json(kind, json!({"metadata": {"name": name}}), Detail::Full);
        let mut mirror = Mirror::new([kind].into_iter());
        let mut after = |changes: Vec<Change>| {
            changes.into_iter().for_each(|change| mirror.apply(change));
            mirror.objects().map_err(|error| error.to_string())
        };
        let (a, b) = (Change::Upsert(node("a")), Change::Upsert(node("b")));
        assert_eq!(after(vec![Change::ListStarted(kind), a, b.clone()]), Ok(None));
        assert_eq!(after(vec![Change::ListEnded(kind)]), Ok(Some(vec![node("a"), node("b")])));
        assert!(after(vec![Change::Interrupted(kind)]).unwrap_err().contains("watch of nodes"));
        let relisted = after(vec![Change::ListStarted(kind), b, Change::ListEnded(kind)]);
        assert_eq!(relisted, Ok(Some(vec![node("b")])));
    }
}
