//! Keeps children's `FieldsV1` trees in little memory.
//!
//! The trees of two instances' children differ only where their owners' UIDs and names are keys,
//! as in `k:{"name":"traces-volume"}`. With those taken out, one copy of the text serves them all.

use fleetward_model::to_json;
use internment::ArcIntern;
use serde_json::Value;

use crate::marks::Owner;

/// JSON escapes control characters, so these occur in no tree's text.
const UID: &str = "\u{1}";
const NAME: &str = "\u{2}";

#[derive(Clone, Debug, PartialEq)]
pub struct PackedFields(ArcIntern<str>);

impl PackedFields {
    pub fn new(tree: &Value, owner: Option<&Owner>) -> Self {
        let take_out = |text: String, (word, gap)| text.replace(word, gap);
        Self(gaps(owner).fold(to_json(tree), take_out).into())
    }

    /// The tree again, given the `owner` that it was packed with.
    pub fn unpack(&self, owner: Option<&Owner>) -> Value {
        let put_back = |text: String, (word, gap)| text.replace(gap, word);
        let text = gaps(owner).rfold(String::from(&*self.0), put_back);
        serde_json::from_str(&text).unwrap_or_default()
    }
}

/// Each word to take out, with what stands in for it.
fn gaps(owner: Option<&Owner>) -> impl DoubleEndedIterator<Item = (&str, &str)> {
    let uid = owner.map(|it| (&*it.uid, UID));
    let name = owner.and_then(|it| Some((it.controller_name.as_deref()?, NAME)));
    uid.into_iter()
        .chain(name)
        .filter(|(word, _)| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn owner(uid: &str, name: &str) -> Owner {
        Owner {
            group: None,
            kind: "App".into(),
            uid: uid.into(),
            controller_name: Some(name.into()),
        }
    }

    fn tree(uid: &str, name: &str) -> Value {
        json!({
            "f:ownerReferences": { format!("k:{}", json!({ "uid": uid })): {} },
            "f:volumes": { format!("k:{}", json!({ "name": format!("{name}-data") })): {} },
            format!("f:{uid}{name}"): {},
        })
    }

    #[test]
    fn the_children_of_two_instances_share_one_text() {
        let pack = |uid, name| PackedFields::new(&tree(uid, name), Some(&owner(uid, name)));
        assert_eq!(pack("uid-1", "shop"), pack("uid-2", "bank"));
    }

    #[test]
    fn a_tree_comes_back_whole_whatever_its_owner_is_called() {
        let words = [
            "", "f", "\"", "{}", ":", "\\", "é", UID, NAME, "\u{1}f", "uid",
        ];
        for (uid, name) in words.iter().flat_map(|uid| words.map(|name| (uid, name))) {
            let (tree, owner) = (tree(uid, name), owner(uid, name));
            let packed = PackedFields::new(&tree, Some(&owner));
            assert_eq!(packed.unpack(Some(&owner)), tree, "{uid:?} {name:?}");
        }
    }
}
