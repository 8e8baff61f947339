//! Kubernetes quantities, in exact integer arithmetic.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Add, Sub};
use std::str::FromStr;

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Kubernetes caps a quantity at the largest 64-bit integer.
const MAX_MILLI: i128 = i64::MAX as i128 * 1000;

/// An amount, rounded up to a thousandth as the API server stores it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    milli: i128,
    /// Written with `Ki`, `Mi` and so on. Only display looks at this.
    binary: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    #[error("it does not start with a number")]
    NoNumber,
    #[error("`{0}` is not a suffix that Kubernetes knows")]
    Suffix(String),
}

impl Quantity {
    pub const ZERO: Self = Self::from_milli(0);

    pub const fn from_milli(milli: i64) -> Self {
        Self { milli: milli as i128, binary: false }
    }

    pub const fn from_units(units: i64) -> Self {
        Self { milli: units as i128 * 1000, binary: false }
    }

    /// Like [`Self::from_units`], but shown with a binary suffix where one fits.
    pub const fn from_bytes(bytes: i64) -> Self {
        Self { milli: bytes as i128 * 1000, binary: true }
    }

    pub fn milli(self) -> i64 {
        saturate(self.milli)
    }

    /// Whole units, rounded up.
    pub fn units(self) -> i64 {
        match i64::try_from(self.milli) {
            Ok(milli) => milli / 1000 + i64::from(milli % 1000 > 0),
            Err(_) => saturate((self.milli + 999).div_euclid(1000)),
        }
    }

    pub fn is_zero(self) -> bool {
        self.milli == 0
    }

    pub fn is_whole(self) -> bool {
        self.milli % 1000 == 0
    }

    pub fn to_f64(self) -> f64 {
        self.milli as f64 / 1000.0
    }
}

fn saturate(value: i128) -> i64 {
    value.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        if whole.is_empty() && fraction.is_empty() {
            return Err(QuantityError::NoNumber);
        }
        let (twos, tens) = if let Some(i) = BINARY.iter().position(|s| *s == suffix) {
            (10 * (i as u32 + 1), 0)
        } else if let Some(i) = DECIMAL.iter().position(|s| *s == suffix) {
            (0, 3 * i as i64 - 9)
        } else {
            let exponent = suffix.strip_prefix(['e', 'E']).and_then(|digits| digits.parse::<i32>().ok());
            (0, exponent.ok_or_else(|| QuantityError::Suffix(suffix.to_owned()))?.into())
        };
        let milli = scale(whole, fraction, twos, tens + 3);
        Ok(Self { milli: if text.starts_with('-') { -milli } else { milli }, binary: twos > 0 })
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// `whole.fraction * 2^twos * 10^tens`, rounded up and capped, for any number of digits.
fn scale(whole: &str, fraction: &str, twos: u32, tens: i64) -> i128 {
    let digits = || whole.bytes().chain(fraction.bytes()).map(|digit| i128::from(digit - b'0'));
    let (n_digits, point) = ((whole.len() + fraction.len()) as i64, whole.len() as i64 + tens);
    let n_before = point.clamp(0, n_digits) as usize;
    // Past 40 zeros on either side the result is capped or rounds up to one, whatever the digits are.
    let zeros = |count: i64| std::iter::repeat_n(0, count.clamp(0, 40) as usize);
    let integer = digits().take(n_before).chain(zeros(point - n_digits)).fold(0, |n, d| (n * 10 + d).min(MAX_MILLI));
    // Long multiplication of what follows the point, from its last digit.
    let (mut carry, mut inexact) = (0, false);
    for digit in digits().rev().take(n_digits as usize - n_before).chain(zeros(-point)) {
        let product = (digit << twos) + carry;
        inexact |= product % 10 != 0;
        carry = product / 10;
    }
    integer.saturating_mul(1 << twos).saturating_add(carry + i128::from(inexact)).min(MAX_MILLI)
}

/// Kubernetes' canonical form: the largest suffix that leaves a whole number.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_whole() {
            return write!(f, "{}m", self.milli);
        }
        let (mut number, mut suffix) = (self.milli / 1000, "");
        let (base, suffixes) =
            if self.binary && number.abs() >= 1024 { (1024, &BINARY[..]) } else { (1000, &DECIMAL[4..]) };
        for larger in suffixes {
            if number == 0 || number % base != 0 {
                break;
            }
            (number, suffix) = (number / base, larger);
        }
        write!(f, "{number}{suffix}")
    }
}

impl serde::Serialize for Quantity {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl schemars::JsonSchema for Quantity {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Quantity".into()
    }

    /// It has no type, because `x-kubernetes-int-or-string` would refuse the bare 0.5 that built-in kinds take.
    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let pattern = r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";
        schemars::json_schema!({"x-kubernetes-preserve-unknown-fields": true, "pattern": pattern})
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { milli: self.milli + other.milli, binary: if self.is_zero() { other.binary } else { self.binary } }
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + Self { milli: -other.milli, ..other }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.milli == other.milli
    }
}

impl Eq for Quantity {}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.milli.cmp(&other.milli)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.milli.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn reads_and_prints_as_kubernetes_does() {
        for (text, canonical) in [
            ("0.5", "500m"),
            (".5", "500m"),
            ("1.", "1"),
            ("1e3", "1k"),
            ("129e6", "129M"),
            ("1.5Gi", "1536Mi"),
            ("0.0001", "1m"),
            ("100u", "1m"),
            ("0.1Ki", "102400m"),
            ("1E", "1E"),
            ("2E-2", "20m"),
            ("-1", "-1"),
            ("+0Gi", "0"),
            ("1e-999999", "1m"),
            ("1e999999", "9223372036854775807"),
            ("0e999999", "0"),
            ("1.000000000000000000000000000000000000000000001", "1001m"),
        ] {
            assert_eq!(parse(text).to_string(), canonical, "{text}");
        }
    }

    #[test]
    fn refuses_what_kubernetes_refuses() {
        for text in ["", "Gi", "512MB", "1gi", "1K", "1 Gi", "1e", "1e1.5", "--1", "1.2.3", "٣"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_fraction_of_a_byte_is_a_byte() {
        assert_eq!(parse("100m").units(), 1);
        assert_eq!(parse("8Ei").units(), i64::MAX);
    }

    #[test]
    fn agrees_with_plain_arithmetic_and_survives_printing() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let (whole, fraction) = (rng.u32(..5000), rng.u32(..100_000));
            let (suffix, factor) =
                [("", 1), ("k", 1000), ("G", 1_000_000_000), ("Ki", 1 << 10), ("Ti", 1u128 << 40)][rng.usize(..5)];
            let quantity = parse(&format!("{whole}.{fraction:05}{suffix}"));
            let expected = ((u128::from(whole) * 100_000 + u128::from(fraction)) * factor).div_ceil(100);
            assert_eq!(quantity.milli, expected as i128);
            assert_eq!(parse(&quantity.to_string()), quantity);
        }
    }
}
