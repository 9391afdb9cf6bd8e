//! Logs on stderr, as text or JSON. A line from inside a sampled trace has its `trace_id`.

use std::{
    fmt,
    io::{self, IsTerminal},
};

use opentelemetry::trace::TraceId;
use tracing::{Event, level_filters::LevelFilter};
use tracing_subscriber::{
    EnvFilter, Layer, Registry,
    field::RecordFields,
    filter::{FilterExt, filter_fn},
    fmt::{
        FmtContext, FormatEvent, FormatFields,
        format::{DefaultFields, Format, Json, Writer},
    },
};

use crate::{OWN_TARGETS, Result, TraceParent, variables::Variables};

/// How each line of the log is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    /// For people.
    Text,
    /// As one flat object.
    Json,
}

/// What any filter starts from, and can override by naming a target.
///
/// kube's logs can hold response bodies, Secrets among them, so not even a bare `trace` turns them
/// on. They also repeat errors that Fleetward reports with more context, as OpenTelemetry's do.
const BASE: &str = "warn,kube=off,opentelemetry=off";

pub(crate) fn layer(
    variables: &Variables,
    format: LogFormat,
    default_level: LevelFilter,
) -> Result<impl Layer<Registry> + use<>> {
    let colour = io::stderr().is_terminal() && variables.get("NO_COLOR").is_none();
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        // Reporting a closed stderr on stderr would panic.
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(colour).fmt_fields(TextFields).boxed(),
        LogFormat::Json => {
            let flat = Format::default().json().flatten_event(true);
            let format = JsonLine(flat.with_current_span(false).with_span_list(false));
            lines.with_ansi(false).event_format(format).boxed()
        }
    };
    // Events say what they are about. Spans would be formatted for each reconcile, logged or not.
    let events = filter_fn(|it| !it.is_span()).with_max_level_hint(LevelFilter::TRACE);
    Ok(lines.with_filter(filter(variables, default_level)?.and(events)))
}

fn trace_id() -> Option<TraceId> {
    TraceParent::current()?.sampled_trace()
}

struct TextFields;

impl<'w> FormatFields<'w> for TextFields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'w>, fields: R) -> fmt::Result {
        DefaultFields::new().format_fields(writer.by_ref(), fields)?;
        trace_id().map_or(Ok(()), |id| write!(writer, " trace_id={id}"))
    }
}

struct JsonLine(Format<Json>);

impl FormatEvent<Registry, DefaultFields> for JsonLine {
    fn format_event(
        &self,
        context: &FmtContext<'_, Registry, DefaultFields>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let Some(id) = trace_id() else {
            return self.0.format_event(context, writer, event);
        };
        // The formatter has no way to add a member, so its object is opened again.
        let mut line = String::new();
        self.0
            .format_event(context, Writer::new(&mut line), event)?;
        let open = line.trim_end().strip_suffix('}').ok_or(fmt::Error)?;
        writeln!(writer, r#"{open},"trace_id":"{id}"}}"#)
    }
}

fn filter(variables: &Variables, default_level: LevelFilter) -> Result<EnvFilter> {
    let chosen = variables
        .get("FLEETWARD_LOG")
        .or_else(|| variables.get("RUST_LOG"));
    let Some(chosen) = chosen else {
        return Ok(EnvFilter::new(format!(
            "{BASE},{OWN_TARGETS}={default_level}"
        )));
    };
    EnvFilter::try_new(format!("{BASE},{}", chosen.value)).map_err(|error| {
        chosen.invalid(format!(
            "{error} (try `debug` or `warn,fleetward_hub=debug`)"
        ))
    })
}
