//! Calls: blocks, the template's own methods, and functions such as `partial`.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::eval::{until_break, until_next};
use super::halt::{Halt, Outcome, raise, unsupported};
use super::scope::Scope;
use super::syntax::{BlockSyntax, Body, Call};
use super::value::{Key, Table, Value};
use super::{Frame, Machine, budget, methods, names};
use crate::sources::SourceId;

pub(super) enum Block<'a> {
    Code(&'a Body, &'a Rc<Scope>),
    /// `&:name`
    Symbol(&'a str),
    /// Passes each item on with a running number, for `with_index`.
    Numbering(&'a Block<'a>, Cell<i64>),
    /// Gathers what an enumerator yields.
    Gathering(&'a RefCell<Vec<Value>>),
}

impl Block<'_> {
    /// Whether a pair is taken apart, so that it does not matter if it comes as one value or two.
    pub(super) fn takes_pairs_apart(&self) -> bool {
        match self {
            Block::Code(body, _) => {
                body.parameters.required.len() + usize::from(body.parameters.rest.is_some()) != 1
            }
            Block::Symbol(_) => false,
            Block::Numbering(..) | Block::Gathering(_) => true,
        }
    }
}

impl Machine<'_> {
    pub(super) fn call(&mut self, call: &Call, scope: &Rc<Scope>) -> Outcome {
        let receiver = call
            .receiver
            .as_ref()
            .map(|receiver| self.eval(receiver, scope))
            .transpose()?;
        if call.skips_nil && matches!(receiver, Some(Value::Nil)) {
            return Ok(Value::Nil);
        }
        let mut arguments = self.eval_list(&call.arguments, scope)?;
        let keywords = call
            .keywords
            .as_ref()
            .map(|keywords| self.eval(keywords, scope))
            .transpose()?;
        let keywords = keywords
            .filter(|keywords| !matches!(keywords, Value::Hash(table) if table.get().is_empty()));
        let block = call.block.as_ref().map(|block| match block {
            BlockSyntax::Body(body) => Block::Code(body, scope),
            BlockSyntax::Symbol(name) => Block::Symbol(name),
        });
        if receiver.is_none()
            && let Some((source, body)) = self.methods.get(&call.name).cloned()
        {
            if block.is_some() {
                return unsupported("a block given to a method of the template");
            }
            return self.in_frame(source, |machine| machine.invoke(&body, arguments, keywords));
        }
        arguments.extend(keywords);
        until_break(match receiver {
            Some(receiver) => self.send(&receiver, &call.name, &arguments, block.as_ref()),
            None => self.function(call, &arguments, block.as_ref()),
        })
    }

    pub(super) fn yield_one(&mut self, block: &Block<'_>, value: &Value) -> Outcome {
        budget::spend(1)?;
        match block {
            Block::Code(body, outer) => {
                budget::spend(body.locals.len())?;
                let scope = Scope::new(&body.locals, Some(Rc::clone(outer)));
                let values = match value {
                    Value::Array(items) if block.takes_pairs_apart() => items.get(),
                    other => Rc::new(vec![other.clone()]),
                };
                let mut values = values.iter().cloned();
                for parameter in &body.parameters.required {
                    self.assign(parameter, values.next().into(), &scope)?;
                }
                if let Some(rest) = &body.parameters.rest {
                    if body.parameters.required.is_empty() {
                        return unsupported("a block with only a `*` parameter");
                    }
                    self.assign(rest, Value::array(values), &scope)?;
                }
                until_next(self.eval(&body.code, &scope))
            }
            Block::Symbol(name) => self.send(value, name, &[], None),
            Block::Numbering(inner, next) => {
                let number = next.get();
                next.set(methods::checked(number.checked_add(1))?);
                self.yield_two(inner, value, &Value::Int(number))
            }
            Block::Gathering(gathered) => {
                gathered.borrow_mut().push(value.clone());
                Ok(Value::Nil)
            }
        }
    }

    pub(super) fn yield_two(
        &mut self,
        block: &Block<'_>,
        first: &Value,
        second: &Value,
    ) -> Outcome {
        if !block.takes_pairs_apart() {
            return unsupported("a block with one parameter that is given two values");
        }
        self.yield_one(block, &Value::array([first.clone(), second.clone()]))
    }

    pub(super) fn accepts(&mut self, block: &Block<'_>, value: &Value) -> Outcome<bool> {
        Ok(self.yield_one(block, value)?.is_truthy())
    }

    pub(super) fn in_frame(
        &mut self,
        source: SourceId,
        run: impl FnOnce(&mut Self) -> Outcome,
    ) -> Outcome {
        let caller = std::mem::replace(&mut self.frame, Frame::new(source));
        let outcome = run(self);
        self.frame = caller;
        outcome
    }

    fn invoke(
        &mut self,
        method: &Body,
        mut arguments: Vec<Value>,
        keywords: Option<Value>,
    ) -> Outcome {
        let parameters = &method.parameters;
        let mut named = Table::new();
        match keywords {
            Some(Value::Hash(table)) if !parameters.keywords.is_empty() => {
                named = Table::clone(&table.get())
            }
            other => arguments.extend(other),
        }
        let (given, least) = (arguments.len(), parameters.required.len());
        let most = least + parameters.optional.len();
        if given < least || (given > most && parameters.rest.is_none()) {
            return raise(format!(
                "wrong number of arguments (given {given}, expected {})",
                if given < least { least } else { most }
            ));
        }
        budget::spend(method.locals.len())?;
        let scope = Scope::new(&method.locals, None);
        let mut defaults = Vec::new();
        let mut arguments = arguments.into_iter();
        for parameter in &parameters.required {
            self.assign(parameter, arguments.next().into(), &scope)?;
        }
        for (name, default) in &parameters.optional {
            match arguments.next() {
                Some(value) => scope.set(name, value),
                None => defaults.push((name, default)),
            }
        }
        if let Some(rest) = &parameters.rest {
            self.assign(rest, Value::array(arguments), &scope)?;
        }
        for (name, default) in &parameters.keywords {
            match (named.swap_remove(&Key::Sym(name.clone())), default) {
                (Some(value), _) => scope.set(name, value),
                (None, Some(default)) => defaults.push((name, default)),
                (None, None) => return raise(format!("missing keyword: :{name}")),
            }
        }
        if !named.is_empty() {
            return raise("unknown keyword");
        }
        let prepared = defaults.into_iter().try_for_each(|(name, default)| {
            self.eval(default, &scope)
                .map(|value| scope.set(name, value))
        });
        match prepared.and_then(|()| self.eval(&method.code, &scope)) {
            Err(Halt::Return(value)) => Ok(value),
            outcome => outcome,
        }
    }

    fn function(&mut self, call: &Call, arguments: &[Value], block: Option<&Block<'_>>) -> Outcome {
        match (&*call.name, arguments, block) {
            ("partial", [Value::Str(name)], None) => {
                self.partial(&name.get(), Value::hash(Table::new()))
            }
            ("partial", [Value::Str(name), locals @ Value::Hash(_)], None) => {
                self.partial(&name.get(), locals.clone())
            }
            ("require", [Value::Str(library)], None) if names::is_preloaded(&library.get()) => {
                Ok(Value::Bool(false))
            }
            ("require", [Value::Str(_)], None) => {
                unsupported("`require` of a library that is not preloaded")
            }
            ("format" | "sprintf", [Value::Str(pattern), values @ ..], None) => {
                methods::format(&pattern.get(), values)
            }
            ("Integer" | "Float" | "String" | "Array" | "URI", [value], None) => {
                methods::convert(&call.name, value)
            }
            ("loop", [], Some(block)) => loop {
                self.yield_one(block, &Value::Nil)?;
            },
            (name, _, _) if name == "partial" || names::is_kernel_method(name) => {
                unsupported(format!("this call of `{name}`"))
            }
            (name, _, _) if call.is_bare => raise(crate::redact::undefined_name(name)),
            (name, _, _) => raise(format!("undefined method `{name}'")),
        }
    }
}
