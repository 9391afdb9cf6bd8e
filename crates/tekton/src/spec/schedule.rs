//! A CronJob's schedule, as the API server reads it.

use std::sync::LazyLock;

use regex_lite::Regex;

const MONTHS: &str = "jan feb mar apr may jun jul aug sep oct nov dec";
const DAYS: &str = "sun mon tue wed thu fri sat";
/// Each field's least and greatest value, and the names of its values.
const FIELDS: [(usize, usize, &str); 5] = [
    (0, 59, ""),
    (0, 23, ""),
    (1, 31, ""),
    (1, 12, MONTHS),
    (0, 6, DAYS),
];

static DESCRIPTOR: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"^@(yearly|annually|monthly|weekly|daily|midnight|hourly|every (\d+(\.\d+)?(h|m|s|ms))+)$";
    Regex::new(pattern).expect("it is constant")
});

pub fn is_schedule(text: &str) -> bool {
    let fields: Vec<_> = text.split_whitespace().collect();
    let is_field = |(field, values): (&&str, _)| field.split(',').all(|it| is_range(it, values));
    DESCRIPTOR.is_match(text)
        || (fields.len() == FIELDS.len() && fields.iter().zip(FIELDS).all(is_field))
}

fn is_range(text: &str, (least, greatest, names): (usize, usize, &str)) -> bool {
    let value = |text: &str| {
        let position = names
            .split_whitespace()
            .position(|it| it.eq_ignore_ascii_case(text));
        (position.map(|it| it + least).or(text.parse().ok()))
            .filter(|it| (least..=greatest).contains(it))
    };
    let (range, step) = text.split_once('/').unwrap_or((text, "1"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    step.parse::<u32>().is_ok_and(|it| it > 0)
        && (["*", "?"].contains(&range)
            || value(first).zip(value(last)).is_some_and(|(a, b)| a <= b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_has_five_fields_in_range_or_is_a_descriptor() {
        for valid in [
            "0 3 * * *",
            " */15  0-6,22 ? Jan-dec MON-5/2",
            "59 23 31 12 6",
            "@daily",
            "@every 1h30m",
        ] {
            assert!(is_schedule(valid), "{valid}");
        }
        for invalid in [
            "61 3 * * *",
            "0 3 * *",
            "0 0 3 * * *",
            "0 3 0 * *",
            "0 3 * * 7",
            "*/0 * * * *",
            "5-1 * * * *",
            "@often",
            "TZ=UTC 0 3 * * *",
        ] {
            assert!(!is_schedule(invalid), "{invalid}");
        }
    }
}
