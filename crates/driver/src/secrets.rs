//! Keeps an instance's secrets out of what is said about it.
//!
//! Our own messages quote no values, but those of API servers, webhooks and other controllers may
//! quote anything that they were sent, and a template can put a value into a name.

use std::{collections::BTreeMap, iter, ops::Bound};

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

const HIDDEN: &str = "(hidden)";
/// A shorter secret is hidden only as a whole word, since it is also a part of ordinary ones.
const MIN_EMBEDDED_BYTES: usize = 6;
/// A message of this length may have been cut, in the middle of a secret.
const MIN_CUT_BYTES: usize = 500;
const MIN_FRAGMENT_BYTES: usize = 3;
/// A secret is recognised by its first bytes, so that no search takes longer for a long one.
const HEAD_BYTES: usize = 64;
/// Bounds the memory, since a spec decides how many there are.
const MAX_FORMS: usize = 20_000;
/// What a URL cannot hold as it is.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// How the name of a field, flag or variable ends if its value is a secret.
const SECRET_ENDINGS: &[&str] = &[
    "accesskey",
    "apikey",
    "credentials",
    "pass",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "pwd",
    "secret",
    "secretkey",
    "token",
];

/// Lists whose items name Secrets.
const REFERENCES: [&str; 2] = ["sources", "valuesFrom"];

/// The secrets of one reconcile, which its API client hides too.
pub type SharedSecrets = std::sync::Arc<parking_lot::RwLock<Secrets>>;

/// Texts that must not be shown, hence no `Debug`.
#[derive(Default)]
pub struct Secrets(
    /// For each head, the length of the longest secret that starts with it.
    BTreeMap<Vec<u8>, usize>,
);

