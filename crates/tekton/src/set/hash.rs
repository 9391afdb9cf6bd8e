//! The operator's hash of a manifest. With the same value, it would leave our children alone if it
//! were to take them back.

use std::io;

use data_encoding::HEXLOWER;
use serde::Serialize;
use serde_json::{Serializer, Value, ser::Formatter};
use sha2::{Digest, Sha256};

pub const ANNOTATION: &str = "operator.tekton.dev/last-applied-hash";

pub fn of(manifest: &Value) -> String {
    HEXLOWER.encode(&Sha256::digest(go_json(manifest)))
}

/// Compact JSON with sorted keys, as Go's `json.Marshal` writes it.
fn go_json(value: &Value) -> Vec<u8> {
    let mut json = Vec::new();
    value
        .serialize(&mut Serializer::with_formatter(&mut json, Go))
        .expect("a JSON value serializes");
    json
}

struct Go;

impl Formatter for Go {
    /// Go keeps JSON safe to embed in HTML.
    fn write_string_fragment<W: ?Sized + io::Write>(
        &mut self,
        writer: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        let is_escaped = |c| matches!(c, '<' | '>' | '&' | '\u{2028}' | '\u{2029}');
        for piece in fragment.split_inclusive(is_escaped) {
            let text = piece.trim_end_matches(is_escaped);
            writer.write_all(text.as_bytes())?;
            if let Some(escaped) = piece[text.len()..].chars().next() {
                write!(writer, "\\u{:04x}", u32::from(escaped))?;
            }
        }
        Ok(())
    }

    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        match value.abs() {
            1e21.. => writer.write_all(format!("{value:e}").replace('e', "e+").as_bytes()),
            0.0 | 1e-6.. => write!(writer, "{value}"),
            _ => write!(writer, "{value:e}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_are_sorted_and_text_and_numbers_are_written_as_in_go() {
        let value = json!({ "z": "a<<b>&\u{2028}é\n", "a": [1.0, 0.5, 1e21, 1e-7, 0.0, 12] });
        assert_eq!(
            String::from_utf8(go_json(&value)).unwrap(),
            r#"{"a":[1,0.5,1e+21,1e-7,0,12],"z":"a\u003c\u003cb\u003e\u0026\u2028é\n"}"#
        );
    }

    #[test]
    fn the_hash_is_sha_256_in_hex() {
        assert_eq!(
            of(&json!({})),
            "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
        );
    }
}
