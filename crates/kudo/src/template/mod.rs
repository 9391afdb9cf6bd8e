//! Go templates with Sprig's functions, rendered within limits.
//!
//! `gotmpl` parses templates and formats `printf`'s verbs. The tree is walked here, because that
//! crate's own executor cannot count steps, name the line of an error, or let `set` change a
//! dictionary in place.

mod budget;

mod error;
mod functions;
mod outline;
mod program;
mod run;
#[cfg(test)]
mod tests;
mod value;

pub use budget::Cost;
pub use error::TemplateError;
use program::Program;
pub use run::Environment;
pub use value::go_text;

/// Renders the template `text`, with `data` as its dot. A missing key is an error.
pub fn render(
    name: &str,
    text: &str,
    data: &serde_json::Value,
    environment: &Environment,
) -> Result<String, TemplateError> {
    render_counting(name, text, data, environment, &mut Cost::default())
}

/// Like [`render`], and adds what that takes to `cost`, even if it fails.
pub fn render_counting(
    name: &str,
    text: &str,
    data: &serde_json::Value,
    environment: &Environment,
    cost: &mut Cost,
) -> Result<String, TemplateError> {
    Program::parse(text)
        .and_then(|program| run::run(&program, name, data, environment, cost))
        .map_err(|error| error.in_template(name))
}

/// Finds what would fail whatever the data: bad syntax and unknown functions.
pub fn check(name: &str, text: &str) -> Result<(), TemplateError> {
    let parsed = Program::parse(text).map(drop);
    parsed.map_err(|error| error.in_template(name))
}
