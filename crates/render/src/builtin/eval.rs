//! Evaluates expressions.

use std::rc::Rc;

use super::halt::{Cause, Halt, OrUnsupported, Outcome, raise, unsupported};
use super::regexp::Regexp;
use super::scope::Scope;
use super::syntax::{Expr, Kind, Target, Variable};
use super::value::{ITEM_BYTES, Range, Table, Value};
use super::{Machine, budget, display, methods, names};

impl Machine<'_> {
    pub(super) fn eval(&mut self, expr: &Expr, scope: &Rc<Scope>) -> Outcome {
        let mut outcome = budget::nested(|| self.eval_kind(&expr.kind, scope));
        if let Err(Halt::Fault(fault)) = &mut outcome {
            fault.place.get_or_insert((self.frame.source, expr.at));
        }
        outcome
    }

    /// Evaluates arguments or elements, spreading those marked `*`.
    pub(super) fn eval_list(&mut self, exprs: &[Expr], scope: &Rc<Scope>) -> Outcome<Vec<Value>> {
        let mut values = Vec::new();
        for expr in exprs {
            if let Kind::Splat(inner) = &expr.kind {
                values.extend(methods::spread(&self.eval(inner, scope)?)?);
                budget::afford(values.len() * ITEM_BYTES)?;
            } else {
                values.push(self.eval(expr, scope)?);
            }
        }
        Ok(values)
    }

    fn eval_kind(&mut self, kind: &Kind, scope: &Rc<Scope>) -> Outcome {
        match kind {
            Kind::Literal(value) => Ok(value.clone()),
            Kind::Text(parts) => self.interpolate(parts, scope).map(Value::str),
            Kind::Regexp {
                parts,
                ignore_case,
                multiline,
            } => {
                let source = self.interpolate(parts, scope)?;
                self.regexp(source, *ignore_case, *multiline)
                    .map(Value::Regexp)
            }
            Kind::Array(items) => self.eval_list(items, scope).map(Value::array),
            Kind::Splat(_) => unsupported("a splat in this place"),
            Kind::Hash(entries) => self.hash(entries, scope),
            Kind::Range {
                first,
                last,
                exclusive,
            } => {
                let (first, last) = (self.eval(first, scope)?, self.eval(last, scope)?);
                Ok(Value::Range(Range {
                    first: range_end(&first)?,
                    last: range_end(&last)?,
                    exclusive: *exclusive,
                }))
            }
            Kind::Sequence(statements) => statements
                .iter()
                .try_fold(Value::Nil, |_, statement| self.eval(statement, scope)),
            Kind::Read(variable) => self.read(variable, scope),
            Kind::Group(number) => {
                let last = self.frame.last_match.as_ref().or_unsupported(
                    "`$1` other than after `=~`, `match` or `when`, or in `gsub`",
                )?;
                Ok(last
                    .as_ref()
                    .and_then(|found| found.group(*number))
                    .map(Value::str)
                    .into())
            }
            Kind::Assign(target, value) => {
                let value = self.eval(value, scope)?;
                self.assign(target, value.clone(), scope).map(|()| value)
            }
            Kind::Update {
                target,
                operator,
                value,
            } => self.update(target, operator, value, scope),
            Kind::And(left, right) | Kind::Or(left, right) => {
                let left = self.eval(left, scope)?;
                if left.is_truthy() == matches!(kind, Kind::And(..)) {
                    self.eval(right, scope)
                } else {
                    Ok(left)
                }
            }
            Kind::If {
                condition,
                then,
                otherwise,
            } => {
                let holds = self.eval(condition, scope)?.is_truthy();
                self.eval(if holds { then } else { otherwise }, scope)
            }
            Kind::Case {
                subject,
                branches,
                otherwise,
            } => {
                let chosen = self.choose(subject.as_deref(), branches, scope)?;
                self.eval(chosen.unwrap_or(otherwise), scope)
            }
            Kind::While {
                condition,
                holds,
                body,
            } => until_break(self.repeat_while(condition, *holds, body, scope)),
            Kind::For {
                target,
                collection,
                body,
            } => {
                let collection = self.eval(collection, scope)?;
                until_break(self.repeat_for(target, &collection, body, scope))
            }
            Kind::Rescue { body, fallback } => match self.eval(body, scope) {
                Err(Halt::Fault(fault)) if !matches!(fault.cause, Cause::Unsupported(_)) => {
                    self.eval(fallback, scope)
                }
                outcome => outcome,
            },
            Kind::Break(value) => Err(Halt::Break(self.eval(value, scope)?)),
            Kind::Next(value) => Err(Halt::Next(self.eval(value, scope)?)),
            Kind::Return(value) => Err(Halt::Return(self.eval(value, scope)?)),
            Kind::Raise { message, arguments } => {
                match self.eval_list(arguments, scope)?.as_slice() {
                    [Value::Str(_)] => raise(message),
                    [Value::Constant(class), Value::Str(_)]
                        if names::ERROR_CLASSES.contains(class) =>
                    {
                        raise(message)
                    }
                    _ => unsupported("this form of `raise`"),
                }
            }
            Kind::Defined(subject) => Ok(self
                .defined(subject, scope)?
                .map(|word| Value::frozen_str(Rc::new(word.to_owned())))
                .into()),
            Kind::HasLocal(name) => Ok(Value::Bool(
                scope.get(&self.local_name(name, scope)?).is_some(),
            )),
            Kind::GetLocal(name) => scope
                .get(&self.local_name(name, scope)?)
                .map_or_else(|| raise("that local variable is not defined"), Ok),
            Kind::Call(call) => self.call(call, scope),
            Kind::Def(name, body) => {
                self.methods
                    .insert(name.clone(), (self.frame.source, body.clone()));
                Ok(Value::Sym(name.clone()))
            }
            Kind::Unsupported(construct) => unsupported(construct),
        }
    }

    fn interpolate(&mut self, parts: &[Expr], scope: &Rc<Scope>) -> Outcome<String> {
        // Strings are joined last, so a later part can still change an earlier one.
        let mut pieces = Vec::new();
        for part in parts {
            pieces.push(match self.eval(part, scope)? {
                text @ Value::Str(_) => text,
                other => Value::str(display::to_s(&other)?),
            });
        }
        let mut text = String::new();
        for piece in &pieces {
            budget::append(&mut text, &display::to_s(piece)?)?;
        }
        Ok(text)
    }

    pub(super) fn regexp(
        &mut self,
        source: String,
        ignore_case: bool,
        multiline: bool,
    ) -> Outcome<Rc<Regexp>> {
        let key = (source, ignore_case, multiline);
        if let Some(known) = self.regexps.get(&key) {
            return Ok(known.clone());
        }
        let regexp = Rc::new(Regexp::new(&key.0, ignore_case, multiline)?);
        self.regexps.insert(key, regexp.clone());
        Ok(regexp)
    }

    fn hash(&mut self, entries: &[(Option<Expr>, Expr)], scope: &Rc<Scope>) -> Outcome {
        let mut table = Table::new();
        for (key, value) in entries {
            let key = key.as_ref().map(|key| self.eval(key, scope)).transpose()?;
            match (key, self.eval(value, scope)?) {
                (Some(key), value) => _ = table.insert(key.key()?, value),
                (None, Value::Hash(other)) => {
                    budget::spend(other.get().len())?;
                    table.extend(Table::clone(&other.get()));
                }
                (None, other) => return unsupported(format!("`**` on {}", other.class())),
            }
        }
        Ok(Value::hash(table))
    }

    fn choose<'e>(
        &mut self,
        subject: Option<&Expr>,
        branches: &'e [(Vec<Expr>, Expr)],
        scope: &Rc<Scope>,
    ) -> Outcome<Option<&'e Expr>> {
        let subject = subject
            .map(|subject| self.eval(subject, scope))
            .transpose()?;
        for (conditions, body) in branches {
            for condition in conditions {
                for pattern in self.eval_list(std::slice::from_ref(condition), scope)? {
                    if subject
                        .as_ref()
                        .map_or(Ok(pattern.is_truthy()), |subject| {
                            self.covers(&pattern, subject)
                        })?
                    {
                        return Ok(Some(body));
                    }
                }
            }
        }
        Ok(None)
    }

    fn repeat_while(
        &mut self,
        condition: &Expr,
        holds: bool,
        body: &Expr,
        scope: &Rc<Scope>,
    ) -> Outcome {
        loop {
            match self.eval(condition, scope) {
                Err(Halt::Next(_)) => return unsupported("`next` in a loop's condition"),
                Ok(value) if value.is_truthy() != holds => return Ok(Value::Nil),
                outcome => outcome?,
            };
            until_next(self.eval(body, scope))?;
        }
    }

    fn repeat_for(
        &mut self,
        target: &Target,
        collection: &Value,
        body: &Expr,
        scope: &Rc<Scope>,
    ) -> Outcome {
        if collection.is_nil() {
            return raise("undefined method `each' for nil");
        }
        methods::with_items(collection, |items| {
            for item in items {
                self.assign(target, item.clone(), scope)?;
                until_next(self.eval(body, scope))?;
            }
            Ok(collection.clone())
        })
    }

    fn defined(&mut self, subject: &Expr, scope: &Rc<Scope>) -> Outcome<Option<&'static str>> {
        Ok(match &subject.kind {
            Kind::Read(Variable::Local(_)) => Some("local-variable"),
            Kind::Read(Variable::Instance(name)) => self
                .instance_variables
                .contains_key(name)
                .then_some("instance-variable"),
            Kind::Read(constant) => self.read(constant, scope).map(|_| Some("constant"))?,
            Kind::Call(call)
                if call.block.is_none() && call.keywords.is_none() && !call.skips_nil =>
            {
                let is_plain = |argument: &Expr| match &argument.kind {
                    Kind::Text(parts) => parts
                        .iter()
                        .all(|part| matches!(part.kind, Kind::Literal(_))),
                    other => matches!(other, Kind::Literal(_) | Kind::Read(Variable::Local(_))),
                };
                if !call.arguments.iter().all(is_plain) {
                    return unsupported("`defined?` of a call with computed arguments");
                }
                let exists = match &call.receiver {
                    None => {
                        self.methods.contains_key(&call.name)
                            || &*call.name == "partial"
                            || names::is_kernel_method(&call.name)
                    }
                    Some(receiver) if self.defined(receiver, scope)?.is_none() => false,
                    Some(receiver) => match (self.eval(receiver, scope), &*call.name) {
                        (
                            Ok(
                                Value::Hash(_)
                                | Value::Array(_)
                                | Value::Str(_)
                                | Value::Constant("ENV"),
                            ),
                            "[]",
                        ) => true,
                        (Ok(Value::Nil), "[]") => false,
                        _ => return unsupported("`defined?` of a method call"),
                    },
                };
                exists.then_some("method")
            }
            _ => return unsupported("`defined?` of this kind of expression"),
        })
    }

    fn local_name(&mut self, name: &Expr, scope: &Rc<Scope>) -> Outcome<String> {
        let name = match self.eval(name, scope)? {
            name @ (Value::Sym(_) | Value::Str(_)) => Some(display::to_s(&name)?),
            _ => None,
        };
        name.filter(|name| crate::bindings::is_variable_name(name))
            .or_unsupported("asking `binding` for what is no variable name")
    }
}

pub(super) fn until_break(outcome: Outcome) -> Outcome {
    match outcome {
        Err(Halt::Break(value)) => Ok(value),
        other => other,
    }
}

pub(super) fn until_next(outcome: Outcome) -> Outcome {
    match outcome {
        Err(Halt::Next(value)) => Ok(value),
        other => other,
    }
}

fn range_end(end: &Value) -> Outcome<Option<i64>> {
    match end {
        Value::Nil => Ok(None),
        Value::Int(number) => Ok(Some(*number)),
        other => unsupported(format!("a range of {}", other.class())),
    }
}
