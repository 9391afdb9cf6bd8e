//! Sprig's dates, always in UTC.

use jiff::{SignedDuration, Timestamp};

use super::{Call, Function, Outcome, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("now", 0..=0, |c| Ok(Value::Time(c.now))),
    Function("date", 2..=2, |c| format(c, c.text(0)?, time(c, 1)?)),
    Function("htmlDate", 1..=1, |c| format(c, "2006-01-02", time(c, 0)?)),
    Function("dateInZone", 3..=3, |c| match c.text(2)? {
        "" | "UTC" | "Local" => format(c, c.text(0)?, time(c, 1)?),
        _ => Err("the only zone is UTC".into()),
    }),
    Function("dateModify", 2..=2, |c| {
        let (change, time) = (c.text(0)?.parse::<SignedDuration>(), time(c, 1)?);
        let changed = change.and_then(|change| time.checked_add(change));
        Ok(Value::Time(changed.unwrap_or(time)))
    }),
    Function("unixEpoch", 1..=1, |c| {
        c.new_text(time(c, 0)?.as_second().to_string())
    }),
];

/// The parts of Go's reference time and their `strftime` spellings, each before its own prefixes.
const LAYOUT: [(&str, &str); 33] = [
    ("January", "%B"),
    ("Jan", "%b"),
    ("Monday", "%A"),
    ("Mon", "%a"),
    ("MST", "UTC"),
    ("2006", "%Y"),
    ("_2006", "_%Y"),
    ("002", "%j"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05.000000000", "%S.%9f"),
    ("05.000000", "%S.%6f"),
    ("05.000", "%S.%3f"),
    ("05.999999999", "%S%.f"),
    ("05", "%S"),
    ("06", "%y"),
    ("15", "%H"),
    ("_2", "%e"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("4", "%-M"),
    ("5", "%-S"),
    ("PM", "%p"),
    ("pm", "%P"),
    ("Z07:00", "Z"),
    ("Z0700", "Z"),
    ("Z07", "Z"),
    ("-07:00", "+00:00"),
    ("-0700", "+0000"),
    ("-07", "+00"),
];

/// A time, or seconds since 1970. Sprig takes anything else for the present.
fn time(call: &Call<'_>, index: usize) -> Outcome<Timestamp> {
    match call.arguments[index] {
        Value::Time(time) => Ok(time),
        Value::Int(seconds) => {
            Timestamp::from_second(seconds).map_err(|_| "the time is out of range".into())
        }
        _ => Ok(call.now),
    }
}

fn format(call: &Call<'_>, mut layout: &str, time: Timestamp) -> Outcome<Value> {
    call.heap.budget.spend(layout.len() * LAYOUT.len())?;
    let mut text = String::new();
    while let Some(first) = layout.chars().next() {
        if let Some((part, spelling)) = LAYOUT.iter().find(|(part, _)| layout.starts_with(part)) {
            text.push_str(&time.strftime(spelling).to_string());
            layout = &layout[part.len()..];
        } else {
            text.push(first);
            layout = &layout[first.len_utf8()..];
        }
    }
    call.new_text(text)
}