impl Secrets {
    /// Adds `secret`, also in the forms that it takes in a quotation, a name, a URL and a Secret.
    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        if matches!(secret, "" | "true" | "false") || self.0.len() > MAX_FORMS {
            return;
        }
        let quoted = Value::from(secret).to_string();
        let quoted = &quoted[1..quoted.len() - 1];
        // As Go's JSON encoder writes it.
        let escaped =
            (quoted.replace('<', "\\u003c").replace('>', "\\u003e")).replace('&', "\\u0026");
        let encoded = STANDARD.encode(secret);
        let in_path = utf8_percent_encode(secret, RESERVED).to_string();
        let in_query = in_path.replace("%20", "+");
        let lower = secret.to_lowercase();
        let shifted = [0, 1, 2].map(|offset| within_base64(secret, offset));
        let shifted = shifted
            .iter()
            .filter(|_| secret.len() >= MIN_EMBEDDED_BYTES);
        for form in [
            secret, quoted, &escaped, &encoded, &in_path, &in_query, &lower,
        ]
        .into_iter()
        .chain(shifted.map(String::as_str))
        {
            let length = self.0.entry(head(form.as_bytes()).into()).or_default();
            *length = form.len().max(*length);
        }
    }

    /// Adds the data of the Secrets in `json`, the passwords in its URLs, and the values of the
    /// fields, flags and variables that are named like secrets.
    pub fn find_in(&mut self, json: &Value) {
        match json {
            Value::Array(items) => items.iter().for_each(|item| self.find_in(item)),
            Value::Object(fields) => {
                if json["kind"] == "Secret" {
                    self.add_data(json);
                }
                if json["name"].as_str().is_some_and(names_a_secret) {
                    self.add_scalar(&json["value"]);
                }
                for (name, value) in fields {
                    if !value.is_object() && names_a_secret(name) {
                        self.add_scalar(value);
                    }
                    if REFERENCES.contains(&&**name) {
                        self.find_among_references(value);
                    } else {
                        self.find_in(value);
                    }
                }
            }
            Value::String(text) => {
                let flag = text.split_once('=').filter(|it| names_a_secret(it.0));
                let passwords = text.split("://").skip(1).filter_map(|url| {
                    let authority = url.split(['/', ' ', '\n']).next()?;
                    authority.rsplit_once('@')?.0.split_once(':')
                });
                for (_, secret) in passwords.chain(flag) {
                    self.add(secret);
                }
            }
            _ => {}
        }
    }

    /// In these, the field `secret` is the name of one.
    fn find_among_references(&mut self, list: &Value) {
        let mut list = list.clone();
        for item in list
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
        {
            item.remove("secret");
        }
        self.find_in(&list);
    }

    fn add_data(&mut self, secret: &Value) {
        let values = |field| {
            secret[field]
                .as_object()
                .into_iter()
                .flatten()
                .map(|it| it.1)
        };
        values("stringData").for_each(|value| self.add_scalar(value));
        for encoded in values("data").filter_map(Value::as_str) {
            match STANDARD.decode(encoded).map(String::from_utf8) {
                Ok(Ok(text)) if text.trim() == text => self.add(&text),
                Ok(Ok(text)) => [&text, encoded].into_iter().for_each(|it| self.add(it)),
                _ => self.add(encoded),
            }
        }
    }

    fn add_scalar(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add(text),
            Value::Number(number) => self.add(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add_scalar(item)),
            _ => {}
        }
    }

    /// `text` without the secrets. Hiding them again changes nothing, so a status comes to rest.
    pub fn hide(&self, text: &str) -> String {
        let may_be_cut = text.len() >= MIN_CUT_BYTES;
        if !text.is_empty() && self.0.len() > MAX_FORMS {
            return HIDDEN.into();
        }
        let parts = text.split(HIDDEN).map(|it| self.hide_part(it, may_be_cut));
        parts.collect::<Vec<_>>().join(HIDDEN)
    }

    fn hide_part(&self, text: &str, may_be_cut: bool) -> String {
        let mut is_secret = vec![false; text.len()];
        let mut hidden_until = 0;
        for (start, _) in text.char_indices() {
            if let Some(end) = self
                .end_of_secret(text, start)
                .filter(|end| *end > hidden_until)
            {
                is_secret[start.max(hidden_until)..end].fill(true);
                hidden_until = end;
            }
        }
        let cuts = text.match_indices('…').map(|(at, _)| at);
        for cut in cuts.chain([text.len()]).filter(|_| may_be_cut) {
            let mut lengths = (MIN_FRAGMENT_BYTES..HEAD_BYTES.min(cut + 1)).rev();
            if let Some(length) = lengths.find(|n| self.goes_on(&text.as_bytes()[cut - n..cut])) {
                is_secret[cut - length..cut].fill(true);
            }
        }
        let mut shown = String::with_capacity(text.len());
        for (at, letter) in text.char_indices() {
            if !is_secret[at] {
                shown.push(letter);
            } else if at == 0 || !is_secret[at - 1] {
                shown.push_str(HIDDEN);
            }
        }
        shown
    }

    /// Where the longest secret ends that `text` has at `start`.
    fn end_of_secret(&self, text: &str, start: usize) -> Option<usize> {
        let is_word = |length: usize| {
            !text[..start].ends_with(char::is_alphanumeric)
                && !text[start + length..].starts_with(char::is_alphanumeric)
        };
        let mut lengths = self.lengths_at(&text.as_bytes()[start..]);
        let length = lengths.find(|&length| length >= MIN_EMBEDDED_BYTES || is_word(length))?;
        Some(text.len().min(start + length))
    }

    /// The lengths of the secrets whose heads `text` starts with, the longest first.
    fn lengths_at<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = usize> {
        let mut sought = head(text);
        iter::from_fn(move || {
            while !sought.is_empty() {
                // No prefix of `sought` is longer than what it shares with the head that precedes it.
                let up_to = (Bound::Unbounded, Bound::Included(sought));
                let (nearest, &length) = self.0.range::<[u8], _>(up_to).next_back()?;
                let shared = iter::zip(nearest, sought)
                    .take_while(|(a, b)| a == b)
                    .count();
                if shared == nearest.len() {
                    sought = &sought[..shared - 1];
                    return Some(length);
                }
                sought = &sought[..shared];
            }
            None
        })
    }

    /// Whether a secret starts with `fragment`, and is longer.
    fn goes_on(&self, fragment: &[u8]) -> bool {
        let after = (Bound::Excluded(fragment), Bound::Unbounded);
        let next = self.0.range::<[u8], _>(after).next();
        next.is_some_and(|(head, _)| head.starts_with(fragment))
    }

    /// Hides the secrets in every `message` of a status.
    pub fn hide_in_messages(&self, status: &mut Value) {
        match status {
            Value::Array(items) => items.iter_mut().for_each(|it| self.hide_in_messages(it)),
            Value::Object(fields) => {
                for (name, value) in fields {
                    match value {
                        Value::String(text) if name == "message" => *text = self.hide(text),
                        _ => self.hide_in_messages(value),
                    }
                }
            }
            _ => {}
        }
    }
}

