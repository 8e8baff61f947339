//! The functions that Kubernetes adds to CEL: quantities, semantic versions, regular expressions and lists.
//!
//! Upstream: `staging/src/k8s.io/apiserver/pkg/cel/library`.

use std::cmp::Ordering;
use std::sync::Arc;

use cel::common::types::{DYN_TYPE, Type};
use cel::common::value::CowVal;
use cel::extensions::{self, Lists};
use cel::objects::Opaque;
use cel::{DeclarationError, Env, ExecutionError, RuntimeOptions, Value};
use plimsoll_model::Quantity;

use super::cost::MAX_RANGE;

/// Upstream allows a cost of a million, of which a turn of a loop takes some units.
const MAX_ITERATIONS: u64 = 200_000;

type Outcome = Result<Value, ExecutionError>;
/// It is `None` if the arguments are of other types than it takes. A method's first is its receiver.
type Function = fn(&[Value]) -> Option<Outcome>;

/// Makes a list of functions, each with its name and its number of arguments, in the form that the interpreter calls.
macro_rules! declared {
    ($(($name:literal, $n_arguments:literal, $function:expr),)*) => {
        &[$(($name, $n_arguments, |arguments| call($name, $function, &arguments)),)*]
    };
}

const FUNCTIONS: &[(&str, usize, cel::common::functions::Function)] = declared![
    ("quantity", 1, |it| Some(text(&it[0])?.parse().map(quantity).map_err(failure))),
    ("isQuantity", 1, |it| yes(text(&it[0])?.parse::<Quantity>().is_ok())),
    ("sign", 1, |it| yes(amount(&it[0])?.cmp(&Quantity::ZERO) as i64)),
    ("semver", 1, |it| Some(semver(text(&it[0])?))),
    ("semver", 2, |it| Some(semver(&normalized(&it[0], &it[1])?))),
    ("isSemver", 1, |it| yes(semver(text(&it[0])?).is_ok())),
    ("isSemver", 2, |it| yes(semver(&normalized(&it[0], &it[1])?).is_ok())),
];

const METHODS: &[(&str, usize, cel::common::functions::Function)] = declared![
    ("compareTo", 2, |it| yes(compare(&it[0], &it[1])? as i64)),
    ("isGreaterThan", 2, |it| yes(compare(&it[0], &it[1])?.is_gt())),
    ("isLessThan", 2, |it| yes(compare(&it[0], &it[1])?.is_lt())),
    ("add", 2, |it| yes(quantity(amount(&it[0])? + amount_or_int(&it[1])?))),
    ("sub", 2, |it| yes(quantity(amount(&it[0])? - amount_or_int(&it[1])?))),
    ("isInteger", 1, |it| yes(amount(&it[0])?.is_whole())),
    ("asInteger", 1, |it| match amount(&it[0])? {
        whole if whole.is_whole() => yes(whole.units()),
        _ => Some(Err(failure("cannot convert value to integer"))),
    }),
    ("asApproximateFloat", 1, |it| yes(amount(&it[0])?.to_f64())),
    ("major", 1, |it| yes(version(&it[0])?.major as i64)),
    ("minor", 1, |it| yes(version(&it[0])?.minor as i64)),
    ("patch", 1, |it| yes(version(&it[0])?.patch as i64)),
    ("find", 2, |it| Some(matches(&it[0], &it[1])?.map(|all| all.into_iter().next().unwrap_or("".into())))),
    ("findAll", 2, |it| Some(matches(&it[0], &it[1])?.map(Value::from))),
    ("isSorted", 1, |it| yes(list(&it[0])?.is_sorted())),
    ("sum", 1, |it| Some(list(&it[0])?.iter().cloned().try_fold(Value::Null, add).map(zero_for_null))),
    ("min", 1, |it| extreme(&it[0], Ordering::Less)),
    ("max", 1, |it| extreme(&it[0], Ordering::Greater)),
];

pub(super) fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib().with_optional_support(true);
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    env.add_library(Lists::default().with_max_range_size(MAX_RANGE))?;
    env.add_extension(extensions::bindings)?;
    env.add_extension(extensions::network)?;
    env.add_extension(extensions::sets)?;
    env.add_extension(extensions::strings)?;
    env.add_extension(extensions::two_var_comprehensions)?;
    let any_types = |count: usize| -> Vec<Type> { (0..count).map(|_| DYN_TYPE).collect() };
    for &(name, n_arguments, function) in FUNCTIONS {
        env.add_overload(name, &format!("{name}_{n_arguments}"), any_types(n_arguments), function)?;
    }
    for &(name, n_arguments, function) in METHODS {
        env.add_member_overload(name, name, DYN_TYPE, any_types(n_arguments - 1), function)?;
    }
    Ok(env)
}

