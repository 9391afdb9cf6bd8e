use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;

#[test]
fn scalars_follow_yaml_1_1() {
    let text = "[yes, Off, y, 'yes', 0644, 0x1F, 0b11, 1_000, 089, 1.0, 1e3, .5, ~, 1:30, \
                2021-07-01, 1.2.3, +inf, !!str 5, !!float 5, 18446744073709551615]";
    assert_eq!(
        parse(text).unwrap(),
        json!([
            true,
            false,
            true,
            "yes",
            420,
            31,
            3,
            1000,
            89,
            1,
            1000,
            0.5,
            null,
            "1:30",
            "2021-07-01",
            "1.2.3",
            "+inf",
            "5",
            5,
            u64::MAX
        ])
    );
}

#[test]
fn keys_become_strings_and_the_last_duplicate_wins() {
    let parsed = parse("on: a\n80: b\nk: 1\nk: 2\nempty:\n").unwrap();
    assert_eq!(
        parsed,
        json!({"true": "a", "80": "b", "k": 2, "empty": null})
    );
}

#[test]
fn merges_apply_where_they_stand() {
    let parsed = parse("a: &a {p: 1, q: 1}\nb: &b {p: 2, r: 2}\nc: {q: 0, <<: [*a, *b], r: 3}");
    assert_eq!(parsed.unwrap()["c"], json!({"p": 1, "q": 1, "r": 3}));
}

#[test]
fn a_block_scalar_at_the_end_gains_no_newline() {
    assert_eq!(parse("a: |\n  text").unwrap(), json!({"a": "text"}));
}

#[test]
fn a_block_scalar_may_start_right_below_its_key() {
    let text = "data:\n  a:\n  |-\n    k:\n    |\n  b:\n  >\n    y\n    z\n";
    let expected = json!({"data": {"a": "k:\n|", "b": "y z\n"}});
    assert_eq!(parse(text).unwrap(), expected);
}

#[test]
fn documents_are_split_and_empty_ones_dropped() {
    let text = "\u{feff}---\r\na: 1\r\n--- # note\n# nothing\n------\n\n---\nb: |\n  ---\n";
    assert_eq!(
        documents(text).unwrap(),
        [json!({"a": 1}), json!({"b": "---\n"})]
    );
}

#[test]
fn errors_name_the_line_and_quote_nothing() {
    for (text, line) in [
        ("a: 1\n---\nb: 1\nc: hunter2: x\n", 4),
        ("a: 1\nb: *hunter2\n", 2),
        ("a: !!int hunter2", 1),
        ("a: 1\nb: @hunter2", 2),
        ("a: &hunter2 [*hunter2]", 1),
        ("\n[hunter2]: 1", 2),
        ("a: .inf", 1),
    ] {
        let message = documents(text).unwrap_err().to_string();
        assert!(message.starts_with(&format!("line {line}: ")), "{message}");
        assert!(!message.contains("hunter2") && !message.contains('@'));
    }
}

#[test]
fn a_second_document_is_not_dropped_in_silence() {
    assert!(parse("a: 1\n---\nb: 2").is_err());
    assert_eq!(parse("---\na: 1\n---\n").unwrap(), json!({"a": 1}));
}

#[test]
fn aliases_and_nesting_are_bounded() {
    let chain = |link: fn(usize) -> String| {
        let links: String = (1..200).map(link).collect();
        parse(&format!("k0: &a0 x\n{links}")).unwrap_err().problem
    };
    assert!(chain(|n| format!("k{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).contains("aliases"));
    assert!(chain(|n| format!("k{n}: &a{n} [*a{}]\n", n - 1)).contains("100 levels"));
    assert!(parse(&"[".repeat(100_000)).is_err());
    assert!(parse(&"- ".repeat(100_000)).is_err());
}

#[test]
fn a_small_result_cannot_hide_much_work() {
    let link = |n: usize| format!("&a{n} [*a{0}, *a{0}], ", n - 1);
    let doubling = format!("k: [&a0 x, {}]\n", (1..12).map(link).collect::<String>());
    assert!(parse(&doubling).is_ok());
    let overwritten = parse(&format!("{doubling}k: 1")).unwrap_err();
    assert!(overwritten.problem.contains("more than it keeps"));
    assert!(
        parse(&"#".repeat(17 << 20))
            .unwrap_err()
            .problem
            .contains("16 MiB")
    );
}

#[test]
fn weight_covers_the_indentation_that_writing_adds() {
    for text in ["a\n", "a ", " \n", "a\u{2028}"] {
        let text = text.repeat(1000);
        for leaf in [json!(text), json!({ text: 1 }), json!(vec![1; 1000])] {
            let deep = (0..90).fold(leaf, |inner, _| json!({ "k": inner }));
            assert!(to_yaml(&deep).len() < 2 * weight(&deep));
        }
    }
}

#[test]
fn collections_are_laid_out_as_go_does() {
    let value = json!({
        "a10": [1, [2, 3], {"k": null, "l": []}], "a2": {}, "Z": 1.5, "_": 1e6, "big": 1e21,
    });
    assert_eq!(
        to_yaml(&value),
        "_: 1000000\nZ: 1.5\na2: {}\na10:\n- 1\n- - 2\n  - 3\n- k: null\n  l: []\nbig: 1e+21\n"
    );
}

#[test]
fn strings_are_quoted_as_go_does() {
    for (text, written) in [
        ("plain text", "plain text"),
        ("", r#""""#),
        ("yes", r#""yes""#),
        ("0644", r#""0644""#),
        ("1:30", r#""1:30""#),
        ("2021-07-01", r#""2021-07-01""#),
        ("2021-13-01", "2021-13-01"),
        ("it's: so", "'it''s: so'"),
        ("*star", "'*star'"),
        ("tab\there", r#""tab\there""#),
        ("é😀", r#""é\U0001F600""#),
        ("a\nb", "|-\n  a\n  b"),
        ("a\n\nb\n", "|\n  a\n\n  b"),
        (" a\n\n", "|2+\n   a\n"),
        ("a \nb", r#""a \nb""#),
    ] {
        assert_eq!(to_yaml(&json!({"k": text})), format!("k: {written}\n"));
    }
}

#[test]
fn long_lines_are_folded_and_long_keys_marked() {
    let words = |count| vec!["word"; count].join(" ");
    assert_eq!(
        to_yaml(&json!({"k": words(20)})),
        format!("k: {}\n  {}\n", words(16), words(4))
    );
    let key = "k".repeat(129);
    assert_eq!(to_yaml(&json!({&key: [1]})), format!("? {key}\n: - 1\n"));
}

fn values() -> impl Strategy<Value = Value> {
    let text = "([a-c019]{1,9}|[ \n\t:#'\"\\\\é.-]){0,40}";
    let leaf = prop_oneof![
        any::<i64>().prop_map(Value::from),
        any::<bool>().prop_map(Value::from),
        text.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_reads_back(value in values()) {
        prop_assert_eq!(parse(&to_yaml(&value)), Ok(value));
    }
}
