//! A load file gives what a simulation relies on, and reads the same once it has been written out plainly.

#![no_main]

use libfuzzer_sys::fuzz_target;
use plimsoll_fuzz::check_diagnostic;
use plimsoll_manifest::{Trace, TraceMetric};

fuzz_target!(|text: &str| {
    let parse = |text| Trace::parse("input", text, &"default".into());
    let trace = match parse(text) {
        Ok(trace) => trace,
        Err(error) => return check_diagnostic(&error),
    };
    assert_eq!(trace.times.first(), Some(&0));
    assert!(trace.times.is_sorted_by(|earlier, later| earlier < later));
    for row in &trace.rows {
        assert!((1..=trace.times.len()).contains(&row.values.len()));
        assert!(row.values.iter().all(|value| (0.0..=1e12).contains(value)));
    }
    // A cell has no way to escape a quote.
    if trace.rows.iter().all(|row| !row.workload.to_string().contains('"')) {
        assert_eq!(parse(&written(&trace)), Ok(trace));
    }
});

fn written(trace: &Trace) -> String {
    let mut text = String::from("series,metric");
    text.extend(trace.times.iter().map(|time| format!(",{time}")));
    for row in &trace.rows {
        let metric = match row.metric {
            TraceMetric::CpuMilli => "cpu_milli",
            TraceMetric::MemMib => "mem_mib",
            TraceMetric::CpuMilliTotal => "cpu_milli_total",
        };
        text += &format!("\n\"{}\",{metric}", row.workload);
        text.extend(row.values.iter().map(|value| format!(",{value}")));
    }
    text
}