fn call<'b, 'v>(
    name: &str,
    function: Function,
    arguments: &[CowVal<'b, 'v>],
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let values = arguments.iter().map(|argument| Value::try_from(argument.as_ref())).collect::<Result<Vec<_>, _>>()?;
    let result = function(&values).ok_or_else(|| ExecutionError::no_such_overload(name, Vec::new()))??;
    Ok(CowVal::Owned(Box::<dyn cel::common::value::Val>::try_from(result)?))
}

#[derive(Debug, PartialEq, Eq)]
struct QuantityValue(Quantity);

impl Opaque for QuantityValue {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Quantity"
    }
}

/// It has no build metadata, which takes no part in a comparison.
#[derive(Debug, PartialEq, Eq)]
struct SemverValue(semver::Version);

impl Opaque for SemverValue {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Semver"
    }
}

pub(super) fn quantity(amount: Quantity) -> Value {
    Value::Opaque(Arc::new(QuantityValue(amount)))
}

pub(super) fn semver(text: &str) -> Outcome {
    let version = semver::Version { build: semver::BuildMetadata::EMPTY, ..text.parse().map_err(failure)? };
    Ok(Value::Opaque(Arc::new(SemverValue(version))))
}

fn yes(value: impl Into<Value>) -> Option<Outcome> {
    Some(Ok(value.into()))
}

fn failure(error: impl ToString) -> ExecutionError {
    ExecutionError::function_error("", error)
}

fn text(value: &Value) -> Option<&str> {
    if let Value::String(text) = value { Some(text) } else { None }
}

fn list(value: &Value) -> Option<&[Value]> {
    if let Value::List(items) = value { Some(items) } else { None }
}

fn amount(value: &Value) -> Option<Quantity> {
    let Value::Opaque(opaque) = value else { return None };
    Some(opaque.downcast_ref::<QuantityValue>()?.0)
}

fn amount_or_int(value: &Value) -> Option<Quantity> {
    if let Value::Int(units) = value { Some(Quantity::from_units(*units)) } else { amount(value) }
}

fn version(value: &Value) -> Option<&semver::Version> {
    let Value::Opaque(opaque) = value else { return None };
    Some(&opaque.downcast_ref::<SemverValue>()?.0)
}

fn compare(one: &Value, other: &Value) -> Option<Ordering> {
    match amount(one) {
        Some(own) => Some(own.cmp(&amount(other)?)),
        None => Some(version(one)?.cmp(version(other)?)),
    }
}

/// On request, makes a whole version of one such as `v1.02`.
fn normalized(written: &Value, is_wanted: &Value) -> Option<String> {
    let Value::Bool(is_wanted) = is_wanted else { return None };
    let written = text(written)?;
    if !is_wanted {
        return Some(written.into());
    }
    let without_zeros = |part: &str| match part.trim_start_matches('0') {
        rest if rest.starts_with(|letter: char| letter.is_ascii_digit()) || part.is_empty() => rest.to_owned(),
        rest => format!("0{rest}"),
    };
    let mut parts: Vec<String> =
        written.strip_prefix('v').unwrap_or(written).splitn(3, '.').map(without_zeros).collect();
    parts.resize(3, "0".into());
    Some(parts.join("."))
}

fn matches(haystack: &Value, pattern: &Value) -> Option<Result<Vec<Value>, ExecutionError>> {
    let haystack = text(haystack)?;
    let pattern = regex::Regex::new(text(pattern)?).map_err(failure);
    Some(pattern.map(|pattern| pattern.find_iter(haystack).map(|found| found.as_str().into()).collect()))
}

fn add(sum: Value, item: Value) -> Outcome {
    match (sum, item) {
        (Value::Null, item @ (Value::Int(_) | Value::UInt(_) | Value::Float(_))) => Ok(item),
        (sum, item) => sum + item,
    }
}

fn zero_for_null(sum: Value) -> Value {
    if sum == Value::Null { Value::Int(0) } else { sum }
}

/// The item that compares in this way to all others.
fn extreme(items: &Value, wanted: Ordering) -> Option<Outcome> {
    let best =
        list(items)?.iter().reduce(|best, item| if item.partial_cmp(best) == Some(wanted) { item } else { best });
    Some(best.cloned().ok_or_else(|| failure("called on empty list")))
}
