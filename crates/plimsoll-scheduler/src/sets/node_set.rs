/// A node's place in the scheduler's arrays. It may be given to another node once this one is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    pub(crate) fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub(crate) fn word(self) -> usize {
        self.index() / 64
    }

    pub(crate) fn lane(self) -> usize {
        self.index() % 64
    }
}

/// A bit per node. Words past the end count as empty, so no set has to grow when the cluster does.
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

    pub(crate) fn words_mut(&mut self, at_least: usize) -> &mut [u64] {
        if self.0.len() < at_least {
            self.0.resize(at_least, 0);
        }
        &mut self.0
    }

    pub(crate) fn contains(&self, node: NodeId) -> bool {
        self.0.get(node.word()).is_some_and(|word| word >> node.lane() & 1 == 1)
    }

    pub(crate) fn set(&mut self, node: NodeId, member: bool) {
        let word = &mut self.words_mut(node.word() + 1)[node.word()];
        *word = *word & !(1 << node.lane()) | u64::from(member) << node.lane();
    }

    pub(crate) fn toggle(&mut self, node: NodeId) {
        self.words_mut(node.word() + 1)[node.word()] ^= 1 << node.lane();
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.chunks(16).all(|chunk| chunk.iter().fold(0, |any, word| any | word) == 0)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.0.iter().enumerate().flat_map(|(i, &word)| {
            let mut left = word;
            std::iter::from_fn(move || {
                let node = (left != 0).then(|| NodeId::new(i * 64 + left.trailing_zeros() as usize));
                left &= left.wrapping_sub(1);
                node
            })
        })
    }

    pub(crate) fn intersects(&self, other: &Self) -> bool {
        any_bit(&self.0, &other.0, |a, b| a & b)
    }

    pub(crate) fn is_subset(&self, other: &Self) -> bool {
        let (shared, beyond) = self.0.split_at(self.0.len().min(other.0.len()));
        !any_bit(shared, &other.0, |a, b| a & !b) && beyond.iter().all(|word| *word == 0)
    }

    pub(crate) fn intersect(&mut self, other: &Self) {
        self.0.truncate(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(a, b)| *a &= b);
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(a, b)| *a &= !b);
    }

    pub(crate) fn unite(&mut self, other: &Self) {
        self.words_mut(other.0.len()).iter_mut().zip(&other.0).for_each(|(a, b)| *a |= b);
    }

    pub(crate) fn toggle_all(&mut self, other: &Self) {
        self.words_mut(other.0.len()).iter_mut().zip(&other.0).for_each(|(a, b)| *a ^= b);
    }

    pub(crate) fn and(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a & b).collect())
    }

    pub(crate) fn minus(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest.subtract(other);
        rest
    }

    pub(crate) fn filter(&self, mut keep: impl FnMut(NodeId) -> bool) -> Self {
        let mut kept = vec![0; self.0.len()];
        self.iter().for_each(|node| kept[node.word()] |= u64::from(keep(node)) << node.lane());
        Self(kept)
    }
}

/// Looks at the first word alone, which usually settles it, and then at the rest without a branch for each.
#[inline]
fn any_bit(a: &[u64], b: &[u64], combine: impl Fn(u64, u64) -> u64) -> bool {
    let mut words = a.iter().zip(b).map(|(a, b)| combine(*a, *b));
    words.next().is_some_and(|first| first != 0 || words.fold(0, |any, word| any | word) != 0)
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        let mut set = Self::new();
        nodes.into_iter().for_each(|node| set.set(node, true));
        set
    }
}
