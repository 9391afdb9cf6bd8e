//! The environment as a value, so that what is decided from it can be tested.

use std::{cell::RefCell, collections::BTreeMap, ffi::OsStr, fmt::Display, ops::RangeInclusive};

use crate::Error;

/// The largest number that OpenTelemetry asks an SDK to accept.
pub(crate) const MAX_NUMBER: u32 = i32::MAX.unsigned_abs();

pub(crate) struct Variables {
    values: BTreeMap<String, String>,
    /// They wait here, since the log starts only after the variables have been read.
    warnings: RefCell<Vec<String>>,
}

/// A variable that is set.
#[derive(Clone, Copy)]
pub(crate) struct Variable<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: &'a str,
}

impl Variables {
    pub(crate) fn of<S: AsRef<OsStr>>(pairs: &[(S, S)]) -> Self {
        let text = |it: &S| it.as_ref().to_string_lossy().into_owned();
        let values = pairs.iter().map(|(name, value)| (text(name), text(value)));
        Self {
            values: values.collect(),
            warnings: RefCell::default(),
        }
    }

    /// An empty variable counts as unset, as OpenTelemetry specifies.
    pub(crate) fn get(&self, name: &str) -> Option<Variable<'_>> {
        let (name, value) = self.values.get_key_value(name)?;
        let value = value.trim();
        (!value.is_empty()).then_some(Variable { name, value })
    }

    /// An exporter's setting: the variable for traces, and then the one for all signals.
    pub(crate) fn otlp(&self, setting: &str) -> impl Iterator<Item = Variable<'_>> {
        let for_traces = self.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"));
        let for_all = self.get(&format!("OTEL_EXPORTER_OTLP_{setting}"));
        for_traces.into_iter().chain(for_all)
    }

    /// The first value among `candidates` that `parse` accepts. One that it refuses gets a warning
    /// and counts as unset, as OpenTelemetry specifies.
    pub(crate) fn first_valid<'a, T>(
        &self,
        candidates: impl IntoIterator<Item = Variable<'a>>,
        parse: impl Fn(Variable<'a>) -> Result<T, Error>,
    ) -> Option<T> {
        candidates.into_iter().find_map(|variable| {
            parse(variable)
                .inspect_err(|error| self.warn(format!("{error}; it is ignored")))
                .ok()
        })
    }

    pub(crate) fn warn(&self, warning: String) {
        self.warnings.borrow_mut().push(warning);
    }

    pub(crate) fn into_warnings(self) -> Vec<String> {
        self.warnings.into_inner()
    }
}

impl Variable<'_> {
    pub(crate) fn is(self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    pub(crate) fn boolean(self) -> Result<bool, Error> {
        let parsed = self.value.to_ascii_lowercase().parse();
        parsed.map_err(|_| self.invalid("expected true or false"))
    }

    pub(crate) fn number(self, range: RangeInclusive<u32>, unit: &str) -> Result<u32, Error> {
        let (least, most) = (range.start(), range.end());
        let parsed = self.value.parse().ok().filter(|it| range.contains(it));
        parsed.ok_or_else(|| {
            self.invalid(format!(
                "expected a number of {unit} from {least} to {most}"
            ))
        })
    }

    pub(crate) fn invalid(self, reason: impl Display) -> Error {
        // A URL may hold a password, and a key may have been given in place of its path.
        let may_be_secret = self.value.contains('@') || self.value.contains("-----");
        let shown = if may_be_secret {
            "(hidden)"
        } else {
            self.value
        };
        Error::Variable {
            name: self.name.to_owned(),
            value: shown.to_owned(),
            reason: reason.to_string(),
        }
    }
}
