use std::collections::BTreeSet;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;

fn environment() -> Environment {
    Environment {
        seed: [7; 32],
        now: "2021-07-02T13:05:09Z".parse().unwrap(),
    }
}

fn rendered(text: &str) -> Result<String, String> {
    let data = json!({
        "Name": "shop",
        "Params": {
            "N": "3", "EMPTY": "", "NONE": null, "LIST": ["a", 2.0, true, null],
            "MAP": {"b": {"big": 1e6, "half": 0.5}, "a": "x<y"},
        },
    });
    render("t.yaml", text, &data, &environment()).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_refused(text: &str, why: &str) {
    let message = rendered(text).map(|text| text.len()).unwrap_err();
    assert!(message.contains(why), "{message}, for {text:.200}");
}

/// Each line holds a template, and what Go 1.26 with Sprig 3.2 made of it, or null for an error.
/// None touches on what Sprig has changed since 2.22, except for `trunc` of a negative length.
#[test]
fn templates_render_as_in_go() {
    let mut differences = Vec::new();
    for line in include_str!("rendered-by-go.jsonl").lines() {
        let (text, expected): (String, Option<String>) = serde_json::from_str(line).unwrap();
        let actual = rendered(&text);
        if actual.as_ref().ok() != expected.as_ref() {
            differences.push(format!("{text}\n  Go: {expected:?}\n  we: {actual:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn integers_in_strings_are_decimal() {
    assert_eq!(
        rendered(r#"{{ int "010" }} {{ int "0x10" }}"#).unwrap(),
        "10 0"
    );
}

#[test]
fn a_map_parameter_that_is_not_set_reads_as_empty() {
    let text = "{{ hasKey .Params.NONE `a` }} {{ merge .Params.NONE (dict `a` 1) }}";
    assert_eq!(rendered(text).unwrap(), "false map[a:1]");
}

#[test]
fn errors_name_the_template_the_line_and_the_cause() {
    for (text, message) in [
        (
            "a\n{{ if false }}\n{{ env \"HOME\" }}{{ end }}",
            "line 3: unknown function \"env\"",
        ),
        (
            "{{- /* a\nb */}}\n{{ getHostByName .Name }}",
            "line 3: unknown function \"getHostByName\"",
        ),
        (
            "\n{{ .Params.X }}",
            "line 2: cannot read .Params.X: there is no key \"X\"",
        ),
        (
            "\n\n{{ until .Name }}",
            "line 3: until: argument 1 must be an integer, not a string",
        ),
        ("\n{{ range .Params }}\n", "line 2: range has no end"),
        ("\n{{ .Name \n", "line 2: an action is never closed"),
        ("{{ fail \"set a size\" }}", "line 1: fail: set a size"),
        (
            "{{ b64dec \"/w==\" }}",
            "line 1: b64dec: the result is not UTF-8",
        ),
    ] {
        assert_eq!(
            rendered(text).unwrap_err(),
            format!("template t.yaml, {message}")
        );
    }
}

#[test]
fn time_and_randomness_come_from_the_environment() {
    let dates = r#"{{ now }}, {{ now | dateModify "-1.5h" | date "15:04" }}, {{ unixEpoch now }}"#;
    assert_eq!(
        rendered(dates).unwrap(),
        "2021-07-02 13:05:09 +0000 UTC, 11:35, 1625231109"
    );

    let text = "{{ randAlphaNum 20 }} {{ randAlpha 5 }} {{ randNumeric 5 }} {{ uuidv4 }} \
                {{ shuffle `abcdef` }} {{ randAscii 3 }}";
    let draw = |name, seed| {
        let environment = Environment {
            seed: [seed; 32],
            ..environment()
        };
        render(name, text, &Value::Null, &environment).unwrap()
    };
    assert_eq!(
        draw("a", 1),
        "1KBQop7bsHk4kELTWUPJ lZkhh 85850 e6fbb4bf-8dbf-4805-ae3b-84e6de2b3da1 bcdfae N^7"
    );
    assert_eq!(
        BTreeSet::from([draw("a", 1), draw("a", 2), draw("b", 1)]).len(),
        3
    );
}

#[test]
fn an_endless_template_runs_out_of_steps() {
    assert_refused("{{ range 9000000000 }}{{ end }}", "steps");
    let calls = |n| {
        format!(
            r#"{{{{define "{n}"}}}}{{{{template "{0}"}}}}{{{{template "{0}"}}}}{{{{end}}}}"#,
            n + 1
        )
    };
    let doubling: String = (0..60).map(calls).collect();
    assert_refused(
        &(doubling + r#"{{define "60"}}{{end}}{{template "0"}}"#),
        "steps",
    );
}

#[test]
fn nothing_huge_is_made() {
    for action in [
        "until 9000000000",
        "untilStep 0 -9000000000 -1",
        "repeat 9000000000 `a`",
        "indent 9000000000 `a`",
        "indent 1000000 (repeat 1000000 \"\\n\")",
        "replace `` $big $big",
        "join $big (until 100000)",
        "splitList `` $big",
        "wrapWith 1 $big $big",
        "printf (repeat 100000 `%[1]s`) $big",
        "printf (repeat 100000 `%60000[1]d`) 1",
        "regexReplaceAll `.+` $big (repeat 100000 `$0`)",
        "regexFindAll `.*b|a` $big -1",
        "regexMatch `(a{1,30}){30}b` $big",
        "range 999 }}{{ regexFindAll (repeat 1000 `()`) `` 0 }}{{ end",
        "range 9999 }}{{ printf `%.1000g` 1.5 }}{{ end",
        "randAlpha 9000000000",
        "range 9 }}{{ $big }}{{ end",
        "range 99 }}{{ $big = cat $big $big }}{{ end",
        "range 9999 }}{{ $_ := trim $big }}{{ end",
        "$l := list }}{{ range 90 }}{{ $l = list $l $l }}{{ end }}{{ $l",
        "$l := replace `a` \"a\\n\" $big }}{{ range 90 }}{{ $l = list $l }}{{ end }}{{ toYaml $l",
    ] {
        assert_refused(
            &format!("{{{{ $big := repeat 1000000 `a` }}}}{{{{ {action} }}}}"),
            " MiB",
        );
    }
    assert_refused(&"a".repeat(3 << 20), "larger than 2 MiB");
    assert_refused(&"{{.}}".repeat(100_000), "256 KiB of actions");
    assert_refused(&"{{- /**/}}".repeat(100_000), "256 KiB of actions");
    for format in ["%.65535e", "%#.65535g", "%.99999999999999999999f"] {
        assert_refused(&format!("{{{{printf `{format}` 0.0001}}}}"), "precision");
    }
}

/// Three quarters of the stack that a thread has by default must be enough.
#[test]
fn nothing_overflows_the_stack() {
    let nest = |open: &str, times, close: &str| open.repeat(times) + &close.repeat(times);
    let check = move || {
        assert_refused(&nest("{{if 1}}", 9999, "{{end}}"), "levels deep");
        assert_refused(
            &format!("{{{{if 0}}}}{}", "{{else if 0}}".repeat(9999)),
            "levels deep",
        );
        assert_refused(
            &[
                "{{if 0}}{{'''}}",
                &"{{else if 0}}".repeat(9999),
                "{{'''}}{{end}}",
            ]
            .concat(),
            "character constant",
        );
        assert_refused(&format!("{{{{{}}}}}", nest("(not ", 9999, ")")), "depth");
        assert_refused(
            r#"{{define "a"}}{{template "a"}}{{end}}{{template "a"}}"#,
            "levels deep",
        );
        assert_refused(
            "{{$l := 1}}{{range 9999}}{{$l = list $l}}{{end}}",
            "levels deep",
        );
        for function in ["toYaml", "print", "merge $d", "deepCopy"] {
            let text = format!("{{{{$d := dict}}}}{{{{set $d `d` $d | {function}}}}}");
            assert_refused(&text, "contains itself");
        }
        let chain = "{{$d := 1}}{{range 50000}}{{$d = dict 1 (list $d)}}{{end}}";
        assert_eq!(rendered(chain).unwrap(), "");
        let deepest = [
            "{{if 1}}".repeat(64),
            "{{".into(),
            nest("(list ", 35, ")"),
            "}}".into(),
            "{{end}}".repeat(64),
        ];
        assert_eq!(rendered(&deepest.concat()).unwrap(), nest("[", 35, "]"));
        assert_eq!(
            rendered(&format!("{{{{{}}}}}", nest("(list ", 99, ")")))
                .unwrap()
                .len(),
            198
        );
    };
    let thread = std::thread::Builder::new().stack_size(3 << 19).spawn(check);
    thread.unwrap().join().unwrap();
}

#[test]
fn any_function_refuses_or_takes_any_arguments_without_showing_them() {
    let values = [
        "`hunter2 é`",
        "``",
        "1",
        "-9223372036854775807",
        "9223372036854775807",
        ".Params.LIST",
        ".Params.MAP",
        "nil",
    ];
    let mut lists = vec![String::new()];
    for index in 0.. {
        if lists[index].matches('\t').count() == 3 {
            break;
        }
        lists.extend(values.map(|value| format!("{}\t{value}", lists[index])));
    }
    let all = functions::BY_NAME
        .iter()
        .map(|(name, it)| (*name, it.1.clone()));
    for (name, arity) in all.filter(|(name, _)| *name != "fail") {
        let fits = |list: &&String| arity.contains(&list.matches('\t').count());
        for arguments in lists.iter().filter(fits) {
            if let Err(message) = rendered(&format!("{{{{$_ := {name}{arguments}}}}}")) {
                assert!(
                    message.contains(name) && !message.contains("hunter2"),
                    "{message}"
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(500) })]

    #[test]
    fn any_text_renders_or_fails_on_one_of_its_lines(
        text in r#"(\{\{(- )?(if|else|end|range|define|block|template|/\*|\*/|\$a|:=|[ .1é\n()|"`'\\]){0,5}( -)?\}\}|[a\n{}]){0,6}"#
    ) {
        if let Err(error) = render("t", &text, &Value::Null, &environment()) {
            prop_assert!((1..=text.split('\n').count()).contains(&error.line), "{error}");
        }
    }
}
