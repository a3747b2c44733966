//! Watching a file or folder of manifests.
//!
//! Files are compared through their links, so a rename, a swapped symlink and a write in place all
//! look alike. A change is read once the files have held still for a moment, and only the objects
//! of the changed files are passed on.

mod tree;
mod unreadable;
mod watcher;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use foldhash::HashMap;
use tokio::sync::mpsc;

use self::tree::Tree;
pub(crate) use self::unreadable::Unreadable;
use self::watcher::Watcher;
use super::{Batch, manifest};
use crate::Options;
use crate::objects::{Event, Kind, Name, Object};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Long enough for an editor to finish saving.
const DEBOUNCE: Duration = Duration::from_millis(40);
/// The key of a failed scan among the unreadable files. The root itself may be one of those.
const WHOLE_TREE: &str = "";

/// Starts a thread that watches `root`, which must be readable now.
pub(super) fn watch(
    root: PathBuf,
    options: &Options,
    batches: mpsc::Sender<Batch>,
) -> io::Result<Unreadable> {
    let (mut tree, mut changed) = (Tree::new(root, Watcher::new()), BTreeSet::new());
    tree.scan(&mut changed)?;
    let mut files = Files {
        namespace: options.namespace.clone(),
        settings: options.settings.clone(),
        ..Files::default()
    };
    let unreadable = files.unreadable.clone();
    thread::Builder::new().name("manifests".into()).spawn(move || {
        loop {
            if let Some(batch) = files.read(changed, &tree)
                && batches.blocking_send(batch).is_err()
            {
                return;
            }
            match next_change(&mut tree, &batches, &files.unreadable) {
                Some(next) => changed = next,
                None => return,
            }
        }
    })?;
    Ok(unreadable)
}

/// Waits until some files have changed and all hold still; `None` once nobody listens.
fn next_change(
    tree: &mut Tree,
    batches: &mpsc::Sender<Batch>,
    unreadable: &Unreadable,
) -> Option<BTreeSet<PathBuf>> {
    let (mut changed, mut failures, mut pause) = (BTreeSet::new(), 0_u32, POLL_INTERVAL);
    while !batches.is_closed() {
        thread::sleep(pause);
        let started = Instant::now();
        let outcome = tree.scan(&mut changed);
        // Polling a vast folder takes at most a twentieth of a core.
        pause = POLL_INTERVAL.max(started.elapsed() * 20);
        if outcome.is_ok() && std::mem::take(&mut failures) >= 2 {
            unreadable.clear(Path::new(WHOLE_TREE));
        }
        match outcome {
            Ok(true) => pause = DEBOUNCE,
            Ok(false) if changed.is_empty() => {}
            Ok(false) => return Some(changed),
            Err(error) => {
                failures = failures.saturating_add(1);
                if failures == 2 {
                    let root = tree.root().display();
                    let message =
                        format!("cannot read {root}: {error}; the last content stays in service");
                    unreadable.report(Path::new(WHOLE_TREE), message);
                }
            }
        }
    }
    None
}

/// The manifests in and below `root`.
pub(super) fn list(root: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let mut files = BTreeSet::new();
    Tree::new(root.to_owned(), None).scan(&mut files)?;
    Ok(files)
}

/// Hidden names are editors' scratch files and the kubelet's `..data`.
fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

type Key = (Kind, Name);

/// The last good content of each file.
#[derive(Default)]
struct Files {
    namespace: Option<String>,
    /// The settings ConfigMap, which is read whatever its namespace.
    settings: Option<Name>,
    contents: HashMap<Arc<Path>, Vec<Key>>,
    /// The files that define each object, in the order of their paths. The last one wins.
    definitions: BTreeMap<Key, Vec<(Arc<Path>, Object)>>,
    has_reported: bool,
    unreadable: Unreadable,
}

