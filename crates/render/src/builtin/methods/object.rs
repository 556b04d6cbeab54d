//! Methods of every object, of nil and of the booleans.

use std::rc::Rc;

use super::{Answer, Uri, number, spread};
use crate::builtin::call::Block;
use crate::builtin::compare::{equal, holds_identical, order, strict_order};
use crate::builtin::halt::{Outcome, raise, unsupported};
use crate::builtin::value::Value::{
    self, Array, BigInt, Bool, Constant, Float, Hash, Int, Nil, Str, Sym,
};
use crate::builtin::value::{Content, Shared, Table};
use crate::builtin::{Machine, display, yaml};

impl Machine<'_> {
    pub(super) fn object_method(
        &mut self,
        receiver: &Value,
        name: &str,
        arguments: &[Value],
        block: Option<&Block<'_>>,
    ) -> Answer {
        Ok(Some(match (name, arguments, block) {
            ("tap", [], Some(block)) => {
                self.yield_one(block, receiver).map(|_| receiver.clone())?
            }
            ("then" | "yield_self", [], Some(block)) => self.yield_one(block, receiver)?,
            ("try", [_, ..], _) if receiver.is_nil() => Nil,
            ("try", [Sym(method), rest @ ..], _) => self.send(receiver, method, rest, block)?,
            ("===", [other], None) => Bool(self.covers(receiver, other)?),
            ("!~", [other], None) => Bool(
                !self
                    .send(receiver, "=~", std::slice::from_ref(other), None)?
                    .is_truthy(),
            ),
            (_, _, Some(_)) => return Ok(None),
            (_, [], None) => return without_arguments(receiver, name),
            (_, _, None) => return with_arguments(receiver, name, arguments),
        }))
    }

    /// Ruby's `pattern === subject`.
    pub(in crate::builtin) fn covers(&mut self, pattern: &Value, subject: &Value) -> Outcome<bool> {
        match (pattern, subject) {
            (Constant(class), _) => is_a(subject, class),
            (Value::Regexp(_), Str(_) | Sym(_)) => Ok(self
                .send(pattern, "=~", std::slice::from_ref(subject), None)?
                .is_truthy()),
            (Value::Regexp(_), _) => Ok(self.send(pattern, "=~", &[Nil], None)?.is_truthy()),
            (Value::Range(range), _) => number::covers(*range, subject),
            _ => equal(pattern, subject),
        }
    }
}

/// `Integer(value)` and its like.
pub(in crate::builtin) fn convert(class: &str, value: &Value) -> Outcome {
    Ok(match (class, value) {
        ("String", Str(_)) | ("Array", Array(_)) | ("Integer", Int(_)) | ("Float", Float(_)) => {
            value.clone()
        }
        ("String", Nil | Bool(_)) => Value::frozen_str(Rc::new(display::to_s(value)?)),
        ("String", _) => Value::str(display::to_s(value)?),
        ("Array", _) => Value::array(spread(value)?),
        ("Integer" | "Float", Nil) => return raise(format!("can't convert nil into {class}")),
        ("Integer", Float(number)) => number::whole(number.trunc())?,
        ("Float", Int(number)) => Float(*number as f64),
        ("Integer" | "Float", Str(text)) => number::parse_strictly(class, &text.get())?,
        ("URI", Str(text)) => Uri::parse(&text.get())?,
        _ => return unsupported(format!("`{class}({})`", value.class())),
    })
}

fn without_arguments(receiver: &Value, name: &str) -> Answer {
    Ok(Some(match (name, receiver) {
        ("!", _) => Bool(!receiver.is_truthy()),
        ("nil?", _) => Bool(receiver.is_nil()),
        ("to_s", _) => convert("String", receiver)?,
        ("inspect", _) => Value::str(display::inspect(receiver)?),
        ("to_json", _) => Value::str(display::to_json(receiver, false)?),
        ("to_yaml", _) => Value::str(yaml::dump(receiver)?),
        ("itself", _) | ("to_i", BigInt(_)) => receiver.clone(),
        ("to_a", Nil) => Value::array([]),
        ("to_h", Nil) => Value::hash(Table::new()),
        ("to_i", Nil) => Int(0),
        ("to_f", Nil) => Float(0.0),
        (_, Constant(_) | Value::Uri(_) | Value::Time(_) | Value::Enumerator(_)) => {
            return Ok(None);
        }
        ("class", _) => Constant(receiver.class()),
        ("blank?", _) => Bool(is_blank(receiver)),
        ("present?", _) => Bool(!is_blank(receiver)),
        ("presence", _) => (!is_blank(receiver)).then(|| receiver.clone()).into(),
        ("dup" | "clone" | "freeze", Str(text)) => copy(text, name, Str),
        ("dup" | "clone" | "freeze", Array(items)) => copy(items, name, Array),
        ("dup" | "clone" | "freeze", Hash(table)) => copy(table, name, Hash),
        ("dup" | "clone" | "freeze", _) => receiver.clone(),
        _ => return Ok(None),
    }))
}

