//! The types of the API and their fields, read from three tables.
//!
//! `cargo xtask schema` writes `api.txt`. No server publishes the types of a KubeSchedulerConfiguration, so
//! `scheduler-config.txt` is written by hand, and so is `newer.txt`, for the releases whose servers cannot be had.
//!
//! A line of a table is a type's name and then its fields, in alphabetical order. A kind's type is named
//! `APIVERSION.KIND`. A field is `NAME:SHAPE`, or `NAME!:SHAPE` if it is required, and [`Shape`] lists the shapes.

use std::sync::LazyLock;

use foldhash::HashMap;
use plimsoll_model::Feature;

const TABLES: [&str; 2] = [include_str!("api.txt"), include_str!("scheduler-config.txt")];

const NEWER_RELEASES: [(&str, Feature); 3] =
    [("1.35", Feature::FieldsOf135), ("1.36", Feature::FieldsOf136), ("1.37", Feature::FieldsOf137)];

static TYPES: LazyLock<HashMap<&'static str, Type>> = LazyLock::new(|| {
    let lines = TABLES.iter().flat_map(|table| table.lines()).filter(|line| !line.starts_with('#'));
    let lines = lines.filter_map(|line| line.split_once(' '));
    let mut types: HashMap<_, _> = lines.map(|(name, fields)| (name, Type::parse(name, fields))).collect();
    for (release, feature) in NEWER_RELEASES {
        let lines =
            include_str!("newer.txt").lines().filter_map(|line| line.strip_prefix(release)?.trim().split_once(' '));
        for (name, fields) in lines {
            let known = types.entry(name).or_insert(Type { name, fields: Vec::new() });
            let newer = Type::parse(name, fields).fields.into_iter();
            known.fields.extend(newer.map(|field| Field { needs: Some(feature), ..field }));
            known.fields.sort_by_key(|field| field.name);
        }
    }
    types
});

/// A type of the API that has named fields.
pub(crate) struct Type {
    pub(crate) name: &'static str,
    /// The fields, in the order of their names.
    pub(crate) fields: Vec<Field>,
}

/// One field of a [`Type`].
pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    pub(crate) is_required: bool,
    /// What a release must have to know the field, if it is newer than `api.txt`.
    pub(crate) needs: Option<Feature>,
}

/// What a field holds.
pub(crate) enum Shape {
    /// `any`
    Any,
    /// `string`
    String,
    /// `integer`
    Integer,
    /// `number`
    Number,
    /// `boolean`
    Boolean,
    /// `int-or-string`
    IntOrString,
    /// `quantity`
    Quantity,
    /// `(A|B)`: one of these words.
    Choice(Vec<&'static str>),
    /// `[]SHAPE`
    List(Box<Shape>),
    /// `{}SHAPE`: a map whose keys are free.
    Map(Box<Shape>),
    /// Any other word is the name of a [`Type`].
    Object(&'static str),
}

impl Type {
    /// Finds a type by its name in the tables, such as `core.v1.Taint`.
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        TYPES.get(name)
    }

    /// Finds the type of the objects that have this `apiVersion` and `kind`.
    pub(crate) fn of_kind(api_version: &str, kind: &str) -> Option<&'static Self> {
        Self::named(&format!("{api_version}.{kind}"))
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    fn parse(name: &'static str, fields: &'static str) -> Self {
        let field = |(name, shape): (&'static str, &'static str)| Field {
            needs: None,
            name: name.trim_end_matches('!'),
            shape: Shape::parse(shape),
            is_required: name.ends_with('!'),
        };
        Self { name, fields: fields.split(' ').filter_map(|text| text.split_once(':')).map(field).collect() }
    }
}

impl Shape {
    fn parse(text: &'static str) -> Self {
        if let Some(item) = text.strip_prefix("[]") {
            return Self::List(Box::new(Self::parse(item)));
        }
        if let Some(entry) = text.strip_prefix("{}") {
            return Self::Map(Box::new(Self::parse(entry)));
        }
        if let Some(words) = text.strip_prefix('(') {
            return Self::Choice(words.trim_end_matches(')').split('|').collect());
        }
        match text {
            "any" => Self::Any,
            "string" => Self::String,
            "integer" => Self::Integer,
            "number" => Self::Number,
            "boolean" => Self::Boolean,
            "int-or-string" => Self::IntOrString,
            "quantity" => Self::Quantity,
            name => Self::Object(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_model::Kind;
    use serde_json::Value;

    use super::*;

    fn innermost(shape: &Shape) -> &Shape {
        match shape {
            Shape::List(inner) | Shape::Map(inner) => innermost(inner),
            _ => shape,
        }
    }

    #[test]
    fn each_type_that_a_field_names_is_in_a_table() {
        for field in TYPES.values().flat_map(|r#type| &r#type.fields) {
            if let Shape::Object(name) = innermost(&field.shape) {
                assert!(Type::named(name).is_some(), "{name}");
            }
        }
    }

    #[test]
    fn each_kind_that_can_be_applied_and_is_read_has_a_type() {
        let read = Kind::ALL.into_iter().filter(|kind| kind.snapshot_need().is_some());
        // The schemas of other projects' custom resources are theirs to change.
        let groups_of_others = [
            "metrics.k8s.io",
            "karpenter.",
            "eks.amazonaws.com",
            "cluster.x-k8s.io",
            "argoproj.io",
            "keda.sh",
            "autoscaling.k8s.io",
        ];
        for kind in read.filter(|kind| !groups_of_others.iter().any(|group| kind.api_version().starts_with(group))) {
            assert!(Type::of_kind(kind.api_version(), kind.name()).is_some(), "{kind}: run `cargo xtask schema`");
        }
    }

    fn assert_same_fields(r#type: &Type, schema: &Value) {
        let properties = schema["properties"].as_object().unwrap();
        let own_fields = r#type.fields.iter().filter(|field| !["apiVersion", "kind", "metadata"].contains(&field.name));
        for field in own_fields {
            assert!(properties.contains_key(field.name), "{}.{}: run `cargo xtask schema`", r#type.name, field.name);
        }
        for (name, property) in properties {
            let field = r#type.field(name).unwrap_or_else(|| panic!("{name}: run `cargo xtask schema`"));
            let inner = property.get("items").unwrap_or(property);
            if let Shape::Object(inner_type) = innermost(&field.shape)
                && inner.get("properties").is_some()
            {
                assert_same_fields(Type::named(inner_type).unwrap(), inner);
            }
        }
    }

    #[test]
    fn the_table_has_the_fields_of_our_own_definitions() {
        for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../crds")).unwrap() {
            let crd: Value = serde_saphyr::from_str(&std::fs::read_to_string(file.unwrap().path()).unwrap()).unwrap();
            let r#type = Type::of_kind("plimsoll.dev/v1alpha1", crd["spec"]["names"]["kind"].as_str().unwrap());
            assert_same_fields(r#type.unwrap(), &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
        }
    }
}
