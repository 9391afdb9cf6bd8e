//! Turns `operator.yaml` and `params.yaml` into specs, as KUDO's own client does.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{OPERATOR_FILE, PARAMETERS_FILE, Package, PackageError, source::Files};
use crate::{
    spec::{API_VERSION, OperatorSpec, OperatorVersionSpec, Parameter, ValueType},
    template::go_text,
    yaml,
};

/// Fields of a parameter that only a form would use.
const PRESENTATION: [&str; 3] = ["group", "advanced", "hint"];
/// Several times what a cluster stores in one object.
const MAX_WEIGHT: usize = 8 << 20;

pub(super) fn convert(
    root: &Path,
    files: Files,
    warnings: &mut Vec<PackageError>,
) -> Result<Package, PackageError> {
    let path = root.join(OPERATOR_FILE);
    let (operator, mut version) = Manifest { path, warnings }.operator(&files.operator)?;
    let path = root.join(PARAMETERS_FILE);
    version.parameters = Manifest { path, warnings }.parameters(&files.parameters)?;
    version.templates = files.templates;
    Ok(Package { operator, version })
}

struct Manifest<'a> {
    path: PathBuf,
    warnings: &'a mut Vec<PackageError>,
}

impl Manifest<'_> {
    fn error(&self, problem: impl std::fmt::Display) -> PackageError {
        PackageError::new(&self.path, problem)
    }

    fn warn(&mut self, problem: String) {
        self.warnings.push(self.error(problem));
    }

    fn fields(&self, text: &str) -> Result<Map<String, Value>, PackageError> {
        let document = yaml::parse(text).map_err(|it| self.error(it))?;
        if yaml::weight(&document) > MAX_WEIGHT {
            let size = MAX_WEIGHT >> 20;
            return Err(self.error(format!(
                "it is larger than {size} MiB, with aliases expanded"
            )));
        }
        let mut fields = match document {
            Value::Object(fields) => fields,
            Value::Null => Map::new(),
            _ => return Err(self.error("it must be a mapping of fields")),
        };
        match fields.remove("apiVersion") {
            Some(version) if !version.is_null() && version != API_VERSION => {
                Err(self.error(format!("apiVersion: must be {API_VERSION}")))
            }
            _ => Ok(fields),
        }
    }

    fn operator(
        &mut self,
        text: &str,
    ) -> Result<(OperatorSpec, OperatorVersionSpec), PackageError> {
        let mut fields = self.fields(text)?;
        let mut identity = |field: &str| match fields.remove(field).unwrap_or_default() {
            Value::Null if field == "appVersion" => Ok(String::new()),
            Value::Null => Err(self.error(format!("{field}: is missing"))),
            Value::String(name) => Ok(name),
            // YAML reads the version 1.10 as the number 1.1.
            Value::Number(number) if is_spelled(text, field, &number.to_string()) => {
                Ok(number.to_string())
            }
            _ => Err(self.error(format!("{field}: must be text; put it in quotes"))),
        };
        let version = json!({
            "operator": { "kind": "Operator", "name": identity("name")? },
            "version": identity("operatorVersion")?,
            "appVersion": identity("appVersion")?,
            "tasks": fields.remove("tasks"),
            "plans": fields.remove("plans"),
        });
        Ok((self.decode("", fields.into())?, self.decode("", version)?))
    }

    fn parameters(&mut self, text: &str) -> Result<Vec<Parameter>, PackageError> {
        let mut fields = self.fields(text)?;
        let declarations = match fields.remove("parameters").unwrap_or_default() {
            Value::Array(declarations) => declarations,
            Value::Null => Vec::new(),
            _ => return Err(self.error("parameters: must be a list")),
        };
        fields.remove("groups");
        self.note_dropped("", &fields.into(), &Value::Null);
        let numbered = declarations.into_iter().enumerate();
        numbered
            .map(|(index, fields)| self.parameter(&format!("parameters[{index}]"), fields))
            .collect()
    }

    fn parameter(&mut self, place: &str, declaration: Value) -> Result<Parameter, PackageError> {
        let Value::Object(mut fields) = declaration else {
            return Err(self.error(format!("{place}: must be a mapping with a name")));
        };
        fields.retain(|field, value| !value.is_null() && !PRESENTATION.contains(&field.as_str()));
        if fields.remove("value-type").is_some() {
            self.warn(format!(
                "{place}.value-type: is ignored; a package calls it type"
            ));
        }
        let written = fields.remove("type").unwrap_or_default();
        let value_type: Option<String> = self.decode(&format!("{place}.type"), written)?;
        let value_type = value_type.unwrap_or_default();
        let is_collection = matches!(value_type.parse(), Ok(ValueType::Array | ValueType::Map));
        let mut stringify = |field: &str, value: &mut Value| {
            *value = Value::String(if is_collection {
                yaml::to_yaml(value)
            } else {
                self.text_of(&format!("{place}.{field}"), value)
            });
        };
        if let Some(default) = fields.get_mut("default") {
            stringify("default", default);
        }
        let choices = fields.get_mut("enum").and_then(Value::as_array_mut);
        for choice in choices.into_iter().flatten() {
            stringify("enum", choice);
        }
        fields.entry("required").or_insert(true.into());
        fields.entry("immutable").or_insert(false.into());
        Ok(Parameter {
            value_type,
            ..self.decode(place, fields.into())?
        })
    }

    /// A default or a choice that is no collection, as the text that an `OperatorVersion` holds.
    fn text_of(&mut self, place: &str, value: &Value) -> String {
        let text = value
            .as_f64()
            .map_or_else(|| go_text(value), yaml::float_text);
        if value.is_number() && text.contains('e') {
            self.warn(format!("{place}: templates get this number with an exponent, such as 1e+06; put it in quotes"));
        } else if value.is_array() || value.is_object() {
            self.warn(format!(
                "{place}: templates get this as text; give it the type array or map"
            ));
        }
        text
    }

    fn decode<T>(&mut self, place: &str, mut value: Value) -> Result<T, PackageError>
    where
        T: DeserializeOwned + serde::Serialize,
    {
        loosen(&mut value);
        let decoded: T = serde_path_to_error::deserialize(&value).map_err(|error| {
            let field = format!("{place}.{}", error.path());
            let problem = error.inner().to_string();
            // The part before names the value, and is of no use beside the field's name.
            let expected = problem.rsplit_once(", expected ").map_or("", |(_, it)| it);
            let wanted = match expected {
                "a string" => "text; put it in quotes",
                "a boolean" => "true or false",
                "a sequence" => "a list",
                _ => "a mapping",
            };
            self.error(format!("{}: must be {wanted}", field.trim_matches('.')))
        })?;
        self.note_dropped(place, &value, &json!(decoded));
        Ok(decoded)
    }

    /// Warns of what is in `given` and not in `kept`. It is most likely misspelt.
    fn note_dropped(&mut self, place: &str, given: &Value, kept: &Value) {
        match given {
            _ if is_blank(given) => {}
            _ if kept.is_null() && !place.is_empty() && !given.is_object() => {
                self.warn(format!("{place}: is not a known field, and is ignored"));
            }
            Value::Object(fields) => {
                for (name, value) in fields {
                    let place = format!("{place:.200}.{name:.200}");
                    self.note_dropped(place.trim_start_matches('.'), value, &kept[name]);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.note_dropped(&format!("{place}[{index}]"), item, &kept[index]);
                }
            }
            _ => {}
        }
    }
}

fn is_spelled(text: &str, field: &str, number: &str) -> bool {
    text.lines().any(|line| {
        let value = line.strip_prefix(field).and_then(|it| it.strip_prefix(':'));
        value.and_then(|it| it.split_whitespace().next()) == Some(number)
    })
}

/// Go takes a number for a string, and null for an absent field. No field here is a number.
fn loosen(value: &mut Value) {
    match value {
        Value::Number(number) => *value = number.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(loosen),
        Value::Object(fields) => {
            for (name, value) in fields.iter_mut() {
                // A plan with no content still exists.
                let plans = value.as_object_mut().filter(|_| name == "plans");
                for plan in plans.into_iter().flat_map(Map::values_mut) {
                    if plan.is_null() {
                        *plan = json!({});
                    }
                }
                loosen(value);
            }
            fields.retain(|_, value| !value.is_null());
        }
        _ => {}
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || *value == false || value == "" || *value == json!([])
}
