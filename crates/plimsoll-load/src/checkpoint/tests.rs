//! Checkpoints that are whole, damaged, too large and of format 1, and the merging of models.

use super::*;
use crate::CheckpointError::{Damaged, Newer};
use crate::Slot;
use crate::amounts::MAX_AMOUNT;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// A midnight.
const START: Duration = Duration::from_secs(20_000 * 86_400);
const HOUR: Duration = Duration::from_secs(3600);

fn id(number: usize) -> WorkloadId {
    WorkloadId::new("shop", "Deployment", &format!("web-{number}"))
}

/// Gives the model a sample every ten minutes of these hours, with the CPU that is used at each hour.
fn teach(model: &mut Model, workload: WorkloadId, hours: std::ops::Range<u32>, mut cpu: impl FnMut(u32) -> f32) {
    for step in hours.start * 6..hours.end * 6 {
        model.observe_workload(workload, START + HOUR * step / 6, [cpu(step / 6), 2e8]);
    }
}

fn random_model(rng: &mut fastrand::Rng) -> Model {
    let mut model = Model::default();
    for number in 0..rng.usize(1..4) {
        let size = [0.0, 1.0, 500.0, 1e17][rng.usize(..4)];
        teach(&mut model, id(number), rng.u32(0..48)..48, |_| rng.f32() * size);
    }
    model
}

fn peak(model: &Model, number: usize, now: Duration) -> f32 {
    model.forecast(now).pod(id(number), [0.0; 2]).peak()[Resource::Cpu]
}

#[test]
fn what_is_read_back_forecasts_as_what_was_written() {
    for seed in 0..50 {
        let model = random_model(&mut fastrand::Rng::with_seed(seed));
        let now = START + 48 * HOUR;
        let ours = model.forecast(now);
        let theirs = Model::from_checkpoint(&model.checkpoint()).unwrap().forecast(now);
        assert_eq!(ours.workloads.len(), theirs.workloads.len());
        for (id, ours) in &ours.workloads {
            let theirs = theirs.workloads[id];
            for ((written, read), span) in ours.usage.iter().zip(theirs.usage).zip(crate::SPANS) {
                let tolerance = 0.01 * ours.peak()[span.resource];
                assert!((written - read).abs() <= tolerance, "seed {seed}: {ours:?} and {theirs:?}");
            }
        }
    }
}

#[test]
fn any_change_to_the_text_is_noticed() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let whole = random_model(&mut rng).checkpoint();
        let mut damaged = whole.clone();
        let at = rng.usize(..whole.history.len());
        match seed % 4 {
            0 => damaged.history.truncate(at),
            1 => damaged.history.insert_str(at, "AAAA"),
            2 => damaged.history.replace_range(at..=at, &rng.alphanumeric().to_string()),
            _ => damaged.history.replace_range(at..=at, &rng.char(..).to_string()),
        }
        assert!(damaged == whole || matches!(Model::from_checkpoint(&damaged), Err(Damaged(_))), "seed {seed}");
    }
}

#[test]
fn nonsense_under_a_good_checksum_is_refused_or_harmless() {
    let mut n_refused = 0;
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut bytes = STANDARD.decode(random_model(&mut rng).checkpoint().history).unwrap();
        bytes.truncate(bytes.len() - 8);
        let at = rng.usize(..bytes.len() / 4) * 4;
        let odd = [f32::NAN, f32::INFINITY, -1.0, 0.0, MAX_AMOUNT, f32::from_bits(rng.u32(..))][rng.usize(..6)];
        bytes[at..at + 4].copy_from_slice(&odd.to_le_bytes());
        let Ok(mut model) =
            Model::from_checkpoint(&Checkpoint { format: "2".into(), history: Writer { bytes }.seal() })
        else {
            n_refused += 1;
            continue;
        };
        teach(&mut model, id(0), 48..49, |_| 100.0);
        for outlook in model.forecast(START + 49 * HOUR).workloads.values() {
            assert!(outlook.usage.iter().all(|amount| amount.is_finite()), "seed {seed}: {outlook:?}");
        }
        assert!(Model::from_checkpoint(&model.checkpoint()).is_ok(), "seed {seed}");
    }
    assert!((20..280).contains(&n_refused), "{n_refused}");
}

#[test]
fn a_newer_format_is_not_taken_for_damage() {
    let read = |format: &str| Model::from_checkpoint(&Checkpoint { format: format.into(), history: "?".into() }).err();
    assert_eq!(read("3"), Some(Newer(3)));
    assert!(["", "0", "one", "1", "2"].into_iter().all(|format| matches!(read(format), Some(Damaged(_)))));
}

#[test]
fn the_largest_workloads_are_kept_within_the_size() {
    let mut model = Model::default();
    for number in 0..5000 {
        model.observe_workload(id(number), START, [number as f32, 1e6]);
    }
    let checkpoint = model.checkpoint();
    assert!(checkpoint.history.len() < 1 << 20);
    let kept = Model::from_checkpoint(&checkpoint).unwrap().workloads;
    assert!(kept.len() > 4000 && (5000 - kept.len()..5000).all(|number| kept.contains_key(&id(number))));
}

#[test]
fn the_better_informed_history_wins_a_merge() {
    let mut ours = Model::default();
    let mut theirs = Model::default();
    let now = START + 150 * HOUR;
    let mut teach_both = |number, our_hours, their_hours| {
        teach(&mut ours, id(number), our_hours, |_| 100.0);
        teach(&mut theirs, id(number), their_hours, |_| 900.0);
    };
    // Theirs is longer; shorter; longer but days old; and the only one.
    teach_both(0, 149..150, 120..149);
    teach_both(1, 120..150, 149..150);
    teach_both(2, 140..150, 0..30);
    teach_both(3, 0..0, 0..1);
    ours.merge(theirs, now);
    assert_eq!([0, 1, 2, 3].map(|number| peak(&ours, number, now).round()), [900.0, 100.0, 100.0, 900.0]);
    assert_eq!([0, 2].map(|number| ours.knows_a_day_of(id(number))), [true, false]);
}

/// The sample is of two days of `web-0`, which uses 900m from noon to two and 100m otherwise. It is never rewritten.
#[test]
fn format_1_always_opens() {
    let checkpoint = Checkpoint { format: "1".into(), history: include_str!("format-1.txt").into() };
    let model = Model::from_checkpoint(&checkpoint).unwrap();
    let [cpu, memory] = &model.workloads[&id(0)].series;
    assert_eq!(model.workloads[&id(0)].updated, START + HOUR * 287 / 6);
    assert_eq!(
        [23, 24, 27, 28].map(|slot| (cpu.pattern.expected(Slot::at(START).plus(slot)).unwrap() / 10.0).round()),
        [10.0, 90.0, 90.0, 10.0]
    );
    assert_eq!([cpu.latest, memory.latest], [100.0, 2e8]);
}