fn with_arguments(receiver: &Value, name: &str, arguments: &[Value]) -> Answer {
    let is_ordered = matches!(receiver, Int(_) | Float(_) | Str(_) | Sym(_));
    Ok(Some(match (name, arguments) {
        ("==", [other]) => Bool(equal(receiver, other)?),
        ("!=", [other]) => Bool(!equal(receiver, other)?),
        ("eql?", [other]) => Bool(holds_identical(std::slice::from_ref(receiver), other)?),
        ("is_a?" | "kind_of?", [Constant(class)]) => Bool(is_a(receiver, class)?),
        ("instance_of?", [Constant(class)]) => Bool(is_a(receiver, class)? && *class != "Numeric"),
        ("<=>", [other]) if is_ordered || matches!(receiver, Array(_)) => order(receiver, other)?
            .map(|order| Int(order as i64))
            .into(),
        ("<", [other]) if is_ordered => Bool(strict_order(receiver, other)?.is_lt()),
        ("<=", [other]) if is_ordered => Bool(strict_order(receiver, other)?.is_le()),
        (">", [other]) if is_ordered => Bool(strict_order(receiver, other)?.is_gt()),
        (">=", [other]) if is_ordered => Bool(strict_order(receiver, other)?.is_ge()),
        ("between?", [low, high]) if is_ordered => {
            Bool(strict_order(receiver, low)?.is_ge() && strict_order(receiver, high)?.is_le())
        }
        ("clamp", [low @ (Int(_) | Float(_)), high @ (Int(_) | Float(_))])
            if is_ordered && strict_order(low, high)?.is_le() =>
        {
            let raised = if strict_order(receiver, low)?.is_lt() {
                low
            } else {
                receiver
            };
            if strict_order(raised, high)?.is_gt() {
                high.clone()
            } else {
                raised.clone()
            }
        }
        ("=~", [_]) if receiver.is_nil() => Nil,
        ("&", [other]) if matches!(receiver, Nil | Bool(_)) => {
            Bool(receiver.is_truthy() && other.is_truthy())
        }
        ("|", [other]) if matches!(receiver, Nil | Bool(_)) => {
            Bool(receiver.is_truthy() || other.is_truthy())
        }
        ("^", [other]) if matches!(receiver, Nil | Bool(_)) => {
            Bool(receiver.is_truthy() != other.is_truthy())
        }
        _ => return Ok(None),
    }))
}

fn copy<T: Content>(object: &Shared<T>, how: &str, wrap: fn(Shared<T>) -> Value) -> Value {
    let result = if how == "freeze" {
        object.clone()
    } else {
        Shared::new(T::clone(&object.get()))
    };
    if how == "freeze" || (how == "clone" && object.is_frozen()) {
        result.freeze();
    }
    wrap(result)
}

fn is_blank(value: &Value) -> bool {
    match value {
        Str(text) => text.get().chars().all(char::is_whitespace),
        Sym(name) => name.is_empty(),
        Array(items) => items.get().is_empty(),
        Hash(table) => table.get().is_empty(),
        other => !other.is_truthy(),
    }
}

fn is_a(value: &Value, class: &str) -> Outcome<bool> {
    if matches!(value, Constant(_) | Value::Uri(_)) || class == "ENV" {
        return unsupported("asking for the class of a module or a URI");
    }
    Ok(value.class() == class
        || (class == "Numeric" && matches!(value, Int(_) | BigInt(_) | Float(_))))
}
