//! How large a spec may be. A value of a few bytes can become kilobytes in each of a dozen children,
//! so the API server's limit on bytes is not enough.

use fleetward_driver::Invalid;
use serde_json::Value;

use crate::json::items;

const MAX_TYPED_VALUES: usize = 10_000;
const MAX_FREE_FORM_VALUES: usize = 100_000;
/// For text that a child repeats: an option's name in its flags, or the UI's path for each host. The
/// API server would store little more.
pub const MAX_EXPANDED_BYTES: usize = 1 << 20;

/// Whether a field of this name may hold any JSON.
pub fn is_free_form(name: &str) -> bool {
    matches!(name, "options" | "config")
}

/// Refuses a spec that has too many values. Each map, list, item and field is one.
pub fn check(spec: &Value) -> Result<(), Invalid> {
    for (free_ones, limit, place) in [
        (false, MAX_TYPED_VALUES, "outside"),
        (true, MAX_FREE_FORM_VALUES, "in"),
    ] {
        let found = count(spec, false, free_ones);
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

/// How many values in `value` are free-form, or how many are not, as `free_ones` says.
fn count(value: &Value, is_free: bool, free_ones: bool) -> usize {
    let fields = value.as_object().into_iter().flatten();
    let fields = fields.map(|(name, it)| count(it, is_free || is_free_form(name), free_ones));
    let items = items(value).map(|item| count(item, is_free, free_ones));
    usize::from(is_free == free_ones) + fields.chain(items).sum::<usize>()
}
