//! Reads and edits JSON that may have any shape.

use serde_json::Value;

/// The items of `list`. Anything but a list has none.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The item of `list` that has this name, or null.
pub fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = items(list).find(|item| item["name"] == name);
    found.unwrap_or(&Value::Null)
}

/// Sets the field `key` of `object`, or removes it if there is no value.
pub fn set_or_remove(object: &mut Value, key: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        object[key] = value.into();
    } else if let Some(fields) = object.as_object_mut() {
        fields.remove(key);
    }
}
