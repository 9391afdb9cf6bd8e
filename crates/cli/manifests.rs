//! Writes objects as kubectl does.

use serde_json::Value;

use crate::{
    output::{self, Format},
    table::table,
};

/// Objects as YAML documents, a JSON `List`, or a table of their names. It keeps only their text.
pub struct Listing {
    format: Format,
    text: String,
    rows: Vec<[String; 3]>,
    size: usize,
}

impl Listing {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            text: String::new(),
            rows: Vec::new(),
            size: 0,
        }
    }

    pub fn add(&mut self, object: &Value) {
        let is_first = self.size == 0;
        match self.format {
            Format::Yaml => {
                self.text.push_str(if is_first { "" } else { "---\n" });
                self.text.push_str(&output::yaml(object));
                self.size = self.text.len();
            }
            Format::Json => {
                self.text.push_str(if is_first { "" } else { "," });
                for line in output::json(object).lines() {
                    self.text.extend(["\n    ", line]);
                }
                self.size = self.text.len();
            }
            Format::Table => {
                let metadata = &object["metadata"];
                let cells = [&object["kind"], &metadata["namespace"], &metadata["name"]];
                let row = cells.map(|cell| cell.as_str().unwrap_or_default().to_owned());
                self.size += size_of_val(&row) + row.iter().map(String::len).sum::<usize>();
                self.rows.push(row);
            }
        }
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn into_text(mut self) -> String {
        match self.format {
            Format::Yaml => self.text,
            Format::Json => {
                let (head, tail) = (
                    "{\n  \"apiVersion\": \"v1\",\n  \"items\": [",
                    "],\n  \"kind\": \"List\"\n}",
                );
                self.text.insert_str(0, head);
                self.text
                    .extend([if self.size == 0 { "" } else { "\n  " }, tail]);
                self.text
            }
            Format::Table => table(["KIND", "NAMESPACE", "NAME"], self.rows),
        }
    }
}

/// The [`Listing`] of `objects`.
pub fn show<'a>(objects: impl IntoIterator<Item = &'a Value>, format: Format) -> String {
    let mut listing = Listing::new(format);
    objects.into_iter().for_each(|object| listing.add(object));
    listing.into_text()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_json_listing_reads_as_if_it_were_written_whole() {
        let objects = [json!({ "kind": "A", "text": "a\nb" }), json!({ "b": [{}] })];
        for count in 0..=objects.len() {
            let items = &objects[..count];
            let list = json!({ "apiVersion": "v1", "kind": "List", "items": items });
            assert_eq!(show(items, Format::Json), output::json(&list));
        }
    }

    #[test]
    fn what_is_written_reads_back_the_same() {
        let long = "word  ".repeat(40);
        let texts = [
            "on",
            "012",
            "1e3",
            " a\n\tb \n\n",
            "a: b # c",
            "\r\x1b",
            &long,
        ];
        let object = json!({ "texts": texts, "empty": [{}, [], null] });
        let read = fleetward_model::manifests::parse("f", &output::yaml(&object)).unwrap();
        assert_eq!(
            read.iter()
                .map(fleetward_model::manifests::Manifest::object)
                .collect::<Vec<_>>(),
            [object]
        );
    }
}
