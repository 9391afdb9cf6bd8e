//! The stored form of an inventory: JSON with a format version, in gzip and then in base64.

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_driver::gzip;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Inventory, Stored};
use crate::memory::NewerFormat;

const FORMAT: u64 = 1;
/// A Secret holds 1 MiB.
const MAX_COMPRESSED_BYTES: usize = 900 * 1024;
/// Whoever can edit the Secret could otherwise fill a worker's memory.
const MAX_JSON_BYTES: usize = 16 * 1024 * 1024;

/// The inventory as it is stored: without its largest manifests, if they do not fit.
pub fn fit(mut inventory: Inventory) -> Stored {
    loop {
        let mut stored = json!(inventory);
        stored["format"] = FORMAT.into();
        let json = stored.to_string();
        let compressed = (json.len() <= MAX_JSON_BYTES).then(|| gzip::compress(json.as_bytes()));
        if let Some(bytes) = compressed.filter(|it| it.len() <= MAX_COMPRESSED_BYTES) {
            let encoded = STANDARD.encode(bytes);
            return Stored { inventory, encoded };
        }
        let manifests = inventory.objects.values_mut().filter(|it| !it.is_null());
        let mut by_size: Vec<_> = manifests.map(|it| (it.to_string().len(), it)).collect();
        by_size.sort_by_key(|(size, _)| *size);
        assert!(!by_size.is_empty(), "names and parameters alone always fit");
        // An eighth at a time, so that few rounds are needed.
        let mut strip = 0;
        while strip < json.len() / 8
            && let Some((size, manifest)) = by_size.pop()
        {
            strip += size;
            manifest.take();
        }
    }
}

/// `None` is a damaged one.
pub fn decode(encoded: &str) -> Result<Option<Stored>, NewerFormat> {
    let read = || {
        let json = gzip::expand(&STANDARD.decode(encoded).ok()?, MAX_JSON_BYTES).ok()?;
        serde_json::from_slice::<Value>(&json).ok()
    };
    let stored = read().unwrap_or_default();
    if stored["format"].as_u64() > Some(FORMAT) {
        return Err(NewerFormat);
    }
    let (inventory, encoded) = (Inventory::deserialize(stored).ok(), encoded.into());
    Ok(inventory.map(|inventory| Stored { inventory, encoded }))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::kinds::SECRET;

    fn stored(value: &Value) -> String {
        STANDARD.encode(gzip::compress(value.to_string().as_bytes()))
    }

    #[test]
    fn format_1_opens_whole_a_later_one_is_refused_and_a_damaged_one_is_lost() {
        let format_1 = stored(&json!({
            "format": 1,
            "revision": 3,
            "seed": vec![7; 32],
            "accepted": { "operatorVersion": { "name": "db-1" }, "parameters": {} },
            "objects": { "/Secret/shop/key": { "kind": "Secret" }, "/Secret/shop/huge": null },
        }));
        assert_eq!(
            fit(decode(&format_1).unwrap().unwrap().inventory).encoded,
            format_1
        );
        assert!(decode(&stored(&json!({ "format": 2 }))).is_err());
        for damaged in ["", "?", &format_1[..40], &stored(&json!([1]))] {
            assert!(decode(damaged).unwrap().is_none(), "{damaged}");
        }
    }

    #[test]
    fn only_the_largest_manifests_are_left_out_to_fit() {
        let mut noise = vec![0_u8; 1024 * 1024];
        StdRng::seed_from_u64(1).fill(&mut noise[..]);
        let [large, small] = ["large", "small"].map(|name| SECRET.object(Some("shop"), name));
        let mut inventory = Inventory::default();
        inventory
            .objects
            .insert(large.clone(), STANDARD.encode(noise).into());
        inventory.objects.insert(small.clone(), "text".into());
        let stored = decode(&fit(inventory).encoded).unwrap().unwrap();
        let objects = stored.inventory.objects;
        assert_eq!(
            (&objects[&large], &objects[&small]),
            (&Value::Null, &json!("text"))
        );
    }
}
