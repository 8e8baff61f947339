//! A count of pods for each node's topology domain, stored so that queries about all nodes are set operations.

use super::{Delta, Members, NodeId, NodeSet, Tiers};

/// For each node, a count of pods in its topology domain.
///
/// Stored bit-sliced: plane `i` holds the nodes whose count has bit `i` set. The least count, or the nodes over a
/// limit, then cost a few set operations whether there are three domains or five thousand.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counts {
    planes: Vec<NodeSet>,
    /// How many pods are counted in all domains together.
    total: u32,
}

impl Counts {
    /// Whether nothing is counted in any domain.
    pub(crate) fn is_zero(&self) -> bool {
        self.total == 0
    }

    /// The count in the node's domain.
    pub(crate) fn get(&self, node: NodeId) -> u32 {
        self.planes.iter().rev().fold(0, |count, plane| count << 1 | u32::from(plane.contains(node)))
    }

    /// Counts a pod on `node` in or out, for every node of its domain.
    pub(crate) fn count(&mut self, node: NodeId, domain: &Members, delta: Delta) {
        self.total = self.total.wrapping_add_signed(delta.sign());
        // A ripple carry: only the planes that change are touched.
        for bit in 0..32 {
            if bit == self.planes.len() {
                self.planes.push(NodeSet::new());
            }
            let was_set = self.planes[bit].contains(node);
            domain.toggle_in(&mut self.planes[bit]);
            let carries = was_set == (delta == Delta::Add);
            if !carries {
                break;
            }
        }
    }

    /// Gives a node that enters a domain the count of `peer`, or 0 where it is alone or leaves.
    pub(crate) fn copy(&mut self, node: NodeId, peer: Option<NodeId>) {
        if self.is_zero() {
            return;
        }
        for plane in &mut self.planes {
            plane.set_sparingly(node, peer.is_some_and(|peer| plane.contains(peer)));
        }
    }

    /// The nodes whose domain has at least one pod.
    pub(crate) fn non_zero(&self) -> NodeSet {
        let mut planes = self.planes.iter();
        let mut nodes = planes.next().cloned().unwrap_or_default();
        for plane in planes {
            nodes.unite(plane);
        }
        nodes
    }

    /// The least count among `nodes`, which must not be empty.
    pub(crate) fn min(&self, nodes: &NodeSet) -> u32 {
        // From the highest bit down, keep the nodes that can still have the least count.
        let mut lowest = nodes.clone();
        let mut count = 0;
        for plane in self.planes.iter().rev() {
            let all_have_bit = lowest.is_subset(plane);
            if !all_have_bit {
                lowest.subtract(plane);
            }
            count = count << 1 | u32::from(all_have_bit);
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
            if limit >> bit & 1 == 1 {
                above.intersect(plane);
            } else {
                above.unite(plane);
            }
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

    const N_NODES: usize = 150;
    const N_DOMAINS: usize = 7;

    #[test]
    fn agrees_with_an_array_of_numbers() {
        let mut rng = fastrand::Rng::with_seed(7);
        let nodes = || (0..N_NODES).map(NodeId::new);
        let domain_of = |node: NodeId| node.index() % N_DOMAINS;
        let members = |domain| Members::Many(nodes().filter(|node| domain_of(*node) == domain).collect());
        let domains: Vec<_> = (0..N_DOMAINS).map(members).collect();
        let mut counts = Counts::default();
        let mut plain = [0u32; N_DOMAINS];
        for _ in 0..2000 {
            let node = NodeId::new(rng.usize(..N_NODES));
            let domain = domain_of(node);
            let delta = if plain[domain] > 0 && rng.u8(..5) < 2 { Delta::Remove } else { Delta::Add };
            counts.count(node, &domains[domain], delta);
            plain[domain] = plain[domain].wrapping_add_signed(delta.sign());

            let expected = |node: NodeId| plain[domain_of(node)];
            let some: NodeSet = nodes().filter(|_| rng.u8(..30) == 0).chain([node]).collect();
            let limit = rng.u32(..plain[domain] + 3);
            assert_eq!(Some(counts.min(&some)), some.iter().map(expected).min());
            assert!(counts.above(&some, limit.into()).iter().eq(some.iter().filter(|node| expected(*node) > limit)));
            assert!(counts.non_zero().iter().eq(nodes().filter(|node| expected(*node) > 0)));
            let tiers = counts.tiers(&some);
            for node in some.iter() {
                assert_eq!(tiers.value_of(node), Some(expected(node)));
                assert_eq!(counts.get(node), expected(node));
            }
        }
    }
}
