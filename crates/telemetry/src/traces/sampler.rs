//! Decides from the `OTEL_TRACES_SAMPLER*` variables which traces are kept.
//!
//! The SDK reads them too, but says nothing of a slip in either.

use opentelemetry_sdk::trace::Sampler;

use crate::{Result, variables::Variables};

const EXPECTED: &str =
    "expected always_on, always_off or traceidratio, with or without the prefix parentbased_";

pub(super) fn default() -> Sampler {
    Sampler::ParentBased(Box::new(Sampler::AlwaysOn))
}

pub(super) fn choose(variables: &Variables) -> Result<Sampler> {
    let Some(chosen) = variables.get("OTEL_TRACES_SAMPLER") else {
        return Ok(default());
    };
    let name = chosen.value.to_ascii_lowercase();
    let for_roots = name.strip_prefix("parentbased_");
    let sampler = match for_roots.unwrap_or(&name) {
        "always_on" => Sampler::AlwaysOn,
        "always_off" => Sampler::AlwaysOff,
        "traceidratio" => Sampler::TraceIdRatioBased(ratio(variables)?),
        _ => return Err(chosen.invalid(EXPECTED)),
    };
    Ok(match for_roots {
        Some(_) => Sampler::ParentBased(Box::new(sampler)),
        None => sampler,
    })
}

fn ratio(variables: &Variables) -> Result<f64> {
    let Some(given) = variables.get("OTEL_TRACES_SAMPLER_ARG") else {
        return Ok(1.0);
    };
    let ratio = given.value.parse().ok();
    ratio
        .filter(|ratio| (0.0..=1.0).contains(ratio))
        .ok_or_else(|| given.invalid("expected a number from 0 to 1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sampler_is_read_in_full_or_refused_by_name() {
        for (name, argument, expected) in [
            ("", "0.5", "ParentBased(AlwaysOn)"),
            ("Always_Off", "unused", "AlwaysOff"),
            ("traceidratio", "", "TraceIdRatioBased(1.0)"),
            (
                "parentbased_traceidratio",
                "0.25",
                "ParentBased(TraceIdRatioBased(0.25))",
            ),
            ("ratio", "", "cannot use OTEL_TRACES_SAMPLER="),
            ("traceidratio", "10%", "cannot use OTEL_TRACES_SAMPLER_ARG="),
            ("traceidratio", "10", "cannot use OTEL_TRACES_SAMPLER_ARG="),
        ] {
            let variables = [
                ("OTEL_TRACES_SAMPLER", name),
                ("OTEL_TRACES_SAMPLER_ARG", argument),
            ];
            let chosen = choose(&Variables::of(&variables));
            let shown = chosen.map_or_else(|error| error.to_string(), |it| format!("{it:?}"));
            assert!(shown.starts_with(expected), "{shown}");
        }
    }
}
