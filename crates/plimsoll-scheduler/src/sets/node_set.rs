//! A set of nodes as a bitset.

use crate::id::id_type;

/// How many nodes make a block, which is one word of a [`NodeSet`]. Each node is one lane of its block.
pub(crate) const LANES: usize = 64;

id_type! {
    /// A node's handle in the scheduler. It may be given to another node once this one is removed.
    pub NodeId
}

id_type! {
    /// A block of [`LANES`] nodes with consecutive ids.
    pub(crate) BlockId
}

impl NodeId {
    pub(crate) fn block(self) -> BlockId {
        BlockId::new(self.word())
    }

    /// Where the node's block is in anything that has an entry for each block.
    pub(crate) fn word(self) -> usize {
        self.index() / LANES
    }

    /// Where the node is within its block.
    pub(crate) fn lane(self) -> usize {
        self.index() % LANES
    }
}

impl BlockId {
    pub(crate) fn node(self, lane: usize) -> NodeId {
        NodeId::new(self.index() * LANES + lane)
    }
}

/// A bit for each node. Words past the end count as empty, so no set has to grow when the cluster does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeSet(Vec<u64>);

impl NodeSet {
    pub(crate) const fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn only(node: NodeId) -> Self {
        Self::from_iter([node])
    }

    pub(crate) fn words(&self) -> &[u64] {
        &self.0
    }

    /// The words, after growing the set to `at_least` that many.
    pub(crate) fn words_mut(&mut self, at_least: usize) -> &mut [u64] {
        if self.0.len() < at_least {
            self.0.resize(at_least, 0);
        }
        &mut self.0
    }

    pub(crate) fn contains(&self, node: NodeId) -> bool {
        self.0.get(node.word()).is_some_and(|word| word >> node.lane() & 1 == 1)
    }

    /// Puts the node in the set, or takes it out.
    pub(crate) fn set(&mut self, node: NodeId, is_member: bool) {
        let word = &mut self.words_mut(node.word() + 1)[node.word()];
        *word = *word & !(1 << node.lane()) | u64::from(is_member) << node.lane();
    }

    /// The same as [`Self::set`], for a set that is usually empty. It then has no words, and costs nothing to apply.
    pub(crate) fn set_sparingly(&mut self, node: NodeId, is_member: bool) {
        if self.contains(node) != is_member {
            self.toggle(node);
        }
    }

    pub(crate) fn toggle(&mut self, node: NodeId) {
        self.words_mut(node.word() + 1)[node.word()] ^= 1 << node.lane();
    }

    pub(crate) fn is_empty(&self) -> bool {
        // Within a chunk there is no branch, so that the loop vectorises.
        self.0.chunks(16).all(|chunk| chunk.iter().fold(0, |any, word| any | word) == 0)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// The nodes in the order of their ids.
    pub(crate) fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.iter_from(0)
    }

    /// The same, from the block at this position on.
    pub(crate) fn iter_from(&self, first_block: usize) -> impl Iterator<Item = NodeId> {
        let mut words = self.0.iter().enumerate().skip(first_block);
        let mut block = BlockId::new(0);
        let mut bits_left = 0u64;
        std::iter::from_fn(move || {
            while bits_left == 0 {
                let (index, word) = words.next()?;
                block = BlockId::new(index);
                bits_left = *word;
            }
            let lane = bits_left.trailing_zeros() as usize;
            bits_left &= bits_left - 1;
            Some(block.node(lane))
        })
    }

    pub(crate) fn intersects(&self, other: &Self) -> bool {
        any_bit(&self.0, &other.0, |ours, theirs| ours & theirs)
    }

    pub(crate) fn is_subset(&self, other: &Self) -> bool {
        let (shared, beyond) = self.0.split_at(self.0.len().min(other.0.len()));
        !any_bit(shared, &other.0, |ours, theirs| ours & !theirs) && beyond.iter().all(|word| *word == 0)
    }

    /// Keeps only the nodes that are in `other` too.
    pub(crate) fn intersect(&mut self, other: &Self) {
        self.0.truncate(other.0.len());
        for (ours, theirs) in self.0.iter_mut().zip(&other.0) {
            *ours &= theirs;
        }
    }

    /// Keeps only the nodes that are in both of the others too, in one pass.
    pub(crate) fn intersect_both(&mut self, one: &Self, other: &Self) {
        self.0.truncate(one.0.len().min(other.0.len()));
        for ((ours, one), other) in self.0.iter_mut().zip(&one.0).zip(&other.0) {
            *ours &= one & other;
        }
    }

    /// Takes out the nodes that are in `other`.
    pub(crate) fn subtract(&mut self, other: &Self) {
        for (ours, theirs) in self.0.iter_mut().zip(&other.0) {
            *ours &= !theirs;
        }
    }

    /// Adds the nodes that are in `other`.
    pub(crate) fn unite(&mut self, other: &Self) {
        for (ours, theirs) in self.words_mut(other.0.len()).iter_mut().zip(&other.0) {
            *ours |= theirs;
        }
    }

    /// Toggles each node that is in `other`.
    pub(crate) fn toggle_all(&mut self, other: &Self) {
        for (ours, theirs) in self.words_mut(other.0.len()).iter_mut().zip(&other.0) {
            *ours ^= theirs;
        }
    }

    /// The nodes that are in both sets.
    pub(crate) fn and(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(ours, theirs)| ours & theirs).collect())
    }

    /// The nodes of this set that are not in `other`.
    pub(crate) fn minus(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.subtract(other);
        rest
    }

    /// Keeps only the nodes that pass the test.
    pub(crate) fn retain(&mut self, mut passes: impl FnMut(NodeId) -> bool) {
        for (index, word) in self.0.iter_mut().enumerate() {
            let mut bits_left = *word;
            while bits_left != 0 {
                let lane = bits_left.trailing_zeros() as usize;
                bits_left &= bits_left - 1;
                *word &= !(u64::from(!passes(BlockId::new(index).node(lane))) << lane);
            }
        }
    }

    /// The nodes of this set that pass the test.
    pub(crate) fn filter(&self, passes: impl FnMut(NodeId) -> bool) -> Self {
        let mut kept = self.clone();
        kept.retain(passes);
        kept
    }
}

/// Whether `combine` leaves a bit set for any pair of words.
///
/// It looks at the first pair alone, which usually settles it, and then at the rest without a branch for each.
#[inline]
fn any_bit(ours: &[u64], theirs: &[u64], combine: impl Fn(u64, u64) -> u64) -> bool {
    let mut words = ours.iter().zip(theirs).map(|(ours, theirs)| combine(*ours, *theirs));
    words.next().is_some_and(|first| first != 0 || words.fold(0, |any, word| any | word) != 0)
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        let mut set = Self::new();
        set.extend(nodes);
        set
    }
}

impl Extend<NodeId> for NodeSet {
    fn extend<I: IntoIterator<Item = NodeId>>(&mut self, nodes: I) {
        for node in nodes {
            self.set(node, true);
        }
    }
}
