//! Histories of drawn usage, through their checkpoints.

use std::time::Duration;

use plimsoll_load::{Resource, WorkloadId};
use plimsoll_model::SizesCheckpoint;
use plimsoll_sizing::*;

const START: u64 = 1_800_000_000;
const STEP: u64 = 600;

fn id(number: usize) -> WorkloadId {
    WorkloadId::new("default", "Deployment", &format!("app-{number}")).with_container("main")
}

fn drawn(rng: &mut fastrand::Rng, n_steps: u64) -> ContainerHistory {
    let mut history = ContainerHistory::default();
    let scales = [10f32.powf(4.0 * rng.f32()), 10f32.powf(6.0 + 5.0 * rng.f32())];
    for step in 0..n_steps {
        for resource in Resource::ALL {
            let usage = scales[resource] * rng.f32().powi(rng.i32(1..6));
            history.observe(resource, Duration::from_secs(START + step * STEP), STEP as f32, usage);
        }
    }
    history
}

fn pieces(histories: &Histories) -> Vec<SizesCheckpoint> {
    (0..SizesCheckpoint::NAMES.len()).filter_map(|piece| histories.checkpoint(piece)).collect()
}

fn restored(pieces: &[SizesCheckpoint]) -> Histories {
    let mut histories = Histories::default();
    pieces.iter().for_each(|piece| histories.restore(piece).unwrap());
    histories
}

#[test]
fn advice_covers_the_worst_memory_and_outlasts_a_checkpoint() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let n_steps = rng.u64(150..1500);
        let mut histories = Histories::default();
        histories.add(id(0), drawn(&mut rng, n_steps));
        let again = restored(&pieces(&histories));
        let now = Duration::from_secs(START + n_steps * STEP);
        for (resource, horizon) in
            Resource::ALL.into_iter().flat_map(|it| [(it, Horizon::Following), (it, Horizon::Lasting)])
        {
            let needs = Needs { now, horizon, min_history: USUAL_MIN_HISTORY };
            let advice = [&histories, &again].map(|histories| recommend(histories.get(id(0)), resource, needs));
            let [Advice::Size(before), Advice::Size(after)] = advice else { panic!("seed {seed}: {advice:?}") };
            assert!(before.contains(before.target), "seed {seed}: {before:?}");
            assert!((before.target - after.target).abs() <= 5 + before.target / 50, "seed {seed}: {advice:?}");
            let peak = histories.get(id(0)).unwrap().peak(resource);
            assert!(resource == Resource::Cpu || before.lower as f32 > peak, "seed {seed}: {before:?}");
        }
    }
}

#[test]
fn twenty_thousand_containers_fit_in_their_config_maps() {
    let history = drawn(&mut fastrand::Rng::with_seed(1), 150);
    let mut histories = Histories::default();
    (0..20_000).for_each(|number| histories.add(id(number), history.clone()));
    let pieces = pieces(&histories);
    assert!(pieces.iter().all(|piece| piece.0.history.len() / 4 * 3 < 1 << 20));
    assert_eq!(restored(&pieces).n_containers(), 20_000);
}

#[test]
fn nothing_is_taken_from_a_damaged_piece() {
    let mut histories = Histories::default();
    histories.add(id(0), drawn(&mut fastrand::Rng::with_seed(1), 150));
    let mut piece = pieces(&histories).remove(0);
    piece.0.history = piece.0.history[4..].into();
    let mut other = Histories::default();
    assert!(other.restore(&piece).is_err() && other.n_containers() == 0);
}
