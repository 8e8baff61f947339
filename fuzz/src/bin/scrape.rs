//! A kubelet's reply reads the same however it is cut into pieces, and a run of replies gives usage that can be served.
//!
//! A zero byte in the input ends one reply and starts the next.

#![no_main]

// These modules are private to their crate, which would also bring in all of HTTP and TLS.
#[expect(dead_code)]
#[path = "../../../crates/plimsoll-metrics/src/failure.rs"]
mod failure;
#[expect(dead_code)]
#[path = "../../../crates/plimsoll-metrics/src/parser.rs"]
mod parser;
#[expect(dead_code)]
#[path = "../../../crates/plimsoll-metrics/src/series.rs"]
mod series;

use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use plimsoll_model::{CPU, Key, MEMORY};

use failure::Failure;
use parser::{ContainerId, ExpectedContainers, Parser, Readings};
use series::Series;

/// This is about when the seeds' samples were taken.
const START: Duration = Duration::from_secs(1_798_190_900);
const INTERVAL: Duration = Duration::from_secs(15);

fuzz_target!(|bytes: &[u8]| {
    let is_windows = bytes.len() % 2 == 1;
    let mut now = START;
    let mut node_and_container = [None; 2];
    for reply in bytes.split(|byte| *byte == 0) {
        now += INTERVAL;
        let whole = parse([reply]);
        assert_eq!(parse(reply.chunks(1 + reply.len() % 61)), whole);
        let Ok(readings) = whole else { continue };
        for (series, reading) in node_and_container.iter_mut().zip([readings.node, readings.containers[0]]) {
            *series = Series::advanced(*series, reading, is_windows, now);
            let Some(usage) = series.and_then(|series| series.usage) else { continue };
            assert!(!usage.window.is_zero(), "{usage:?}");
            let resources = usage.resources();
            assert!([CPU, MEMORY].iter().all(|name| resources.get(name).unwrap().milli() >= 0), "{usage:?}");
            assert!(jiff::Timestamp::from_second(usage.timestamp.as_secs() as i64).is_ok(), "{usage:?}");
        }
    }
});

fn parse<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Readings, Failure> {
    let pod = Key { namespace: "default".into(), name: "burn-1".into() };
    let container = ContainerId { pod, name: "burn".into(), pod_uid: "".into() };
    let mut parser = Parser::new(ExpectedContainers::new(vec![container]));
    for piece in pieces {
        parser.feed(piece)?;
    }
    parser.finish()
}
