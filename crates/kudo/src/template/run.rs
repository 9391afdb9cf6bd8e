//! Walks a template's tree, as Go's `text/template` does.

use std::{collections::BTreeMap, mem};

use gotmpl::parse::{BranchNode, Expr, ListNode, Node, Number, PipeNode, SmolStr, TemplateNode};
use jiff::Timestamp;

use super::{
    budget::{self, Cost, MAX_DEPTH},
    error::{Outcome, TemplateError},
    functions::{self, Call, Random},
    program::Program,
    value::{Heap, Value},
};

/// All that a template can learn of the world, so that the same input renders the same text.
#[derive(Clone, Copy)]
pub struct Environment {
    /// Decides `randAlphaNum` and its like, together with the template's name. Whoever knows it
    /// can work out the passwords that they make.
    pub seed: [u8; 32],
    /// What `now` gives.
    pub now: Timestamp,
}

type Scope<'a> = BTreeMap<&'a str, Value>;

#[derive(PartialEq)]
enum Flow {
    Next,
    Break,
    Continue,
}

struct Run<'a> {
    program: &'a Program,
    heap: &'a Heap,
    now: Timestamp,
    random: Random,
    scopes: Vec<Scope<'a>>,
    depth: usize,
    /// Where the run is, and so where it has stopped after an error.
    line: usize,
    output: String,
}

pub(super) fn run(
    program: &Program,
    name: &str,
    data: &serde_json::Value,
    environment: &Environment,
    cost: &mut Cost,
) -> Result<String, TemplateError> {
    let heap = Heap::default();
    let mut run = Run {
        program,
        heap: &heap,
        now: environment.now,
        random: Random::new(&environment.seed, name),
        scopes: Vec::new(),
        depth: 0,
        line: 1,
        output: String::new(),
    };
    let dot = heap.import(data);
    let outcome = dot.and_then(|dot| run.template(&program.body, &dot));
    heap.budget.add_to(cost);
    match outcome {
        Ok(()) => Ok(run.output),
        Err(problem) => Err(TemplateError::new(run.line, problem)),
    }
}

impl<'a> Run<'a> {
    /// A template sees none of its caller's variables.
    fn template(&mut self, body: &'a ListNode, dot: &Value) -> Outcome<()> {
        let own = vec![Scope::from([("$", dot.clone())])];
        let callers = mem::replace(&mut self.scopes, own);
        self.nested(|run| run.list(body, dot))?;
        self.scopes = callers;
        Ok(())
    }

