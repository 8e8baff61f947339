use super::*;

/// Sizes from one unit to the limit, and amounts on and beside the edges of the integer formulas.
fn amount(rng: &mut fastrand::Rng, allocatable: i64) -> i64 {
    match rng.u8(..5) {
        0 => 0,
        1 | 2 => rng.i64(0..=allocatable),
        _ => (allocatable * rng.i64(0..=105) / 100 + rng.i64(-1..=1)).max(0),
    }
}

#[test]
fn every_instruction_set_gives_the_integers_of_the_plain_formula() {
    let (mut rng, mut n_ruled_out) = (fastrand::Rng::with_seed(3), 0);
    for round in 0..1500 {
        let bits = rng.u32(0..=44);
        let (request, weights) =
            ([0, 1].map(|_| rng.i64(0..3) * rng.i64(0..1 << (bits / 2))), [rng.i64(0..=100), rng.i64(1..=100)]);
        let formula = Formula {
            request: request.map(|n| n as f64),
            non_zero: request.map(|n| n as f64),
            most_allocated: rng.bool(),
            resource_weights: weights.map(|n| n as f64),
            fit_weight: 1000.0,
            balance_weight: 1.0,
        };
        let (mut columns, mut expected) = (Columns::default(), Vec::new());
        for lane in 0..64 {
            let [cpu, memory] = [0, 1].map(|i| {
                let most =
                    if rng.bool() { rng.i64(1..=1 << bits) } else { (rng.i64(1..=1 << bits) / 100 * 100).max(1) };
                let [mut requested, mut non_zero] = [0, 1].map(|_| (amount(&mut rng, most) - request[i]).max(0));
                // Every other block takes the bound's shorter path, where it can.
                if round % 2 == 0 {
                    requested = requested.min(most - request[i]).max(0);
                    non_zero = requested;
                }
                columns.set(NodeId::new(lane), i, most as f64, requested as f64, non_zero as f64);
                let used = (non_zero + request[i]).min(most);
                let score = if formula.most_allocated { used } else { most - used } * 100 / most;
                let fraction = ((requested + request[i]) as f64 / most as f64).min(1.0);
                (request[i] == 0 || requested + request[i] <= most, score * weights[i], fraction)
            });
            let balance = ((1.0 - ((cpu.2 - memory.2) / 2.0).abs()) * 100.0) as i64;
            expected
                .push((cpu.0 && memory.0, ((cpu.1 + memory.1) / (weights[0] + weights[1]) * 1000 + balance) as i32));
        }
        let nodes: Vec<_> = (0..64).map(NodeId::new).collect();
        for isa in Isa::available() {
            let mut passes: [Scores; 3] = Default::default();
            passes.iter_mut().for_each(|scores| scores.resize(1));
            isa.score_cluster(&columns, &formula, &mut passes[0]);
            isa.score_nodes(&columns, &formula, &nodes, &mut passes[1]);
            // The bound must let each node through when only its true score can beat the best.
            for (lane, (fits, score)) in expected.iter().enumerate().filter(|(lane, _)| lane % 4 == round % 4) {
                isa.score_lazily(&columns, &formula, &mut passes[2]);
                assert_eq!(passes[2].fits.contains(nodes[lane]), *fits, "{isa:?}");
                n_ruled_out += usize::from(
                    isa.best_block(&columns, &mut passes[2], &[1 << lane], 0, *score).is_none()
                        && passes[2].ceilings[0] == scores::UNSCORED,
                );
                assert_eq!(
                    isa.best_block(&columns, &mut passes[2], &[1 << lane], 0, score - 1),
                    Some((0, *score)),
                    "{isa:?}"
                );
            }
            for scores in &mut passes {
                let got: Vec<_> = nodes.iter().map(|n| (scores.fits.contains(*n), scores.get(*n))).collect();
                assert_eq!(got, expected, "{isa:?}");
                let mask = rng.u64(..) | 1;
                let top = (0..64).filter(|i| mask >> i & 1 == 1).map(|i| expected[i].1).max();
                assert_eq!(isa.best_block(&columns, scores, &[mask], 0, -1), top.map(|top| (0, top)));
            }
        }
    }
    assert!(n_ruled_out > 5000, "the bound ruled out only {n_ruled_out} nodes");
}
