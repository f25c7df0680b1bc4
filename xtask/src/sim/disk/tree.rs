//! The directories, and the creates, renames and removes that are not durable yet.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use rustix::io::Errno;

use super::file::{File, Luck};

pub type Inode = usize;

const ROOT: Inode = 0;

/// A name in a directory.
pub type DirEntry = (Inode, String);

#[derive(Clone, Debug, Default)]
struct Dir {
    cached: BTreeMap<String, Inode>,
    durable: BTreeMap<String, Inode>,
}

#[derive(Clone, Debug)]
enum Node {
    File(File),
    Dir(Dir),
}

/// A create or a link has only `to`, a remove only `from`, and a rename both. Each is atomic.
#[derive(Clone, Debug)]
struct Relink {
    node: Inode,
    from: Option<DirEntry>,
    to: Option<DirEntry>,
    /// In an exchange, what was at `to` and goes to `from`.
    displaced: Option<Inode>,
}

/// A whole file system. A clone shares every node until that changes, so it is cheap.
#[derive(Clone, Debug)]
pub struct Tree {
    nodes: Vec<Arc<Node>>,
    unsynced: Vec<Relink>,
}

impl Default for Tree {
    fn default() -> Self {
        Self { nodes: vec![Arc::new(Node::Dir(Dir::default()))], unsynced: Vec::new() }
    }
}

impl Tree {
    pub fn find(&self, path: &Path) -> io::Result<Inode> {
        path.iter().skip(1).try_fold(ROOT, |dir, name| {
            let found = self.entries(dir)?.get(name.to_str().unwrap_or_default());
            Ok(*found.ok_or(Errno::NOENT)?)
        })
    }

    /// Where `path` is or would be, and what is there.
    pub fn locate(&self, path: &Path) -> io::Result<(DirEntry, Option<Inode>)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let (dir, name) = (self.find(parent)?, name.to_string_lossy().into_owned());
        let found = self.entries(dir)?.get(&name).copied();
        Ok(((dir, name), found))
    }

    pub fn entries(&self, dir: Inode) -> io::Result<&BTreeMap<String, Inode>> {
        match self.nodes.get(dir).map(|node| &**node) {
            Some(Node::Dir(dir)) => Ok(&dir.cached),
            _ => Err(Errno::NOTDIR.into()),
        }
    }

    pub fn has_name(&self, node: Inode) -> bool {
        let mut dirs = (0..self.nodes.len()).filter_map(|dir| self.entries(dir).ok());
        dirs.any(|entries| entries.values().any(|named| *named == node))
    }

    pub fn file(&self, node: Inode) -> io::Result<&File> {
        match self.nodes.get(node).map(|node| &**node) {
            Some(Node::File(file)) => Ok(file),
            _ => Err(Errno::ISDIR.into()),
        }
    }

    pub fn file_mut(&mut self, node: Inode) -> io::Result<&mut File> {
        match self.nodes.get_mut(node).map(Arc::make_mut) {
            Some(Node::File(file)) => Ok(file),
            _ => Err(Errno::ISDIR.into()),
        }
    }

    /// The contents of every file at or under `path`.
    pub fn contents(&self, path: &Path) -> Vec<&[u8]> {
        let Ok(node) = self.find(path) else { return Vec::new() };
        match self.entries(node) {
            Ok(entries) => {
                entries.keys().flat_map(|name| self.contents(&path.join(name))).collect()
            }
            Err(_) => self.file(node).into_iter().map(File::bytes).collect(),
        }
    }

    pub fn create(&mut self, at: DirEntry, is_dir: bool) -> Inode {
        let node = if is_dir { Node::Dir(Dir::default()) } else { Node::File(File::default()) };
        self.nodes.push(Arc::new(node));
        self.relink(self.nodes.len() - 1, None, Some(at));
        self.nodes.len() - 1
    }

    pub fn relink(&mut self, node: Inode, from: Option<DirEntry>, to: Option<DirEntry>) {
        self.record(Relink { node, from, to, displaced: None });
    }

    pub fn exchange(
        &mut self,
        (from, node): (DirEntry, Inode),
        (to, displaced): (DirEntry, Inode),
    ) {
        self.record(Relink { node, from: Some(from), to: Some(to), displaced: Some(displaced) });
    }

    fn record(&mut self, relink: Relink) {
        self.apply(&relink, |dir| &mut dir.cached);
        self.unsynced.push(relink);
    }

    /// A rename becomes durable with the directory that it leads into.
    pub fn sync_dir(&mut self, dir: Inode) {
        for relink in std::mem::take(&mut self.unsynced) {
            if relink.to.as_ref().or(relink.from.as_ref()).is_some_and(|(home, _)| *home == dir) {
                // After a rename or a remove, an earlier name of the node must not turn up again.
                if relink.from.is_some() {
                    self.unsynced.retain(|earlier| earlier.node != relink.node);
                }
                self.apply(&relink, |dir| &mut dir.durable);
            } else {
                self.unsynced.push(relink);
            }
        }
    }

    pub fn cut_power(&mut self, luck: Luck, rng: &mut Rng) {
        let mut lost: Vec<Relink> = Vec::new();
        for relink in std::mem::take(&mut self.unsynced) {
            if !luck.keeps(rng) {
                lost.push(relink);
                continue;
            }
            // Of two renames of one node, the second can't last without the first: the node would
            // have two names.
            for earlier in lost.extract_if(.., |it| it.node == relink.node && it.from.is_some()) {
                self.apply(&earlier, |dir| &mut dir.durable);
            }
            self.apply(&relink, |dir| &mut dir.durable);
        }
        for node in &mut self.nodes {
            if matches!(&**node, Node::File(file) if file.is_settled()) {
                continue;
            }
            match Arc::make_mut(node) {
                Node::File(file) => file.cut_power(luck, rng),
                Node::Dir(dir) => dir.cached.clone_from(&dir.durable),
            }
        }
    }

    fn apply(&mut self, relink: &Relink, side: fn(&mut Dir) -> &mut BTreeMap<String, Inode>) {
        if let Some((dir, name)) = &relink.from
            && let Node::Dir(dir) = Arc::make_mut(&mut self.nodes[*dir])
            && side(dir).get(name) == Some(&relink.node)
        {
            match relink.displaced {
                Some(displaced) => side(dir).insert(name.clone(), displaced),
                None => side(dir).remove(name),
            };
        }
        if let Some((dir, name)) = &relink.to
            && let Node::Dir(dir) = Arc::make_mut(&mut self.nodes[*dir])
        {
            side(dir).insert(name.clone(), relink.node);
        }
    }
}
