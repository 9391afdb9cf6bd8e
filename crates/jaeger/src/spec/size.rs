//! How large a spec may be. A value of a few bytes can become kilobytes in each of a dozen children,
//! so the API server's limit on bytes is not enough.

use fleetward_driver::Invalid;
use serde_json::Value;

const MAX_TYPED_VALUES: usize = 10_000;
const MAX_FREE_FORM_VALUES: usize = 100_000;
/// For text that a child repeats: an option's name in its flags, or the UI's path for each host. The
/// API server would store little more.
pub const MAX_EXPANDED_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Count {
    typed: usize,
    free_form: usize,
}

/// Whether a field of this name may hold any JSON.
pub fn is_free_form(name: &str) -> bool {
    matches!(name, "options" | "config")
}

/// Refuses a spec that has too many values. Each map, list, item and field is one.
pub fn check(spec: &Value) -> Result<(), Invalid> {
    let mut count = Count::default();
    count.add(spec, false);
    for (found, limit, place) in [
        (count.typed, MAX_TYPED_VALUES, "outside"),
        (count.free_form, MAX_FREE_FORM_VALUES, "in"),
    ] {
        if found > limit {
            let problem = format!(
                "has {found} values {place} its options, and the limit is {limit}: shorten its \
                 longest list or map"
            );
            return Err(Invalid::new("spec", problem));
        }
    }
    Ok(())
}

impl Count {
    fn add(&mut self, value: &Value, is_free: bool) {
        if is_free {
            self.free_form += 1;
        } else {
            self.typed += 1;
        }
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add(item, is_free)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.add(field, is_free || is_free_form(name));
                }
            }
            _ => {}
        }
    }
}
