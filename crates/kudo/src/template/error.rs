//! Why a template gives no text.

/// A problem ends up in a status, and a name or `fail`'s message can be of any length.
const MAX_PROBLEM_BYTES: usize = 500;

/// Why a template gives no text. It quotes no value, unless the template passes one to `fail`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("template {template}, line {line}: {}", shown(.problem))]
pub struct TemplateError {
    template: String,
    pub(super) line: usize,
    problem: String,
}

impl TemplateError {
    /// A problem on a line of the template at hand, which has yet to be [named](Self::in_template).
    pub(super) fn new(line: usize, problem: impl Into<String>) -> Self {
        Self {
            template: String::new(),
            line,
            problem: problem.into(),
        }
    }

    pub(super) fn in_template(mut self, name: &str) -> Self {
        self.template = name.into();
        self
    }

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

/// The outcome of work that does not know its place in the template.
pub(super) type Outcome<T> = Result<T, String>;
