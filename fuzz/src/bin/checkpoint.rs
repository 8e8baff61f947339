//! A checkpoint that opens gives sane forecasts or recommendations, goes on learning, and can be saved again.
//!
//! The input's first byte is `1` or `2` for that format of load, or `s` for sizes. The rest is the checkpoint's fields,
//! which the target seals, because no mutation would get past the checksum.

#![no_main]

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use libfuzzer_sys::fuzz_target;
use plimsoll_load::{CheckpointError, Damage, Model, Reader, Resource, WorkloadId};
use plimsoll_model::{Checkpoint, SizesCheckpoint};
use plimsoll_sizing::{Advice, ContainerHistory, Histories, Horizon, Needs, USUAL_MIN_HISTORY, recommend};

/// This is when the seeds' last samples were taken.
const NOW: Duration = Duration::from_secs(20_002 * 86_400);
const HOUR: Duration = Duration::from_secs(3600);
const USAGE: [f32; 2] = [100.0, 2e8];
const SIZES_RECORD_BYTES: usize = 468;

fuzz_target!(|bytes: &[u8]| {
    let outcome = match bytes {
        [b'1', fields @ ..] => check_load("1", fields, 8),
        [b'2', fields @ ..] => check_load("2", fields, 12),
        [b's', fields @ ..] => check_sizes(fields),
        _ => return,
    };
    // Any other error would mean that the seal is wrong, and that nothing behind it is tested.
    assert!(matches!(outcome, Ok(()) | Err(CheckpointError::Damaged(Damage::CutShort | Damage::OutOfRange))));
});

/// Adds the FNV-1a hash to the fields, and returns the text.
fn seal(fields: &[u8]) -> String {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    let hash = fields.iter().fold(0xcbf2_9ce4_8422_2325, step);
    BASE64_STANDARD.encode([fields, &hash.to_le_bytes()].concat())
}

/// Returns the id that a record starts with.
fn id_of(record: &[u8]) -> Option<WorkloadId> {
    Reader::open(&seal(record.get(..8)?), |reader| reader.id()).ok()
}

fn check_load(format: &str, fields: &[u8], first_record: usize) -> Result<(), CheckpointError> {
    let mut model = Model::from_checkpoint(&Checkpoint { format: format.into(), history: seal(fields) })?;
    let Some(id) = id_of(&fields[first_record..]) else { return Ok(()) };
    for now in [NOW, NOW + HOUR, NOW + 25 * HOUR] {
        let outlook = model.forecast(now).pod(id, USAGE);
        assert!(outlook.usage.iter().all(|amount| amount.is_finite() && *amount >= 0.0), "{outlook:?}");
        let saved = Model::from_checkpoint(&model.checkpoint()).expect("what is saved opens");
        assert_eq!(saved.n_workloads(), model.n_workloads());
        model.merge(saved, now);
        model.observe_workload(id, now, USAGE);
    }
    Ok(())
}

fn check_sizes(fields: &[u8]) -> Result<(), CheckpointError> {
    let mut histories = Histories::default();
    histories.restore(&SizesCheckpoint(Checkpoint { format: "1".into(), history: seal(fields) }))?;
    for id in fields.chunks(SIZES_RECORD_BYTES).filter_map(id_of) {
        let mut history = histories.get(id).expect("each record is restored").clone();
        for now in [NOW, NOW + HOUR, NOW + 25 * HOUR] {
            for resource in Resource::ALL {
                check_advice(&history, resource, now);
                history.observe(resource, now, 15.0, USAGE[resource]);
            }
        }
        histories.add(id, history);
    }

    let mut saved = Histories::default();
    for piece in (0..SizesCheckpoint::NAMES.len()).filter_map(|piece| histories.checkpoint(piece)) {
        saved.restore(&piece).expect("what is saved opens");
    }
    assert_eq!(saved.n_containers(), histories.n_containers());
    Ok(())
}

fn check_advice(history: &ContainerHistory, resource: Resource, now: Duration) {
    for horizon in [Horizon::Following, Horizon::Lasting] {
        let advice = recommend(Some(history), resource, Needs { now, horizon, min_history: USUAL_MIN_HISTORY });
        assert!(advice.target().is_none_or(|target| target > 0), "{advice:?}");
        if let Advice::Size(band) = advice {
            // A pod that has been given the target would otherwise be resized for ever.
            assert!(band.contains(band.target), "{band:?}");
        }
    }
}
