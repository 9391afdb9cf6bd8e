//! Names the causes of YAML errors that a parser's message leaves a person to guess.

use serde_saphyr::{Error, ExternalMessageSource, budget::BudgetBreach, granit_parser::ErrorKind};

/// Whether `error` is about nesting. Brackets meet the scanner's limit before they meet a budget's.
pub fn is_too_deep(error: &Error) -> bool {
    match error {
        Error::Budget { breach, .. } => matches!(breach, BudgetBreach::Depth { .. }),
        Error::ExternalMessage { source, .. } => matches!(
            &**source,
            ExternalMessageSource::Parser(scan)
                if matches!(scan.kind(), ErrorKind::RecursionLimitExceeded)
        ),
        _ => false,
    }
}

/// What a paste or an editor left at `line` of `text`, where a parser has stopped. Lines count
/// from one. It never quotes the text, which may hold a secret.
pub fn yaml_slip(text: &str, line: u64) -> Option<&'static str> {
    let code = |wanted: u64| {
        let (_, line) = (1..).zip(text.lines()).find(|(at, _)| *at == wanted)?;
        line.split('#').next()
    };
    let here = code(line).unwrap_or_default();
    let is_json = text.trim_start().starts_with(['{', '/']);
    let is_comment = |(at, code): (u64, &str)| at <= line && code.trim_start().starts_with("//");
    if here.starts_with("```") {
        Some("remove the Markdown fence")
    } else if is_json && (1..).zip(text.lines()).any(is_comment) {
        Some("remove the comments that start with //")
    } else if !is_json && here.trim_start_matches(' ').starts_with('\t') {
        Some("YAML is indented with spaces, not tabs")
    } else if here.contains('\u{A0}') {
        Some("the line has a no-break space")
    } else if code(line.saturating_sub(1))?.contains('\u{A0}') {
        // That is where a key that lacks its space begins.
        Some("the line before has a no-break space")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_can_break_the_line_is_blamed() {
        for (text, line, expected) in [
            ("```yaml\na: 1", 1, Some("remove the Markdown fence")),
            ("a:\n\tb", 2, Some("YAML is indented with spaces, not tabs")),
            ("a:\u{A0}1", 1, Some("the line has a no-break space")),
            (
                "a:\u{A0}1\n",
                2,
                Some("the line before has a no-break space"),
            ),
            ("a:\u{A0}1\n\nb", 3, None),
            ("# a\u{A0}note\nb", 2, None),
            ("{\n\t\"a\": }", 2, None),
            (
                "// a\n{b: 1}",
                2,
                Some("remove the comments that start with //"),
            ),
            ("a: |\n  // b\nc", 3, None),
            ("", 0, None),
        ] {
            assert_eq!(yaml_slip(text, line), expected, "{text:?}");
        }
    }
}
