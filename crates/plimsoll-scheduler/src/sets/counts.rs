use super::{Members, NodeId, NodeSet, Tiers};

/// For each node, a count of pods in its topology domain.
///
/// Stored bit-sliced: plane `i` holds the nodes whose count has bit `i` set. The least count, or the nodes over a
/// limit, then cost a few set operations whether there are three domains or five thousand.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counts {
    planes: Vec<NodeSet>,
    total: u32,
}

impl Counts {
    /// Whether nothing is counted in any domain.
    pub(crate) fn is_zero(&self) -> bool {
        self.total == 0
    }

    pub(crate) fn get(&self, node: NodeId) -> u32 {
        self.planes.iter().rev().fold(0, |count, plane| count << 1 | u32::from(plane.contains(node)))
    }

    /// Counts a pod on `node` in (`delta` 1) or out (-1) for all of its domain.
    pub(crate) fn add(&mut self, node: NodeId, domain: &Members, delta: i32) {
        self.total = self.total.wrapping_add_signed(delta);
        // A ripple carry: only the planes that change are touched.
        for bit in 0..32 {
            if bit == self.planes.len() {
                self.planes.push(NodeSet::new());
            }
            let was_set = self.planes[bit].contains(node);
            domain.toggle_in(&mut self.planes[bit]);
            if was_set != (delta > 0) {
                break;
            }
        }
    }

    /// Gives a node that enters a domain the count of `peer`, or 0 where it is alone or leaves.
    pub(crate) fn copy(&mut self, node: NodeId, peer: Option<NodeId>) {
        for plane in &mut self.planes {
            plane.set(node, peer.is_some_and(|peer| plane.contains(peer)));
        }
    }

    pub(crate) fn non_zero(&self) -> NodeSet {
        let mut planes = self.planes.iter();
        let mut nodes = planes.next().cloned().unwrap_or_default();
        planes.for_each(|plane| nodes.unite(plane));
        nodes
    }

    /// The least count among `nodes`, which must not be empty.
    pub(crate) fn min(&self, nodes: &NodeSet) -> u32 {
        let (mut least, mut count) = (nodes.clone(), 0);
        for plane in self.planes.iter().rev() {
            let all_set = least.is_subset(plane);
            if !all_set {
                least.subtract(plane);
            }
            count = count << 1 | u32::from(all_set);
        }
        count
    }

    /// Those of `nodes` whose count is greater than `limit`.
    pub(crate) fn above(&self, nodes: &NodeSet, limit: u64) -> NodeSet {
        let mut above = NodeSet::new();
        if limit >> self.planes.len() != 0 {
            return above;
        }
        // From the lowest bit up, a higher bit overrules what the lower ones said.
        for (bit, plane) in self.planes.iter().enumerate() {
            if limit >> bit & 1 == 1 { above.intersect(plane) } else { above.unite(plane) }
        }
        above.intersect(nodes);
        above
    }

    /// Adds `weight` times each node's count to its value in `sums`.
    pub(crate) fn add_weighted_to(&self, sums: &mut Tiers<i64>, weight: i64) {
        for (bit, plane) in self.planes.iter().enumerate() {
            sums.update(plane, |sum| sum + (weight << bit));
        }
        sums.merge();
    }

    /// `nodes`, split by their count.
    pub(crate) fn tiers(&self, nodes: &NodeSet) -> Tiers<u32> {
        let mut tiers = Tiers::uniform(nodes.clone(), 0);
        for (bit, plane) in self.planes.iter().enumerate().rev() {
            tiers.update(plane, |count| count | 1 << bit);
        }
        tiers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_an_array_of_numbers() {
        let mut rng = fastrand::Rng::with_seed(7);
        let ids = || (0..150).map(NodeId::new);
        let domains: Vec<_> = (0..7).map(|d| Members::Many(ids().filter(|n| n.index() % 7 == d).collect())).collect();
        let (mut counts, mut plain) = (Counts::default(), [0u32; 7]);
        for _ in 0..2000 {
            let node = NodeId::new(rng.usize(..150));
            let domain = node.index() % 7;
            let delta = if plain[domain] > 0 && rng.u8(..5) < 2 { -1 } else { 1 };
            counts.add(node, &domains[domain], delta);
            plain[domain] = plain[domain].wrapping_add_signed(delta);

            let of = |node: NodeId| plain[node.index() % 7];
            let some: NodeSet = ids().filter(|_| rng.u8(..30) == 0).chain([node]).collect();
            let limit = rng.u32(..plain[domain] + 3);
            assert_eq!(Some(counts.min(&some)), some.iter().map(of).min());
            assert!(counts.above(&some, limit.into()).iter().eq(some.iter().filter(|n| of(*n) > limit)));
            assert!(counts.non_zero().iter().eq(ids().filter(|n| of(*n) > 0)));
            let tiers = counts.tiers(&some);
            assert!(some.iter().all(|n| tiers.value_of(n) == Some(of(n)) && counts.get(n) == of(n)));
        }
    }
}
