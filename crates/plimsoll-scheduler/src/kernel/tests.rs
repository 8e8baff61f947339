//! Holds each instruction set that the machine has to kube-scheduler's integer formulas.

use fastrand::Rng;

use super::scores::UNSCORED;
use super::*;
use crate::sets::LANES;

const FIRST_BLOCK: BlockId = BlockId::new(0);

/// What the plain formulas give for one resource of a node.
struct PlainResource {
    amounts: NodeAmounts,
    fits: bool,
    fit_score: i64,
    fraction_requested: f64,
    fraction_without_pod: f64,
}

#[derive(Debug, PartialEq)]
struct NodeResult {
    fits: bool,
    score: i32,
}

/// An amount that is often on or beside an edge of the integer formulas.
fn amount(rng: &mut Rng, allocatable: i64) -> i64 {
    match rng.u8(..5) {
        0 => 0,
        1 | 2 => rng.i64(0..=allocatable),
        _ => (allocatable * rng.i64(0..=105) / 100 + rng.i64(-1..=1)).max(0),
    }
}

/// One resource of a random node, whose size has up to this many `bits`.
fn resource(rng: &mut Rng, bits: u32, request: i64, most_allocated: bool, is_plain: bool) -> PlainResource {
    let allocatable = if rng.bool() { rng.i64(1..=1 << bits) } else { (rng.i64(1..=1 << bits) / 100 * 100).max(1) };
    let mut requested = (amount(rng, allocatable) - request).max(0);
    let mut non_zero = (amount(rng, allocatable) - request).max(0);
    if is_plain {
        requested = requested.min(allocatable - request).max(0);
        non_zero = requested;
    }
    let used = (non_zero + request).min(allocatable);
    let scored = if most_allocated { used } else { allocatable - used };
    PlainResource {
        amounts: NodeAmounts {
            allocatable: allocatable as f64,
            requested: requested as f64,
            non_zero: non_zero as f64,
        },
        fits: request == 0 || requested + request <= allocatable,
        fit_score: scored * 100 / allocatable,
        fraction_requested: ((requested + request) as f64 / allocatable as f64).min(1.0),
        fraction_without_pod: (requested as f64 / allocatable as f64).min(1.0),
    }
}

fn empty_table() -> Scores {
    let mut scores = Scores::default();
    scores.resize(1);
    scores
}

#[test]
fn every_instruction_set_gives_the_integers_of_the_plain_formula() {
    let mut rng = Rng::with_seed(3);
    let mut n_ruled_out = 0;
    let nodes: Vec<_> = (0..LANES).map(NodeId::new).collect();
    for round in 0..1500 {
        let bits = rng.u32(0..=44);
        let request: [i64; 2] = std::array::from_fn(|_| rng.i64(0..3) * rng.i64(0..1 << (bits / 2)));
        let memory_weight = rng.i64(1..=100);
        let cpu_weight = if rng.bool() { memory_weight } else { rng.i64(0..=100) };
        // The greater weight is too much for the bound.
        let fit_weight = if round % 5 == 0 { 1000 } else { 200 };
        let formula = Formula {
            request: request.map(|amount| amount as f64),
            non_zero: request.map(|amount| amount as f64),
            most_allocated: rng.bool(),
            resource_weights: [cpu_weight as f64, memory_weight as f64],
            fit_weight: fit_weight as f64,
            balance_weight: 1.0,
            scores_change_of_balance: rng.bool(),
        };
        // Every other block takes the bound's shorter path, where it can.
        let is_plain = round % 2 == 0;
        let mut columns = Columns::default();
        let mut expected = Vec::new();
        for &node in &nodes {
            let [cpu, memory] =
                request.map(|request| resource(&mut rng, bits, request, formula.most_allocated, is_plain));
            columns.set(node, [cpu.amounts, memory.amounts]);
            let fit = (cpu.fit_score * cpu_weight + memory.fit_score * memory_weight) / (cpu_weight + memory_weight);
            let balance_of = |cpu: f64, memory: f64| ((1.0 - ((cpu - memory) / 2.0).abs()) * 100.0) as i64;
            let mut balance = balance_of(cpu.fraction_requested, memory.fraction_requested);
            if formula.scores_change_of_balance {
                balance = 50 + (50 + balance - balance_of(cpu.fraction_without_pod, memory.fraction_without_pod)) / 2;
            }
            expected.push(NodeResult { fits: cpu.fits && memory.fits, score: (fit * fit_weight + balance) as i32 });
        }
        for isa in Isa::available() {
            let mut whole = empty_table();
            score_cluster(isa, &columns, &formula, &mut whole);
            let mut one_by_one = empty_table();
            score_nodes(isa, &columns, &formula, &nodes, &mut one_by_one);

            // The bound must let each node through when only its true score can beat the best.
            let mut lazy = empty_table();
            for (lane, &NodeResult { fits, score }) in expected.iter().enumerate().skip(round % 4).step_by(4) {
                score_lazily(isa, &columns, &formula, &mut lazy);
                assert_eq!(lazy.fits.contains(nodes[lane]), fits, "{isa:?}");
                let better = best_block(isa, &columns, &mut lazy, &[1 << lane], FIRST_BLOCK, score);
                if better.is_none() && lazy.ceilings[0] == UNSCORED {
                    n_ruled_out += 1;
                }
                let best = best_block(isa, &columns, &mut lazy, &[1 << lane], FIRST_BLOCK, score - 1);
                assert_eq!(best, Some(BestBlock { block: FIRST_BLOCK, score }), "{isa:?}");
            }

            for mut scores in [whole, one_by_one, lazy] {
                let result = |node: &NodeId| NodeResult { fits: scores.fits.contains(*node), score: scores.get(*node) };
                assert_eq!(nodes.iter().map(result).collect::<Vec<_>>(), expected, "{isa:?}");
                let mask = rng.u64(..) | 1;
                let top = (0..LANES).filter(|lane| mask >> lane & 1 == 1).map(|lane| expected[lane].score).max();
                let best = best_block(isa, &columns, &mut scores, &[mask], FIRST_BLOCK, -1);
                assert_eq!(best, top.map(|score| BestBlock { block: FIRST_BLOCK, score }));
            }
        }
    }
    assert!(n_ruled_out > 5000, "the bound ruled out only {n_ruled_out} nodes");
}

#[test]
fn room_keeps_every_node_that_has_enough_and_few_others() {
    let mut rng = Rng::with_seed(5);
    for _ in 0..200 {
        let needs = [rng.i64(0..1 << 20), rng.i64(0..1 << 44)];
        let nodes: Vec<_> = (0..150).map(NodeId::new).collect();
        let mut near = |need: i64| i128::from([need - 1, need, need / 2, need * 2][rng.usize(..4)].max(0));
        let rooms: Vec<_> = nodes.iter().map(|node| (node.index() % 9 > 0).then(|| needs.map(&mut near))).collect();
        let mut room = Room::default();
        for (node, amounts) in nodes.iter().zip(&rooms) {
            room.set(*node, *amounts);
        }
        let kept = room.enough_for(needs, &nodes.iter().copied().collect());
        for (node, amounts) in nodes.iter().zip(&rooms) {
            let has =
                |slack: i128| amounts.is_some_and(|amounts| (0..2).all(|i| amounts[i] + slack >= i128::from(needs[i])));
            assert!(if has(0) { kept.contains(*node) } else { has(1) || !kept.contains(*node) }, "{needs:?}");
        }
    }
}
