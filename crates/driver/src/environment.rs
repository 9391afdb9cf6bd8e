//! What a container's list of variables means.
//!
//! The kubelet reads it from the top. `$(NAME)` stands for the latest earlier variable of that name,
//! and the last of a name wins. So dropping or moving an entry can change another's value.

use std::collections::BTreeMap;

use fleetward_model::{digest, to_json};
use serde_json::Value;

/// Whether two `env` lists give a container the same variables.
pub fn is_same_environment(one: &[Value], other: &[Value]) -> bool {
    resolve(one) == resolve(other)
}

/// For each name, a digest of its entry and of all that it refers to. The values themselves can
/// double with each entry.
fn resolve(variables: &[Value]) -> BTreeMap<&str, String> {
    let mut resolved: BTreeMap<&str, String> = BTreeMap::new();
    for variable in variables {
        let mut sources = to_json(variable);
        let value = variable["value"].as_str().unwrap_or_default();
        let references = value.split("$(").skip(1);
        for (name, _) in references.filter_map(|rest| rest.split_once(')')) {
            sources.push_str(resolved.get(name).map_or("-", String::as_str));
        }
        let name = variable["name"].as_str().unwrap_or_default();
        resolved.insert(name, digest(sources));
    }
    resolved
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn order_and_repeats_matter_only_where_a_reference_sees_them() {
        let list = |text: &str| -> Vec<Value> {
            let entries = text.split(' ').filter_map(|entry| entry.split_once('='));
            (entries.map(|(name, value)| json!({ "name": name, "value": value }))).collect()
        };
        for (one, other, is_same) in [
            ("B=1 A=1 B=2", "A=1 B=2", true),
            ("A=1 Z=$(A) B=2", "A=1 B=2 Z=$(A)", true),
            ("A=1 B=$(A) A=1", "A=1 B=$(A)", true),
            ("A=1 B=$(A) A=1", "B=$(A) A=1", false),
            ("A=1 B=$(A) A=2", "A=2 B=$(A)", false),
            ("A=1 A=$(A):2", "A=$(A):2", false),
            ("Z=1 B=$(Z)", "B=$(Z) Z=1", false),
        ] {
            let found = is_same_environment(&list(one), &list(other));
            assert_eq!(found, is_same, "{one} and {other}");
        }
    }
}
