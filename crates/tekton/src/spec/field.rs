//! What a field may hold.

use std::collections::BTreeMap;

use fleetward_driver::{Invalid, decode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// One field of a spec.
pub struct Field {
    pub name: &'static str,
    holds: Type,
    /// As the text that a ConfigMap gets.
    default: Option<&'static str>,
    about: &'static str,
}

pub enum Type {
    Bool,
    Text,
    /// With its least and its greatest value.
    Integer(i64, i64),
    Number,
    OneOf(&'static [&'static str]),
    /// Any of these, separated by commas. Unlike other text, an empty one does not mean the default.
    SomeOf(&'static [&'static str]),
    /// A boolean, or one of these.
    BoolOr(&'static [&'static str]),
    /// Text that passes a test, and what such text is called.
    Matching(fn(&str) -> bool, &'static str),
    List(&'static Type),
    Map(&'static Type),
    Group(&'static [&'static [Field]]),
    /// An object whose fields the schema leaves open, and its check.
    Open(fn(&Value) -> Result<(), Invalid>),
}

pub const fn field(name: &'static str, holds: Type, about: &'static str) -> Field {
    Field {
        name,
        holds,
        default: None,
        about,
    }
}

/// The object must be a `T`.
pub fn is_a<T: DeserializeOwned>(object: &Value) -> Result<(), Invalid> {
    let decoded = decode::<T>(&object.to_string());
    decoded
        .map(drop)
        .map_err(|it| Invalid::new(it.field, it.problem))
}

impl Field {
    pub const fn or(self, default: &'static str) -> Self {
        Self {
            default: Some(default),
            ..self
        }
    }

    fn text_in(&self, spec: &Value) -> Option<String> {
        match &spec[self.name] {
            Value::String(text) => Some(text.clone()),
            Value::Bool(it) => Some(it.to_string()),
            Value::Number(it) => it.as_f64().map(|it| it.to_string()),
            _ => None,
        }
    }
}

/// Those of `fields` that `spec` sets, as text.
pub fn given(fields: &[Field], spec: &Value) -> BTreeMap<String, String> {
    let entry = |field: &Field| Some((field.name.into(), field.text_in(spec)?));
    fields.iter().filter_map(entry).collect()
}

/// As [`given`], with the defaults.
pub fn values(fields: &[Field], spec: &Value) -> BTreeMap<String, String> {
    let entry = |field: &Field| {
        let is_set = |text: &String| !text.is_empty() || matches!(field.holds, Type::SomeOf(_));
        let text = field.text_in(spec).filter(is_set);
        Some((field.name.into(), text.or(field.default.map(Into::into))?))
    };
    fields.iter().filter_map(entry).collect()
}

impl Type {
    /// Checks `value`, which is at `path`, and adds the paths of fields that it should not have to `unknown`.
    pub fn check(
        &self,
        value: &Value,
        path: &str,
        unknown: &mut Vec<String>,
    ) -> Result<(), Invalid> {
        let is_among = |allowed: &[&str], text: &str| text.is_empty() || allowed.contains(&text);
        let is_valid = match (self, value) {
            (_, Value::Null)
            | (Self::Bool | Self::BoolOr(_), Value::Bool(_))
            | (Self::Text, Value::String(_))
            | (Self::Number, Value::Number(_)) => true,
            (Self::Integer(least, greatest), Value::Number(it)) => it
                .as_i64()
                .is_some_and(|it| (*least..=*greatest).contains(&it)),
            (Self::OneOf(allowed) | Self::BoolOr(allowed), Value::String(it)) => {
                is_among(allowed, it)
            }
            (Self::SomeOf(allowed), Value::String(it)) => {
                it.split(',').all(|it| is_among(allowed, it.trim()))
            }
            (Self::Matching(test, _), Value::String(it)) => it.is_empty() || test(it),
            (Self::List(item), Value::Array(items)) => {
                for (index, it) in items.iter().enumerate() {
                    item.check_present(it, &format!("{path}[{index}]"), unknown)?;
                }
                true
            }
            (Self::Map(item), Value::Object(entries)) => {
                for (key, it) in entries {
                    item.check_present(it, &format!("{path}.{key}"), unknown)?;
                }
                true
            }
            (Self::Group(groups), Value::Object(entries)) => {
                for (name, it) in entries {
                    let path = format!("{path}.{name}");
                    match groups.iter().copied().flatten().find(|it| it.name == name) {
                        Some(field) => field.holds.check(it, &path, unknown)?,
                        None => unknown.push(path),
                    }
                }
                true
            }
            (Self::Open(check), Value::Object(_)) => {
                check(value).map_err(|it| it.within(path))?;
                true
            }
            _ => false,
        };
        is_valid.then_some(()).ok_or_else(|| self.refusal(path))
    }

    fn check_present(
        &self,
        value: &Value,
        path: &str,
        unknown: &mut Vec<String>,
    ) -> Result<(), Invalid> {
        match value {
            Value::Null => Err(self.refusal(path)),
            _ => self.check(value, path, unknown),
        }
    }

    fn refusal(&self, path: &str) -> Invalid {
        let what = match self {
            Self::Bool => "true or false".into(),
            Self::Text => "text".into(),
            Self::Integer(least, greatest) => format!("a whole number from {least} to {greatest}"),
            Self::Number => "a number".into(),
            Self::OneOf(all) | Self::BoolOr(all) => format!("one of {}", all.join(", ")),
            Self::SomeOf(all) => format!("some of {}, separated by commas", all.join(", ")),
            Self::Matching(_, what) => (*what).into(),
            Self::List(_) => "a list".into(),
            Self::Map(_) | Self::Group(_) | Self::Open(_) => "an object".into(),
        };
        Invalid::new(path, format!("must be {what}"))
    }

    /// For a CRD.
    pub fn schema(&self) -> Value {
        const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
        match self {
            Self::Bool => json!({ "type": "boolean" }),
            Self::Text | Self::SomeOf(_) | Self::Matching(..) => json!({ "type": "string" }),
            Self::Integer(least, greatest) => {
                json!({ "type": "integer", "minimum": least, "maximum": greatest })
            }
            Self::Number => json!({ "type": "number" }),
            Self::OneOf(all) => json!({ "type": "string", "enum": ([&[""], *all].concat()) }),
            Self::BoolOr(_) => json!({ OPEN: true }),
            Self::List(item) => json!({ "type": "array", "items": item.schema() }),
            Self::Map(item) => json!({ "type": "object", "additionalProperties": item.schema() }),
            Self::Group(groups) => {
                let property = |field: &Field| {
                    let mut schema = field.holds.schema();
                    schema["description"] = match field.default {
                        Some(default) => {
                            format!("{} The default is {default}.", field.about).into()
                        }
                        None => field.about.into(),
                    };
                    (field.name, schema)
                };
                let fields = groups.iter().copied().flatten();
                json!({ "type": "object", "properties": fields.map(property).collect::<BTreeMap<_, _>>() })
            }
            Self::Open(_) => json!({ "type": "object", OPEN: true }),
        }
    }
}
