//! What each type has left for other pods, once the DaemonSets have had their share.

use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::{Labels, Pod};

use crate::amounts::Amounts;
use crate::pool::{Offer, PoolIndex};
use crate::pools::Pools;
use crate::wants::Wants;

/// The room on each offer of each site. It holds for one set of pools and of DaemonSets, and is filled as it is used.
#[derive(Default)]
pub struct Rooms {
    daemons: Vec<Arc<Pod>>,
    by_site: HashMap<(PoolIndex, usize), Arc<[Amounts]>>,
}

impl Rooms {
    /// Starts with a pod of each DaemonSet.
    pub fn new(daemons: Vec<Arc<Pod>>) -> Self {
        Self { daemons, by_site: HashMap::default() }
    }

    /// The room on each offer of the site at this place among the pool's.
    pub fn at(&mut self, pools: &Pools, index: PoolIndex, site: usize) -> Arc<[Amounts]> {
        let work_out = || {
            let pool = &pools[index];
            let site = &pool.sites[site];
            let is_tolerant = |pod: &&Arc<Pod>| !pool.taints.iter().any(|taint| taint.repels(&pod.spec.tolerations));
            let daemons = self.daemons.iter().filter(is_tolerant).filter(|pod| pod.node_name.is_none());
            let daemons: Vec<_> = daemons.map(|pod| (Wants::of(&pod.spec), Amounts::needed_by(pod))).collect();
            let room_on = |offer: &Offer| {
                let mut room = Amounts::of(&offer.allocatable);
                for (wants, needs) in &daemons {
                    if wants.are_met([&offer.labels, &site.labels, &Labels::default()]) {
                        room.subtract(needs);
                    }
                }
                room
            };
            site.offers.iter().map(room_on).collect()
        };
        self.by_site.entry((index, site)).or_insert_with(work_out).clone()
    }
}
