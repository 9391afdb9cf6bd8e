//! Go templates with Sprig's functions, rendered within limits.
//!
//! `gotmpl` parses templates and formats `printf`'s verbs. The tree is walked here, because that
//! crate's own executor cannot count steps, name the line of an error, or let `set` change a
//! dictionary in place.

mod budget;
mod environment;
mod error;
mod functions;
mod outline;
mod program;
mod run;
#[cfg(test)]
mod tests;
mod value;

pub use budget::Cost;
pub use environment::Environment;
pub use error::TemplateError;
use program::Program;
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
        .map_err(|fault| fault.of(name))
}

/// Finds what would fail whatever the data: bad syntax and unknown functions.
pub fn check(name: &str, text: &str) -> Result<(), TemplateError> {
    Program::parse(text)
        .map(drop)
        .map_err(|fault| fault.of(name))
}