    /// Does `work` a level deeper, in a scope of its own.
    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if self.depth >= MAX_DEPTH {
            return Err(format!("goes more than {MAX_DEPTH} levels deep"));
        }
        self.heap.budget.step()?;
        self.depth += 1;
        self.scopes.push(Scope::new());
        let result = work(self)?;
        self.scopes.pop();
        self.depth -= 1;
        Ok(result)
    }

    fn list(&mut self, list: &'a ListNode, dot: &Value) -> Outcome<Flow> {
        for node in &list.nodes {
            let flow = self.node(node, dot)?;
            if flow != Flow::Next {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    fn node(&mut self, node: &'a Node, dot: &Value) -> Outcome<Flow> {
        self.heap.budget.step()?;
        match node {
            Node::Text(text) => budget::append(&mut self.output, &text.text)?,
            Node::Action(action) => self.action(&action.pipe, dot)?,
            Node::Template(call) => self.include(call, dot)?,
            Node::If(branch) => return self.nested(|run| run.branch(branch, dot, false)),
            Node::With(branch) => return self.nested(|run| run.branch(branch, dot, true)),
            Node::Range(branch) => return self.nested(|run| run.range(branch, dot)),
            Node::List(list) => return self.list(list, dot),
            Node::Break(_) => return Ok(Flow::Break),
            Node::Continue(_) => return Ok(Flow::Continue),
            Node::Define(_) => {}
        }
        Ok(Flow::Next)
    }

    fn action(&mut self, pipe: &'a PipeNode, dot: &Value) -> Outcome<()> {
        let value = self.pipeline(pipe, dot)?;
        match value {
            _ if !pipe.decl.is_empty() => self.bind(pipe, &[value]),
            Value::Nil => budget::append(&mut self.output, "<no value>"),
            _ => budget::append(&mut self.output, &self.heap.show(&value)?),
        }
    }

    fn include(&mut self, call: &'a TemplateNode, dot: &Value) -> Outcome<()> {
        let dot = match &call.pipe {
            Some(pipe) => self.pipeline(pipe, dot)?,
            None => Value::Nil,
        };
        self.line = call.pos.line;
        self.heap.budget.spend(call.name.len())?;
        match self.program.definitions.get(&call.name) {
            Some(body) => self.template(body, &dot),
            None => Err(format!("{:?} is not defined in this template", call.name)),
        }
    }

    fn branch(&mut self, branch: &'a BranchNode, dot: &Value, moves_dot: bool) -> Outcome<Flow> {
        let value = self.pipeline(&branch.pipe, dot)?;
        self.bind(&branch.pipe, std::slice::from_ref(&value))?;
        if value.is_true() {
            self.list(&branch.body, if moves_dot { &value } else { dot })
        } else {
            self.otherwise(branch, dot)
        }
    }

    fn otherwise(&mut self, branch: &'a BranchNode, dot: &Value) -> Outcome<Flow> {
        match &branch.else_body {
            Some(body) => self.list(body, dot),
            None => Ok(Flow::Next),
        }
    }

    fn range(&mut self, branch: &'a BranchNode, dot: &Value) -> Outcome<Flow> {
        let value = self.pipeline(&branch.pipe, dot)?;
        let indexes = (0..).map(Value::Int);
        let rounds: Box<dyn Iterator<Item = (Value, Value)>> = match &value {
            Value::Nil => Box::new(std::iter::empty()),
            Value::Int(count) => Box::new(indexes.zip((0..*count).map(Value::Int))),
            Value::List(list) => Box::new(indexes.zip(list.iter().cloned())),
            Value::Dict(dict) => {
                let entries = self.heap.entries(dict)?.into_iter();
                Box::new(entries.map(|(key, value)| (Value::Text(key), value)))
            }
            other => return Err(format!("cannot range over {}", other.noun())),
        };
        let mut rounds = rounds.peekable();
        if rounds.peek().is_none() {
            return self.otherwise(branch, dot);
        }
        for (key, item) in rounds {
            let flow = self.nested(|run| {
                run.bind(&branch.pipe, &[key, item.clone()])?;
                run.list(&branch.body, &item)
            })?;
            if flow == Flow::Break {
                break;
            }
        }
        Ok(Flow::Next)
    }

    /// Gives the last of `values` to the variables that `pipe` declares or assigns.
    fn bind(&mut self, pipe: &'a PipeNode, values: &[Value]) -> Outcome<()> {
        for (name, value) in pipe.decl.iter().rev().zip(values.iter().rev()) {
            if pipe.is_assign {
                *self.variable(name)? = value.clone();
            } else if let Some(scope) = self.scopes.last_mut() {
                self.heap.budget.spend(name.len())?;
                scope.insert(name, value.clone());
            }
        }
        Ok(())
    }

    fn variable(&mut self, name: &str) -> Outcome<&mut Value> {
        self.heap.budget.spend(name.len() * self.scopes.len())?;
        let mut scopes = self.scopes.iter_mut().rev();
        (scopes.find_map(|scope| scope.get_mut(name)))
            .ok_or_else(|| format!("the variable {name} is not declared"))
    }

    fn pipeline(&mut self, pipe: &'a PipeNode, dot: &Value) -> Outcome<Value> {
        let mut piped = None;
        for command in &pipe.commands {
            self.line = command.pos.line;
            piped = Some(match (command.args.as_slice(), piped) {
                ([Expr::Identifier(_, name), terms @ ..], piped) => {
                    self.call(name, terms, piped, dot)?
                }
                ([Expr::Nil(_)], _) => return Err("nil is not a command".into()),
                ([term], None) => self.term(term, dot)?,
                _ => return Err("only a function can take arguments".into()),
            });
        }
        Ok(piped.unwrap_or(Value::Nil))
    }

    fn call(
        &mut self,
        name: &str,
        terms: &'a [Expr],
        piped: Option<Value>,
        dot: &Value,
    ) -> Outcome<Value> {
        self.heap.budget.step()?;
        let line = self.line;
        let mut arguments = Vec::new();
        for term in terms {
            let argument = self.term(term, dot)?;
            if matches!((name, argument.is_true()), ("and", false) | ("or", true)) {
                return Ok(argument);
            }
            arguments.push(argument);
        }
        arguments.extend(piped);
        self.line = line;
        functions::find(name)?.call(&Call {
            arguments: &arguments,
            heap: self.heap,
            now: self.now,
            random: &self.random,
        })
    }

    fn term(&mut self, term: &'a Expr, dot: &Value) -> Outcome<Value> {
        self.heap.budget.step()?;
        self.line = term.pos().line;
        match term {
            Expr::Dot(_) => Ok(dot.clone()),
            Expr::Nil(_) => Ok(Value::Nil),
            Expr::Bool(_, truth) => Ok(Value::Bool(*truth)),
            Expr::Number(_, Number::Int(number)) => Ok(Value::Int(*number)),
            Expr::Number(_, Number::Float(number)) => Ok(Value::Float(*number)),
            Expr::Number(_, Number::Uint(number)) => Err(format!("{number} is too large")),
            Expr::String(_, text) => self.heap.text(text),
            Expr::Identifier(_, name) => self.call(name, &[], None, dot),
            Expr::Pipe(_, pipe) => self.nested(|run| run.pipeline(pipe, dot)),
            Expr::Field(_, path) => self.follow(dot.clone(), path),
            Expr::Variable(_, name, path) => {
                let value = self.variable(name)?.clone();
                self.follow(value, path)
            }
            Expr::Chain(_, inner, path) => {
                let value = self.term(inner, dot)?;
                self.follow(value, path)
            }
        }
    }

    fn follow(&self, mut value: Value, path: &[SmolStr]) -> Outcome<Value> {
        for key in path {
            self.heap.budget.step()?;
            self.heap.budget.spend(key.len())?;
            let missing = |why: &str| format!("cannot read .{}: {why}", path.join("."));
            let Value::Dict(dict) = &value else {
                return Err(missing(&format!("{} has no keys", value.noun())));
            };
            let found = dict.borrow().get(key.as_str()).cloned();
            value = found.ok_or_else(|| missing(&format!("there is no key {key:?}")))?;
        }
        Ok(value)
    }
}
