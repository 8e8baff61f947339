//! A lower bound on what a fleet costs that holds the pods.
//!
//! Weigh CPU, memory and GPUs in any way. The nodes must then have as much weight free as the pods request, and that
//! costs at least what the cheapest weight does, if nodes could be had in fractions. The best of many weights is taken.

use plimsoll_cluster::Cluster;
use plimsoll_model::cloud::GPU;
use plimsoll_pools::{Amounts, Offer, RATES};

/// The weights are multiples of the usual prices of the resources.
const FACTORS: [f64; 9] = [0.0, 0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 1000.0];

/// Cores, GiB and GPUs.
type Size = [f64; 3];

fn size_of(amounts: &Amounts) -> Size {
    [amounts.cpu as f64 / 1000.0, amounts.memory as f64 / f64::from(1 << 30), amounts.get(GPU) as f64]
        .map(|it| it.max(0.0))
}

/// A node, or a type of which there may be any number.
struct Supply {
    room: Size,
    hourly: f64,
    is_unlimited: bool,
}

pub(super) fn lower_bound(cluster: &mut Cluster) -> f64 {
    let pools = cluster.pools().clone();
    let mut demand = Amounts::default();
    let mut supplies = Vec::new();
    for node in cluster.nodes() {
        let mut room = Amounts::of(&node.allocatable);
        for pod in cluster.pods_on(&node.meta.name).into_iter().map(|pod| &cluster[pod]) {
            if pod.pod.belongs_to_its_node() {
                room.subtract(&Amounts::needed_by(&pod.pod));
            } else if pod.state.is_running() {
                demand.add(&Amounts::needed_by(&pod.pod));
            }
        }
        supplies.push(Supply { room: size_of(&room), hourly: pools.price_of(node).hourly, is_unlimited: false });
    }
    for (index, pool) in pools.iter().filter(|(_, pool)| pool.grows() && cluster.grows()).collect::<Vec<_>>() {
        for (place, site) in pool.sites.iter().enumerate() {
            let rooms = cluster.rooms().at(&pools, index, place);
            let of_offer = |(offer, room): (&Offer, _)| Supply {
                room: size_of(room),
                hourly: offer.price.hourly,
                is_unlimited: true,
            };
            supplies.extend(site.offers.iter().zip(rooms.iter()).map(of_offer));
        }
    }
    let [core_rate, gib_rate, gpu_rate] = RATES;
    let all_weights =
        FACTORS.into_iter().flat_map(|memory| FACTORS.map(|gpu| [core_rate, gib_rate * memory, gpu_rate * gpu]));
    all_weights.map(|weights| cheapest_cover(size_of(&demand), &supplies, weights)).fold(0.0, f64::max)
}

fn cheapest_cover(demand: Size, supplies: &[Supply], weights: Size) -> f64 {
    let weigh = |size: Size| size.into_iter().zip(weights).map(|(amount, weight)| amount * weight).sum::<f64>();
    let useful = supplies.iter().filter(|supply| weigh(supply.room) > 0.0);
    let mut by_rate: Vec<(f64, &Supply)> = useful.map(|supply| (supply.hourly / weigh(supply.room), supply)).collect();
    by_rate.sort_by(|left, right| left.0.total_cmp(&right.0));
    let mut remaining = weigh(demand);
    let mut cost = 0.0;
    for (rate, supply) in by_rate {
        let taken = if supply.is_unlimited { remaining } else { remaining.min(weigh(supply.room)) };
        cost += rate * taken;
        remaining -= taken;
    }
    cost
}
