//! A parsed template, all of whose functions exist.

use std::collections::BTreeMap;

use gotmpl::parse::{Expr, ListNode, Node, Parser, PipeNode, SmolStr};

use super::{error::TemplateError, functions, outline};

pub(super) struct Program {
    pub(super) body: ListNode,
    /// What `define` and `block` declare.
    pub(super) definitions: BTreeMap<SmolStr, ListNode>,
}

impl Program {
    pub(super) fn parse(text: &str) -> Result<Self, TemplateError> {
        let text = outline::prepare(text)?;
        let parsed = Parser::new(&text, "{{", "}}").and_then(Parser::parse);
        let (body, defines) = parsed.map_err(|error| match error {
            gotmpl::TemplateError::Lex { line, message, .. }
            | gotmpl::TemplateError::Parse { line, message, .. } => {
                TemplateError::new(line.max(1), message)
            }
            other => TemplateError::new(1, other.to_string()),
        })?;
        check_functions(&body)?;

        let mut definitions = BTreeMap::<SmolStr, ListNode>::new();
        for define in defines {
            check_functions(&define.body)?;
            let earlier = definitions.get(&define.name);
            if earlier.is_none_or(ListNode::is_empty_tree) {
                definitions.insert(define.name, define.body);
            } else if !define.body.is_empty_tree() {
                let problem = format!("{:?} is defined twice", define.name);
                return Err(TemplateError::new(define.pos.line, problem));
            }
        }
        Ok(Self { body, definitions })
    }
}

/// As in Go, an unknown function is an error even in a branch that is not taken.
fn check_functions(list: &ListNode) -> Result<(), TemplateError> {
    list.nodes.iter().try_for_each(|node| match node {
        Node::Action(action) => check_pipeline(&action.pipe),
        Node::Template(call) => call.pipe.iter().try_for_each(check_pipeline),
        Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
            check_pipeline(&branch.pipe)?;
            check_functions(&branch.body)?;
            branch.else_body.iter().try_for_each(check_functions)
        }
        _ => Ok(()),
    })
}

fn check_pipeline(pipe: &PipeNode) -> Result<(), TemplateError> {
    let mut terms = pipe.commands.iter().flat_map(|command| &command.args);
    terms.try_for_each(check_term)
}

fn check_term(term: &Expr) -> Result<(), TemplateError> {
    match term {
        Expr::Identifier(at, name) => match functions::find(name) {
            Ok(_) => Ok(()),
            Err(problem) => Err(TemplateError::new(at.line, problem)),
        },
        Expr::Pipe(_, pipe) => check_pipeline(pipe),
        Expr::Chain(_, inner, _) => check_term(inner),
        _ => Ok(()),
    }
}
