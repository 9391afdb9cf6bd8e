//! What an Instance can set, and which values are valid.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::is_default;

/// The declaration of a parameter.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Parameter {
    /// Its key in an Instance's parameters, and in `.Params`.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// Its name, for people.
    #[serde(skip_serializing_if = "is_default")]
    pub display_name: String,
    /// What it does.
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    /// The value of an Instance that gives none. An empty default is still a default.
    #[serde(skip_serializing_if = "is_default")]
    pub default: Option<String>,
    /// The plan that runs when it changes.
    #[serde(skip_serializing_if = "is_default")]
    pub trigger: String,
    /// Its type, as it was written; see [`ValueType`]. Any unknown one is text.
    #[serde(rename = "value-type", skip_serializing_if = "is_default")]
    pub value_type: String,
    /// Whether it needs a value that is not empty, unless it has a default or is a collection.
    #[serde(skip_serializing_if = "is_default")]
    pub required: Option<bool>,
    /// Whether only an upgrade may change it.
    #[serde(skip_serializing_if = "is_default")]
    pub immutable: Option<bool>,
    /// The only values that it may have.
    #[serde(rename = "enum", skip_serializing_if = "is_default")]
    pub choices: Option<Vec<String>>,
}

/// The types of parameters. Templates see all but arrays and maps as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum ValueType {
    /// Any text.
    String,
    /// A decimal number of 64 bits.
    Integer,
    /// A floating-point number.
    Number,
    /// See [`parse_boolean`].
    Boolean,
    /// A YAML list.
    Array,
    /// A YAML mapping.
    Map,
}

/// Why a parameter cannot have a value. It never quotes the value, which may be a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValueError {
    /// It has neither a value nor a default.
    #[error("is required, and has no default")]
    Missing,
    /// The value is not of its type.
    #[error("must be {0}")]
    Mistyped(&'static str),
    /// The value is not among its choices.
    #[error("must be one of: {}", .0.join(", "))]
    Unlisted(Vec<String>),
}

/// Reads a boolean in any of Go's spellings.
pub fn parse_boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

impl Parameter {
    /// Whether only an upgrade may change it.
    pub fn is_immutable(&self) -> bool {
        self.immutable == Some(true)
    }

    /// Whether it is an array or a map, which is empty if it has no default.
    pub fn is_collection(&self) -> bool {
        matches!(
            self.value_type.parse(),
            Ok(ValueType::Array | ValueType::Map)
        )
    }

    /// Checks the value that an Instance gives it, if any. Defaults are not checked.
    pub fn check(&self, given: Option<&str>) -> Result<(), ValueError> {
        let has_default = self.default.is_some() || self.is_collection();
        let text = match given.unwrap_or_default() {
            "" if self.required == Some(true) && !has_default => return Err(ValueError::Missing),
            "" => return Ok(()),
            text => text,
        };
        let mistyped = |what| Err(ValueError::Mistyped(what));
        match self.value_type.parse() {
            Ok(ValueType::Integer) if text.parse::<i64>().is_err() => mistyped("an integer"),
            Ok(ValueType::Number) if text.parse::<f64>().is_err() => mistyped("a number"),
            Ok(ValueType::Boolean) if parse_boolean(text).is_none() => mistyped("true or false"),
            _ => self.value(given).map(drop),
        }?;
        match &self.choices {
            Some(choices) if !choices.iter().any(|choice| choice == text) => {
                Err(ValueError::Unlisted(choices.clone()))
            }
            _ => Ok(()),
        }
    }

    /// What templates see, when an Instance gives it this value or none.
    pub fn value(&self, given: Option<&str>) -> Result<Value, ValueError> {
        let text = given.or(self.default.as_deref()).unwrap_or_default();
        let parsed = || crate::yaml::parse(text).ok().map(with_floats);
        match self.value_type.parse() {
            Ok(ValueType::Array) => match parsed() {
                Some(Value::Null) => Ok(Value::Array(Vec::new())),
                Some(list @ Value::Array(_)) => Ok(list),
                _ => Err(ValueError::Mistyped("a YAML list")),
            },
            Ok(ValueType::Map) => match parsed() {
                Some(map @ (Value::Null | Value::Object(_))) => Ok(map),
                _ => Err(ValueError::Mistyped("a YAML mapping")),
            },
            _ => Ok(text.into()),
        }
    }
}

/// Go reads these values by way of JSON, where every number is a float.
fn with_floats(value: Value) -> Value {
    match value {
        Value::Number(number) => number.as_f64().into(),
        Value::Array(items) => items.into_iter().map(with_floats).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(name, value)| (name, with_floats(value)))
            .collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parameter(declaration: Value) -> Parameter {
        serde_json::from_value(declaration).unwrap()
    }

    #[test]
    fn each_type_takes_only_its_own_values_or_nothing() {
        for (kind, valid, invalid) in [
            ("integer", "-12", "1.5"),
            ("integer", "+7", "9223372036854775808"),
            ("number", "1e3", "1,5"),
            ("boolean", "T", "yes"),
            ("array", "[a, 1]", "a: 1"),
            ("map", "a: 1", "[a"),
        ] {
            let parameter = parameter(json!({ "value-type": kind }));
            assert_eq!(parameter.check(Some(valid)), Ok(()), "{kind}");
            assert_eq!(parameter.check(Some("")), Ok(()), "{kind}");
            let error = parameter.check(Some(invalid)).unwrap_err();
            assert!(matches!(error, ValueError::Mistyped(_)), "{kind}");
        }
    }

    #[test]
    fn a_default_satisfies_required_and_choices_are_exact() {
        let required = parameter(json!({ "required": true }));
        assert_eq!(required.check(Some("")), Err(ValueError::Missing));
        let size = parameter(json!({ "required": true, "default": "", "enum": ["S", "L"] }));
        assert_eq!(size.check(None), Ok(()));
        assert_eq!(size.check(Some("L")), Ok(()));
        assert_eq!(
            size.check(Some("l")).unwrap_err().to_string(),
            "must be one of: S, L"
        );
    }

    #[test]
    fn templates_see_text_unless_the_type_is_a_collection() {
        let value = |kind: &str, given| {
            let declaration = json!({ "value-type": kind, "default": "[yes, 2]" });
            parameter(declaration).value(given).unwrap()
        };
        assert_eq!(value("integer", Some("3")), json!("3"));
        assert_eq!(value("string", Some("")), json!(""));
        assert_eq!(value("array", None), json!([true, 2.0]));
        assert_eq!(value("array", Some("")), json!([]));
        assert_eq!(value("map", Some("")), Value::Null);
    }
}
