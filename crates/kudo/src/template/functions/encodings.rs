//! Encodings and digests.

use data_encoding::{BASE32, BASE64, Encoding, HEXLOWER};
use serde_json::Value as Json;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{Call, Function, Outcome, Value};
use crate::{template::budget, yaml};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("b64enc", 1..=1, |c| {
        c.new_text(BASE64.encode(c.text(0)?.as_bytes()))
    }),
    Function("b32enc", 1..=1, |c| {
        c.new_text(BASE32.encode(c.text(0)?.as_bytes()))
    }),
    Function("b64dec", 1..=1, |c| decode(c, &BASE64, "base64")),
    Function("b32dec", 1..=1, |c| decode(c, &BASE32, "base32")),
    Function("sha1sum", 1..=1, |c| {
        c.new_text(HEXLOWER.encode(&Sha1::digest(c.text(0)?)))
    }),
    Function("sha256sum", 1..=1, |c| {
        c.new_text(HEXLOWER.encode(&Sha256::digest(c.text(0)?)))
    }),
    Function("adler32sum", 1..=1, |c| {
        c.new_text(adler2::adler32_slice(c.text(0)?.as_bytes()).to_string())
    }),
    Function("toYaml", 1..=1, |c| {
        c.new_text(yaml::to_yaml(&document(c)?))
    }),
    Function("toJson", 1..=1, |c| {
        c.new_text(safe_in_html(document(c)?.to_string()))
    }),
    Function("toPrettyJson", 1..=1, |c| {
        c.new_text(safe_in_html(format!("{:#}", document(c)?)))
    }),
];

/// Sprig gives Go's error message as the result.
fn decode(call: &Call<'_>, encoding: &Encoding, name: &str) -> Outcome<Value> {
    let mut lenient = encoding.specification();
    lenient.check_trailing_bits = false;
    lenient.ignore.push_str("\r\n");
    let lenient = lenient.encoding().map_err(|error| error.to_string())?;
    call.heap.budget.spend(1024)?;

    let text = call.text(0)?;
    match lenient.decode(text.as_bytes()) {
        Ok(bytes) => call.new_text(str::from_utf8(&bytes).or(Err("the result is not UTF-8"))?),
        Err(error) => {
            let symbols = encoding.specification().symbols + "=\r\n";
            let stray = text.find(|c| !symbols.contains(c));
            let at = stray.unwrap_or(error.position);
            call.new_text(format!("illegal {name} data at input byte {at}"))
        }
    }
}

/// The argument as Go writes it, with no point in a whole float.
fn document(call: &Call<'_>) -> Outcome<Json> {
    let mut document = call.heap.export(&call.arguments[0])?;
    let mut pending = vec![(&mut document, 0)];
    let mut margins = 0;
    while let Some((value, margin)) = pending.pop() {
        margins += margin;
        match value {
            Json::Array(items) => pending.extend(items.iter_mut().map(|it| (it, margin + 2))),
            Json::Object(fields) => {
                margins += margin * fields.keys().map(|key| breaks(key, margin)).sum::<usize>();
                pending.extend(fields.values_mut().map(|it| (it, margin + 2)));
            }
            Json::String(text) => margins += margin * breaks(text, margin),
            Json::Number(number) if number.is_f64() => {
                *value = number.as_f64().and_then(yaml::number).unwrap_or_default();
            }
            _ => {}
        }
    }
    // Indentation can be many times the size of what is indented.
    budget::fits(margins)?;
    Ok(document)
}

/// About how many lines YAML adds for a string. Past a deep margin, it folds at every space.
fn breaks(text: &str, margin: usize) -> usize {
    let is_break = |c: char| c.is_whitespace() && (c != ' ' || margin > 40);
    text.matches(is_break).count()
}

fn safe_in_html(json: String) -> String {
    let escape = |json: String, c: char| json.replace(c, &format!("\\u{:04x}", u32::from(c)));
    "<>&\u{2028}\u{2029}".chars().fold(json, escape)
}
