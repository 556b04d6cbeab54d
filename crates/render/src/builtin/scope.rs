//! Local variables.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::value::{Name, Value};

/// The variables of a template, method or block. The parser has declared them all in advance.
pub(super) struct Scope {
    variables: RefCell<HashMap<Name, Value>>,
    outer: Option<Rc<Scope>>,
}

impl Scope {
    pub(super) fn new(names: &[Name], outer: Option<Rc<Scope>>) -> Rc<Scope> {
        let variables = names
            .iter()
            .map(|name| (name.clone(), Value::Nil))
            .collect();
        Rc::new(Scope {
            variables: RefCell::new(variables),
            outer,
        })
    }

    pub(super) fn get(&self, name: &str) -> Option<Value> {
        self.variables
            .borrow()
            .get(name)
            .cloned()
            .or_else(|| self.outer.as_ref()?.get(name))
    }

    pub(super) fn set(&self, name: &Name, value: Value) {
        match &self.outer {
            Some(outer) if !self.variables.borrow().contains_key(name) => outer.set(name, value),
            _ => _ = self.variables.borrow_mut().insert(name.clone(), value),
        }
    }
}