/// The letters that `secret` alone decides, where base64 has `offset` more bytes before it.
fn within_base64(secret: &str, offset: usize) -> String {
    let bytes = [&[0, 0][..offset], secret.as_bytes()].concat();
    STANDARD.encode(&bytes)[(offset * 8).div_ceil(6)..bytes.len() * 8 / 6].into()
}

fn head(text: &[u8]) -> &[u8] {
    &text[..text.len().min(HEAD_BYTES)]
}

fn names_a_secret(name: &str) -> bool {
    let letters = name.bytes().rev().filter(u8::is_ascii_alphanumeric);
    let letters = letters.map(|letter| letter.to_ascii_lowercase());
    (SECRET_ENDINGS.iter()).any(|end| end.bytes().rev().eq(letters.clone().take(end.len())))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secrets() -> Secrets {
        let mut secrets = Secrets::default();
        secrets.find_in(&json!({
            "secretName": "vault",
            "options": { "es.password": "Tr\"ick&y1", "es": { "api_key": 4711 }, "es.token-file": "/run/t" },
            "urls": "https://a.test,https://reader:in-a-url@b.test/x",
            "args": ["--cookie-secret=in-a-flag", "--log-level=debug"],
            "env": [{ "name": "DB_PASSWORD", "value": "hidden" }, { "name": "MODE", "value": "fast" }],
            "manifests": [{ "kind": "Secret", "data": { "a": "aW4tZGF0YQo=" }, "stringData": { "b": "ab" } }],
        }));
        secrets
    }

    #[test]
    fn secrets_are_hidden_in_each_form_and_other_words_stay() {
        let secrets = secrets();
        for secret in [
            "Tr\"ick&y1",
            r#"Tr\"ick&y1"#,
            r#"Tr\"ick\u0026y1"#,
            "4711",
            "in-a-url",
            "in-a-flagin-a-url",
            "in-data",
            "aW4tZGF0YQo=",
            "hidden",
            "ab",
        ] {
            let shown = secrets.hide(&format!("é: {secret}, no"));
            assert_eq!(shown, "é: (hidden), no", "{secret}");
            assert_eq!(secrets.hide(&shown), shown);
        }
        let plain = "vault /run/t reader debug fast table 47110 in-a";
        assert_eq!(secrets.hide(plain), plain);
    }

    #[test]
    fn with_too_much_to_search_for_everything_is_hidden() {
        let mut many = secrets();
        many.find_in(&json!({ "password": (0..100_000).collect::<Vec<_>>() }));
        assert!(many.0.len() < 2 * MAX_FORMS);
        assert_eq!(many.hide("it saw 99999"), HIDDEN);
    }

    #[test]
    fn a_long_secret_is_hidden_whole_or_up_to_a_cut_among_others_that_start_alike() {
        let long = "é0".repeat(HEAD_BYTES * 10);
        let mut secrets = Secrets::default();
        for secret in [&long, "é0é0é0", "é0é0é0-and-more", "ab", "ab-c"] {
            secrets.add(secret);
        }
        assert_eq!(secrets.hide(&format!("<{long}")), "<(hidden)");
        assert_eq!(secrets.hide(&format!("<{}…", &long[..900])), "<(hidden)");
        assert_eq!(
            secrets.hide("<é0é0é0-and> ab-cd"),
            "<(hidden)-and> (hidden)-cd"
        );
        assert_eq!(
            self::secrets().hide(&"in-a-fl… ".repeat(100)),
            "(hidden)… ".repeat(100)
        );
    }

    #[test]
    fn a_secret_that_a_cut_has_halved_is_hidden_too() {
        let filler = "x".repeat(MIN_CUT_BYTES);
        for rest in ["", "…; and more"] {
            let shown = secrets().hide(&format!("{filler} in-a-fl{rest}"));
            assert_eq!(shown, format!("{filler} (hidden){rest}"));
        }
    }
}
