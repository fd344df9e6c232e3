//! Topic patterns in a trie, matched as an automaton.
//!
//! All patterns advance together, one word at a time, and a node is visited at most once a word.
//! So no number of `#` makes a match cost more than words × nodes.

use foldhash::HashMap;
use slotmap::{SlotMap, new_key_type};

use super::router::Targets;
use crate::engine::binding::Target;

new_key_type! { struct NodeId; }

#[derive(Default)]
struct Node {
    words: HashMap<Box<[u8]>, NodeId>,
    star: Option<NodeId>,
    hash: Option<NodeId>,
    /// Reached by `#`, so it can take any further word and stay where it is.
    repeats: bool,
    targets: Targets,
    active_in: u64,
}

impl Node {
    fn child(&self, word: &[u8]) -> Option<NodeId> {
        match word {
            b"*" => self.star,
            b"#" => self.hash,
            _ => self.words.get(word).copied(),
        }
    }

    fn set_child(&mut self, word: &[u8], child: Option<NodeId>) {
        match (word, child) {
            (b"*", _) => self.star = child,
            (b"#", _) => self.hash = child,
            (_, Some(child)) => _ = self.words.insert(word.into(), child),
            (_, None) => _ = self.words.remove(word),
        }
    }

    fn is_unused(&self) -> bool {
        self.targets.is_empty() && self.words.is_empty() && self.star.is_none() && self.hash.is_none()
    }
}

pub(crate) struct Trie {
    nodes: SlotMap<NodeId, Node>,
    root: NodeId,
    step: u64,
    active: Vec<NodeId>,
    previous: Vec<NodeId>,
}

/// The empty key has no words; any other has one more than it has dots.
fn words(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|&byte| byte == b'.').skip(key.is_empty().into())
}

impl Trie {
    pub(super) fn new() -> Self {
        let mut nodes = SlotMap::default();
        let root = nodes.insert(Node::default());
        Self { nodes, root, step: 0, active: Vec::new(), previous: Vec::new() }
    }

    pub(super) fn add(&mut self, pattern: &str, target: Target) {
        let mut node = self.root;
        for word in words(pattern.as_bytes()) {
            node = self.nodes[node].child(word).unwrap_or_else(|| {
                let child = self.nodes.insert(Node { repeats: word == b"#", ..Node::default() });
                self.nodes[node].set_child(word, Some(child));
                child
            });
        }
        self.nodes[node].targets.add(target);
    }

    pub(super) fn remove(&mut self, pattern: &str, target: Target) {
        let mut path = Vec::new();
        let mut node = self.root;
        for word in words(pattern.as_bytes()) {
            let Some(child) = self.nodes[node].child(word) else { return };
            path.push((node, word));
            node = child;
        }
        self.nodes[node].targets.remove(target);
        while let Some((parent, word)) = path.pop()
            && self.nodes[node].is_unused()
        {
            self.nodes.remove(node);
            self.nodes[parent].set_child(word, None);
            node = parent;
        }
    }

    pub(super) fn route(&mut self, key: &[u8], found: &mut Vec<Target>) {
        self.step += 1;
        self.activate(Some(self.root));
        for word in words(key) {
            self.step += 1;
            std::mem::swap(&mut self.active, &mut self.previous);
            while let Some(id) = self.previous.pop() {
                let node = &self.nodes[id];
                for next in [node.words.get(word).copied(), node.star, node.repeats.then_some(id)] {
                    self.activate(next);
                }
            }
        }
        for id in self.active.drain(..) {
            self.nodes[id].targets.append_to(found);
        }
    }

    /// Activates a node, and each `#` after it, since those can match no word at all.
    #[inline]
    fn activate(&mut self, mut next: Option<NodeId>) {
        while let Some(id) = next {
            let node = &mut self.nodes[id];
            if std::mem::replace(&mut node.active_in, self.step) == self.step {
                return;
            }
            self.active.push(id);
            next = node.hash;
        }
    }
}

#[cfg(test)]
mod tests {
    use slotmap::KeyData;

    use super::*;

    fn target(number: usize) -> Target {
        Target::Queue(KeyData::from_ffi(number as u64).into())
    }

    fn matches(pattern: &[&str], key: &[&str]) -> bool {
        match (pattern, key) {
            (["#", rest @ ..], _) => (0..=key.len()).any(|taken| matches(rest, &key[taken..])),
            ([first, rest @ ..], [word, others @ ..]) => (*first == "*" || first == word) && matches(rest, others),
            _ => pattern.is_empty() && key.is_empty(),
        }
    }

    #[test]
    fn agrees_with_backtracking_while_patterns_come_and_go() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut phrase =
            || -> Vec<_> { (0..random.usize(..5)).map(|_| ["a", "b", "*", "#"][random.usize(..4)]).collect() };
        let mut trie = Trie::new();
        let patterns: Vec<_> = (0..150).map(|_| phrase()).collect();
        patterns.iter().enumerate().for_each(|(number, pattern)| trie.add(&pattern.join("."), target(number)));
        for (gone, pattern) in patterns.iter().enumerate() {
            let (key, mut found) = (phrase(), Vec::new());
            trie.route(key.join(".").as_bytes(), &mut found);
            found.sort();
            let expected = (gone..patterns.len()).filter(|&number| matches(&patterns[number], &key)).map(target);
            assert!(found.into_iter().eq(expected), "{key:?}");
            trie.remove(&pattern.join("."), target(gone));
        }
        assert_eq!(trie.nodes.len(), 1, "only the root is left");
    }

    #[test]
    fn a_pattern_that_backtracking_could_never_finish_is_matched() {
        let (mut trie, mut found) = (Trie::new(), Vec::new());
        trie.add(&("#.a.".repeat(60) + "b"), target(1));
        trie.route(("a.".repeat(126) + "c").as_bytes(), &mut found);
        assert!(found.is_empty());
        trie.route(("a.".repeat(126) + "b").as_bytes(), &mut found);
        assert!(found == [target(1)]);
    }
}
