//! A quantity survives printing, and has the value that floats give its text.

#![no_main]

use libfuzzer_sys::fuzz_target;
use plimsoll_model::Quantity;

const SUFFIXES: [(&str, f64); 15] = [
    ("n", 1e-9),
    ("u", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
    ("T", 1e12),
    ("P", 1e15),
    ("E", 1e18),
    ("Ki", (1u64 << 10) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("Ei", (1u64 << 60) as f64),
];

fuzz_target!(|text: &str| {
    let Ok(quantity) = text.parse::<Quantity>() else { return };
    assert_eq!(quantity.to_string().parse(), Ok(quantity));

    let expected = as_float(text).clamp(-(i64::MAX as f64), i64::MAX as f64);
    let float_error = expected.abs() * 1e-12;
    // A quantity is rounded away from zero, to a thousandth.
    let rounding = (quantity.to_f64() - expected) * expected.signum();
    assert!((-float_error..=0.001 + float_error).contains(&rounding), "{quantity} is not {expected}");
    let rounding = quantity.units() as f64 - quantity.to_f64();
    assert!((-float_error..1.0 + float_error).contains(&rounding), "{quantity} is not {} units", quantity.units());
});

fn as_float(text: &str) -> f64 {
    let suffixed = SUFFIXES.iter().find_map(|(suffix, factor)| Some((text.strip_suffix(suffix)?, *factor)));
    let (number, factor) = suffixed.unwrap_or((text, 1.0));
    number.parse::<f64>().expect("a quantity starts with a number") * factor
}
