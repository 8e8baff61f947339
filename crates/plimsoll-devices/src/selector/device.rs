//! The variable `device`.

use std::collections::HashMap;
use std::sync::LazyLock;

use cel::common::traits::{Container, Indexer, Iterable, Sizer};
use cel::common::types::{CelMap, CelMapKey, MAP_TYPE, Type};
use cel::common::value::{CowVal, Val};
use cel::{ExecutionError, Value};
use plimsoll_model::{Attribute, DeviceTraits, Str};

use super::library;

pub(super) fn variable(device: &DeviceTraits) -> Result<Box<dyn Val>, ExecutionError> {
    let attribute = |value: &Attribute| match value {
        Attribute::Int(number) => Ok(Value::Int(*number)),
        Attribute::Bool(flag) => Ok(Value::Bool(*flag)),
        Attribute::String(text) => Ok(text.as_str().into()),
        Attribute::Version(text) => library::semver(text),
    };
    let fields = [
        ("driver", Value::from(device.driver.as_str()).try_into()?),
        ("allowMultipleAllocations", Value::Bool(device.allows_multiple_allocations).try_into()?),
        ("attributes", by_domain(device, &device.attributes, attribute)?),
        ("capacity", by_domain(device, &device.capacity, |capacity| Ok(library::quantity(capacity.value)))?),
    ];
    let fields: HashMap<CelMapKey<'_>, Box<dyn Val>> = fields.map(|(name, value)| (name.into(), value)).into();
    Ok(Box::new(CelMap::from(fields)))
}

fn by_domain<T>(
    device: &DeviceTraits,
    entries: &[(Str, T)],
    to_value: impl Fn(&T) -> Result<Value, ExecutionError>,
) -> Result<Box<dyn Val>, ExecutionError> {
    let mut domains = HashMap::<&str, HashMap<&str, Value>>::new();
    for (name, entry) in entries {
        let (domain, name) = device.qualified(name);
        domains.entry(domain).or_default().insert(name, to_value(entry)?);
    }
    Ok(Box::new(Domains(Value::from(domains).try_into()?)))
}

/// A map in which a domain that is missing has an empty map, though `in` says that it is not there.
#[derive(Debug)]
struct Domains(Box<dyn Val>);

static EMPTY: LazyLock<CelMap<'static>> = LazyLock::new(CelMap::default);

impl Val for Domains {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &MAP_TYPE
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.0.as_container()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)> {
        Some(self)
    }

    fn into_indexer<'v>(self: Box<Self>) -> Option<Box<dyn Indexer + 'v>> {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)> {
        self.0.as_iterable()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.0.as_sizer()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.0.equals(other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(Self(self.0.clone_as_boxed()))
    }
}

impl Indexer for Domains {
    fn get<'b, 'v>(&'b self, domain: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError> {
        match self.0.as_indexer().map(|map| map.get(domain)) {
            Some(Err(ExecutionError::NoSuchKey(_))) | None => Ok(CowVal::Borrowed(&*EMPTY)),
            Some(found) => found,
        }
    }

    fn steal<'v>(self: Box<Self>, domain: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError> {
        Ok(self.get(domain)?.into_owned())
    }
}