impl Files {
    /// Reads the `changed` files. There is no first batch while every file is broken.
    fn read(&mut self, changed: BTreeSet<PathBuf>, tree: &Tree) -> Option<Batch> {
        let mut touched = Vec::new();
        // Objects are withdrawn first, so that one which has moved does not count as a duplicate.
        let mut added = Vec::new();
        for path in changed {
            match tree.has(&path).then(|| manifest::read(&path)).transpose() {
                Ok(objects) => {
                    self.unreadable.clear(&path);
                    touched.extend(self.withdraw(&path));
                    added.extend(objects.map(|objects| (Arc::from(path), objects)));
                }
                Err(error) => {
                    let consequence = if self.contents.contains_key(&*path) {
                        "the file's last good content stays in service"
                    } else {
                        "nothing in the file is served"
                    };
                    self.unreadable.report(&path, format!("{error}; {consequence}"));
                }
            }
        }
        for (path, objects) in added {
            let keys = self.define(&path, objects);
            touched.extend_from_slice(&keys);
            self.contents.insert(path, keys);
        }
        touched.sort_unstable();
        touched.dedup();
        let event = |key: Key| match self.definitions.get(&key).and_then(|all| all.last()) {
            Some((_, object)) => Event::Apply(key.1, object.clone()),
            None => Event::Delete(key.0, key.1),
        };
        self.has_reported |= tree.is_empty() || !self.contents.is_empty();
        self.has_reported.then(|| touched.into_iter().map(event).collect())
    }

    fn withdraw(&mut self, path: &Path) -> Vec<Key> {
        let keys = self.contents.remove(path).unwrap_or_default();
        for key in &keys {
            if let Some(all) = self.definitions.get_mut(key) {
                all.retain(|(file, _)| **file != *path);
                if all.is_empty() {
                    self.definitions.remove(key);
                }
            }
        }
        keys
    }

    fn define(&mut self, path: &Arc<Path>, mut objects: Vec<(Name, Object)>) -> Vec<Key> {
        objects.retain(|(name, object)| self.is_watched(object.kind(), name));
        let define = |(name, object): (Name, Object)| {
            let kind = object.kind();
            let all = self.definitions.entry((kind, name.clone())).or_default();
            all.reserve_exact(1);
            all.insert(all.partition_point(|(file, _)| file <= path), (Arc::clone(path), object));
            if let [_, .., (last, _)] = &**all {
                tracing::warn!(
                    "{}: {kind:?} {name} is defined again; the later one wins",
                    last.display()
                );
            }
            (kind, name)
        };
        objects.into_iter().map(define).collect()
    }

    fn is_watched(&self, kind: Kind, name: &Name) -> bool {
        kind != Kind::Namespace
            && is_watched(kind, name, self.namespace.as_deref(), self.settings.as_ref())
    }
}

/// Whether an object counts if `--watch-namespace` is `only`. The `settings` always do.
pub(super) fn is_watched(
    kind: Kind,
    name: &Name,
    only: Option<&str>,
    settings: Option<&Name>,
) -> bool {
    name.namespace().is_empty()
        || (kind == Kind::ConfigMap && settings == Some(name))
        || only.is_none_or(|only| only == name.namespace())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_changed_files_objects_are_passed_on_and_the_last_definition_wins() {
        let folder = tempfile::tempdir().unwrap();
        let mut tree = Tree::new(folder.path().to_owned(), Watcher::new());
        let mut files = Files::default();
        let mut write = |file: &str, names: &[&str]| {
            let map =
                |name| format!("kind: ConfigMap\nmetadata: {{name: {name}, uid: {file}}}\n---\n");
            fs::write(folder.path().join(file), names.iter().map(map).collect::<String>()).unwrap();
            let mut changed = BTreeSet::new();
            tree.scan(&mut changed).unwrap();
            let describe = |event| match event {
                Event::Apply(name, Object::ConfigMap(map)) => {
                    format!("{name} {}", map.uid.as_ref().unwrap())
                }
                other => format!("{other:?}"),
            };
            files.read(changed, &tree).unwrap().into_iter().map(describe).collect::<Vec<_>>()
        };
        assert_eq!(write("b.yaml", &["one", "two"]), ["default/one b.yaml", "default/two b.yaml"]);
        assert_eq!(write("a.yaml", &["one"]), ["default/one b.yaml"]);
        assert_eq!(
            write("b.yaml", &[]),
            ["default/one a.yaml", "Delete(ConfigMap, \"default/two\")"]
        );
    }
}
