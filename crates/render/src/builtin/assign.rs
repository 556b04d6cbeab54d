//! Reading and assigning variables.

use std::rc::Rc;

use super::halt::{Outcome, unsupported};
use super::scope::Scope;
use super::syntax::{Expr, Target, Variable};
use super::value::{ITEM_BYTES, Value};
use super::{Machine, budget, names};

impl Machine<'_> {
    pub(super) fn assign(
        &mut self,
        target: &Target,
        value: Value,
        scope: &Rc<Scope>,
    ) -> Outcome<()> {
        match target {
            Target::Variable(Variable::Local(name)) => scope.set(name, value),
            Target::Variable(Variable::Instance(name)) => {
                _ = self.instance_variables.insert(name.clone(), value)
            }
            Target::Variable(Variable::Constant(name)) => {
                _ = self.constants.insert(name.clone(), value)
            }
            Target::Index { receiver, index } => {
                let (receiver, index) = (self.eval(receiver, scope)?, self.eval(index, scope)?);
                self.send(&receiver, "[]=", &[index, value], None)?;
            }
            Target::Several {
                before,
                rest,
                after,
            } => {
                let items = if let Value::Array(items) = &value {
                    items.get().to_vec()
                } else {
                    vec![value]
                };
                budget::scan(items.len() * ITEM_BYTES)?;
                let spare = items.len().saturating_sub(before.len() + after.len());
                let mut items = items.into_iter();
                for target in before {
                    self.assign(target, items.next().into(), scope)?;
                }
                if let Some(rest) = rest {
                    self.assign(rest, Value::array(items.by_ref().take(spare)), scope)?;
                }
                for target in after {
                    self.assign(target, items.next().into(), scope)?;
                }
            }
            Target::Discard => {}
        }
        Ok(())
    }

    pub(super) fn read(&self, variable: &Variable, scope: &Scope) -> Outcome {
        match variable {
            Variable::Local(name) => Ok(scope.get(name).into()),
            Variable::Instance(name) => Ok(self.instance_variables.get(name).cloned().into()),
            Variable::Constant(name) => {
                let known = self
                    .constants
                    .get(name)
                    .cloned()
                    .or_else(|| names::constant(name).map(Value::Constant));
                known.map_or_else(|| unsupported(format!("the constant `{name}`")), Ok)
            }
        }
    }

    pub(super) fn update(
        &mut self,
        target: &Target,
        operator: &str,
        operand: &Expr,
        scope: &Rc<Scope>,
    ) -> Outcome {
        let (element, old) = match target {
            Target::Variable(variable) => (None, self.read(variable, scope)?),
            Target::Index { receiver, index } => {
                let (receiver, index) = (self.eval(receiver, scope)?, self.eval(index, scope)?);
                let old = self.send(&receiver, "[]", std::slice::from_ref(&index), None)?;
                (Some((receiver, index)), old)
            }
            Target::Several { .. } | Target::Discard => {
                return unsupported("updating several variables");
            }
        };
        let new = match (operator, old.is_truthy()) {
            ("||", true) | ("&&", false) => return Ok(old),
            ("||" | "&&", _) => self.eval(operand, scope)?,
            _ => {
                let operand = self.eval(operand, scope)?;
                self.send(&old, operator, &[operand], None)?
            }
        };
        match element {
            Some((receiver, index)) => {
                _ = self.send(&receiver, "[]=", &[index, new.clone()], None)?
            }
            None => self.assign(target, new.clone(), scope)?,
        }
        Ok(new)
    }
}
