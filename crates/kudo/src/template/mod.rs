//! Go templates with Sprig's functions, rendered within limits.
//!
//! `gotmpl` parses templates and formats `printf`'s verbs. The tree is walked here, because that
//! crate's own executor cannot count steps, name the line of an error, or let `set` change a
//! dictionary in place.

mod budget;
mod functions;
mod outline;
mod program;
mod run;
#[cfg(test)]
mod tests;
mod value;

pub use budget::Cost;
use jiff::Timestamp;
use program::Program;
pub use value::go_text;

/// A problem ends up in a status, and a name or `fail`'s message can be of any length.
const MAX_PROBLEM_BYTES: usize = 500;

/// All that a template can learn of the world, so that the same input renders the same text.
#[derive(Clone, Copy)]
pub struct Environment {
    /// Decides `randAlphaNum` and its like, together with the template's name. Whoever knows it
    /// can work out the passwords that they make.
    pub seed: [u8; 32],
    /// What `now` gives.
    pub now: Timestamp,
}

/// Why a template gives no text. It quotes no value, unless the template passes one to `fail`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("template {template}, line {line}: {}", shown(.problem))]
pub struct TemplateError {
    template: String,
    line: usize,
    problem: String,
}

impl TemplateError {
    /// The same error with none of `secrets`, even where they overlap or where its text is cut.
    #[must_use]
    pub fn hiding(mut self, secrets: &[&str]) -> Self {
        let (mut problem, mut hidden_until) = (String::new(), 0);
        for (at, letter) in shown(&self.problem).char_indices() {
            let found = secrets
                .iter()
                .filter(|it| self.problem[at..].starts_with(**it));
            match found.map(|it| at + it.len()).max() {
                Some(end) if at < hidden_until => hidden_until = hidden_until.max(end),
                Some(end) => {
                    problem.push_str("(hidden)");
                    hidden_until = end;
                }
                None if at < hidden_until => {}
                None => problem.push(letter),
            }
        }
        self.problem = problem;
        self
    }
}

fn shown(problem: &str) -> &str {
    &problem[..problem.floor_char_boundary(MAX_PROBLEM_BYTES)]
}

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

/// The outcome of work that does not know its place in the template.
type Outcome<T> = Result<T, String>;

/// A problem on a line of the template at hand.
struct Fault {
    line: usize,
    problem: String,
}

impl Fault {
    fn new(line: usize, problem: impl Into<String>) -> Self {
        Self {
            line,
            problem: problem.into(),
        }
    }

    fn of(self, template: &str) -> TemplateError {
        TemplateError {
            template: template.to_owned(),
            line: self.line,
            problem: self.problem,
        }
    }
}
