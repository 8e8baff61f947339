//! Kubernetes quantities, in exact integer arithmetic.
//!
//! Upstream: `staging/src/k8s.io/apimachinery/pkg/api/resource/quantity.go`.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Add, Sub};
use std::str::FromStr;

/// The suffixes for the powers of 1024, from the first power up.
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// The suffixes for the powers of 1000, from the first power up.
const DECIMAL_SUFFIXES: [&str; 6] = ["k", "M", "G", "T", "P", "E"];
/// Kubernetes caps a quantity at the largest 64-bit integer.
const MAX_MILLI: i128 = i64::MAX as i128 * 1000;

/// An amount such as `500m` or `2Gi`, rounded up to a thousandth as the API server stores it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    milli: i128,
    /// Whether the amount was written with `Ki`, `Mi` and so on. Only display looks at this.
    binary: bool,
}

/// Why some text is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    /// The text has no digits before its suffix.
    #[error("it does not start with a number")]
    NoNumber,
    /// The number is followed by this text, which is neither a suffix nor an exponent.
    #[error("`{0}` is not a suffix that Kubernetes knows")]
    Suffix(String),
}

impl Quantity {
    /// The quantity that stands for none of a resource.
    pub const ZERO: Self = Self::from_milli(0);

    /// Makes a quantity of so many thousandths, such as millicores.
    pub const fn from_milli(milli: i64) -> Self {
        Self { milli: milli as i128, binary: false }
    }

    /// Makes a quantity of so many whole units, which is shown with a decimal suffix where one fits.
    pub const fn from_units(units: i64) -> Self {
        Self { milli: units as i128 * 1000, binary: false }
    }

    /// Makes a quantity of so many bytes, which is shown with a binary suffix where one fits.
    pub const fn from_bytes(bytes: i64) -> Self {
        Self { milli: bytes as i128 * 1000, binary: true }
    }

    /// Returns the amount in thousandths, or the nearest that 64 bits can hold.
    pub fn milli(self) -> i64 {
        saturate(self.milli)
    }

    /// Returns the amount in whole units, rounded up.
    pub fn units(self) -> i64 {
        // Dividing 128 bits is slow, and nearly every amount fits in 64.
        match i64::try_from(self.milli) {
            Ok(milli) => milli / 1000 + i64::from(milli % 1000 > 0),
            Err(_) => saturate((self.milli + 999).div_euclid(1000)),
        }
    }

    /// Whether the amount is exactly 0.
    pub fn is_zero(self) -> bool {
        self.milli == 0
    }

    /// Whether the amount is a whole number of units.
    pub fn is_whole(self) -> bool {
        self.milli % 1000 == 0
    }

    /// The least amount that is `base` and a multiple of `step`, and is not below this one.
    pub fn rounded_up(self, base: Self, step: Self) -> Self {
        let excess = (self.milli - base.milli).max(0);
        let step = step.milli.max(1);
        Self { milli: base.milli + (excess + step - 1) / step * step, ..self }
    }

    /// Returns the amount in units, such as cores or bytes, as nearly as a float can hold it.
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
        let multiplier = Multiplier::of_suffix(suffix)?;
        let magnitude = to_milli(whole, fraction, multiplier);
        let milli = if text.starts_with('-') { -magnitude } else { magnitude };
        Ok(Self { milli, binary: multiplier.power_of_two > 0 })
    }
}

/// Splits text into its leading digits and the rest.
fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// What a suffix multiplies its number by: 2 to one power, times 10 to another.
#[derive(Clone, Copy)]
struct Multiplier {
    power_of_two: u32,
    power_of_ten: i64,
}

impl Multiplier {
    fn of_suffix(suffix: &str) -> Result<Self, QuantityError> {
        if let Some(position) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
            return Ok(Self { power_of_two: 10 * (position as u32 + 1), power_of_ten: 0 });
        }
        let power_of_ten = match suffix {
            "n" => -9,
            "u" => -6,
            "m" => -3,
            "" => 0,
            _ => match DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
                Some(position) => 3 * (position as i64 + 1),
                None => parse_exponent(suffix).ok_or_else(|| QuantityError::Suffix(suffix.to_owned()))?.into(),
            },
        };
        Ok(Self { power_of_two: 0, power_of_ten })
    }
}

/// Reads a suffix such as `e6` or `E-2`.
fn parse_exponent(suffix: &str) -> Option<i32> {
    suffix.strip_prefix(['e', 'E'])?.parse().ok()
}

/// Returns `whole.fraction` times the multiplier in thousandths, rounded up and capped, for any number of digits.
fn to_milli(whole: &str, fraction: &str, multiplier: Multiplier) -> i128 {
    let digits = || whole.bytes().chain(fraction.bytes()).map(|digit| i128::from(digit - b'0'));
    // Past 40 zeros on either side the result is capped or rounds up to one, whatever the digits are.
    let zeros = |count: i64| std::iter::repeat_n(0, count.clamp(0, 40) as usize);

    // The power of ten only moves the point, and thousandths move it three more places. It may leave the digits.
    let n_digits = (whole.len() + fraction.len()) as i64;
    let point = whole.len() as i64 + multiplier.power_of_ten + 3;
    let n_before_point = point.clamp(0, n_digits) as usize;
    let n_after_point = n_digits as usize - n_before_point;

    let mut integer = 0;
    for digit in digits().take(n_before_point).chain(zeros(point - n_digits)) {
        integer = (integer * 10 + digit).min(MAX_MILLI);
    }

    // What follows the point is multiplied by the power of two in long multiplication, from its last digit.
    let mut carry = 0;
    let mut has_remainder = false;
    for digit in digits().rev().take(n_after_point).chain(zeros(-point)) {
        let product = (digit << multiplier.power_of_two) + carry;
        has_remainder |= product % 10 != 0;
        carry = product / 10;
    }

    let from_fraction = carry + i128::from(has_remainder);
    integer.saturating_mul(1 << multiplier.power_of_two).saturating_add(from_fraction).min(MAX_MILLI)
}

/// Writes Kubernetes' canonical form, with the largest suffix that leaves a whole number.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_whole() {
            return write!(f, "{}m", self.milli);
        }
        let mut number = self.milli / 1000;
        let mut suffix = "";
        let is_binary = self.binary && number.abs() >= 1024;
        let base = if is_binary { 1024 } else { 1000 };
        let suffixes = if is_binary { BINARY_SUFFIXES } else { DECIMAL_SUFFIXES };
        for larger in suffixes {
            if number == 0 || number % base != 0 {
                break;
            }
            number /= base;
            suffix = larger;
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

    /// The schema has no type, because `x-kubernetes-int-or-string` would refuse the bare 0.5 that built-in kinds take.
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
            let whole = rng.u32(..5000);
            let fraction = rng.u32(..100_000);
            let (suffix, factor) =
                [("", 1), ("k", 1000), ("G", 1_000_000_000), ("Ki", 1 << 10), ("Ti", 1u128 << 40)][rng.usize(..5)];
            let quantity = parse(&format!("{whole}.{fraction:05}{suffix}"));
            let expected = ((u128::from(whole) * 100_000 + u128::from(fraction)) * factor).div_ceil(100);
            assert_eq!(quantity.milli, expected as i128);
            assert_eq!(parse(&quantity.to_string()), quantity);
        }
    }
}
