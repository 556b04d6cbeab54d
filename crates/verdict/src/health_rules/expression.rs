//! One CEL expression: compiled within limits, and evaluated on an object.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::{Context, Env, ExecutionError, RuntimeOptions, extensions};
use moorline_json::Value;

const MOST_BYTES: usize = 4096;
/// Evaluation recurses as deep as the expression.
const MOST_LEVELS: u16 = 32;
const MOST_ITERATIONS: u64 = 100_000;
/// The parser needs far more stack than its input suggests.
const PARSER_STACK: usize = 64 << 20;
/// Functions that the interpreter has built in, and does not list.
const INTRINSICS: [&str; 4] = ["or", "orValue", "type", "dyn"];

/// The extensions are those that Flux turns on.
static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    // Only a name that is declared twice can fail, and the tests use each extension.
    let _ = env.add_extension(extensions::strings);
    let _ = env.add_extension(extensions::sets);
    let _ = env.add_extension(extensions::encoders);
    env.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    Arc::new(env)
});

#[derive(Debug)]
pub(super) struct Expression(IdedExpr);

/// An object's top-level fields.
pub(super) struct Variables(Context<'static, 'static>);

impl Variables {
    pub(super) fn of(object: &Value) -> Self {
        let mut context = Context::with_env(ENV.clone());
        for (name, value) in object.as_object().into_iter().flatten() {
            context.add_variable_from_value(name.as_str(), convert(value));
        }
        Self(context)
    }
}

/// The crate's own conversion makes whole numbers unsigned, so that `status.ready + 1` would fail.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => cel::Value::Int(whole),
            None => cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(convert)).into(),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(key, it)| (key.to_string(), convert(it)));
            fields.collect::<HashMap<_, _>>().into()
        }
    }
}

impl Expression {
    pub(super) fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MOST_BYTES {
            return Err(format!("an expression is limited to {MOST_BYTES} bytes"));
        }
        let parse = || {
            let parser = ENV.parser().max_recursion_depth(MOST_LEVELS);
            let tree = parser
                .parse(source)
                .map_err(|errors| match errors.errors.first() {
                    Some(error) => {
                        let (line, column) = error.pos;
                        let cause = error.msg.split(" expecting {").next().unwrap_or_default();
                        format!(
                            "it does not compile, at {line}:{column} of the expression: {cause}"
                        )
                    }
                    None => "it does not compile".to_owned(),
                })?;
            check(&tree, MOST_LEVELS).map(|()| Self(tree))
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(PARSER_STACK);
            let parsing = thread.spawn_scoped(scope, parse);
            let parsing = parsing.map_err(|error| format!("cannot start the compiler: {error}"))?;
            parsing
                .join()
                .map_err(|_| "it does not compile".to_owned())?
        })
    }

    /// `filter(e, e.type == 'Ready').all(e, e.status == 'True')` is true while there is no such
    /// condition. That must not pass an object, and with `always` it does not hold at all.
    pub(super) fn needing_its_conditions(mut self, always: bool) -> Self {
        guard(&mut self.0, always);
        self
    }

    pub(super) fn reads(&self, variable: &str) -> bool {
        self.0.references().has_variable(variable)
    }

    pub(super) fn holds(&self, variables: &Variables) -> Result<bool, String> {
        match variables.0.resolve(&self.0) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("it gives neither true nor false".to_owned()),
            Err(ExecutionError::NoSuchKey(name) | ExecutionError::UndeclaredReference(name)) => {
                Err(format!("there is no field {name}"))
            }
            Err(error) => Err(error.to_string()),
        }
    }

    pub(super) fn text(&self, variables: &Variables) -> Option<String> {
        match variables.0.resolve(&self.0) {
            Ok(cel::Value::String(text)) if !text.is_empty() => Some(text.to_string()),
            _ => None,
        }
    }
}

/// The parser accepts any function's name, and chains of any length.
fn check(node: &IdedExpr, levels: u16) -> Result<(), String> {
    let Some(levels) = levels.checked_sub(1) else {
        return Err(format!("it is nested more than {MOST_LEVELS} levels deep"));
    };
    if let Expr::Call(call) = &node.expr
        && !is_known(call)
    {
        return Err(format!("there is no function {}", call.func_name));
    }
    children(node)
        .into_iter()
        .try_for_each(|it| check(it, levels))
}

fn is_known(call: &CallExpr) -> bool {
    let name = call.func_name.as_str();
    let qualified = match call.target.as_deref().map(|target| &target.expr) {
        Some(Expr::Ident(library)) => format!("{library}.{name}"),
        _ => String::new(),
    };
    !name.starts_with(char::is_alphabetic)
        || INTRINSICS.contains(&name)
        || ENV.function(name).or(ENV.function(&qualified)).is_some()
}

fn children(node: &IdedExpr) -> Vec<&IdedExpr> {
    let entries = match &node.expr {
        Expr::Call(call) => {
            return call
                .target
                .as_deref()
                .into_iter()
                .chain(&call.args)
                .collect();
        }
        Expr::Comprehension(it) => return vec![&it.iter_range, &it.loop_step, &it.result],
        Expr::List(list) => return list.elements.iter().collect(),
        Expr::Select(select) => return vec![&select.operand],
        Expr::Map(map) => &map.entries,
        Expr::Struct(fields) => &fields.entries,
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => return Vec::new(),
    };
    let parts = entries.iter().flat_map(|entry| match &entry.expr {
        EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
        EntryExpr::StructField(field) => vec![&field.value],
    });
    parts.collect()
}

fn guard(node: &mut IdedExpr, always: bool) {
    let call = |name: &str, args| IdedExpr {
        id: 0,
        expr: Expr::Call(CallExpr {
            func_name: name.to_owned(),
            target: None,
            args,
        }),
    };
    match &mut node.expr {
        Expr::Call(it)
            if [operators::LOGICAL_AND, operators::LOGICAL_OR].contains(&&*it.func_name) =>
        {
            it.args.iter_mut().for_each(|arg| guard(arg, always));
        }
        Expr::Comprehension(all)
            if all.accu_init.expr == Expr::Literal(LiteralValue::Boolean(true.into()))
                && matches!(all.iter_range.expr, Expr::Comprehension(_))
                && (always || demands_true(&all.loop_step)) =>
        {
            let zero = IdedExpr {
                id: 0,
                expr: Expr::Literal(LiteralValue::Int(0.into())),
            };
            let size = call("size", vec![all.iter_range.clone()]);
            let has_any = call(operators::GREATER, vec![size, zero]);
            *node = call(operators::LOGICAL_AND, vec![has_any, node.clone()]);
        }
        _ => {}
    }
}

/// The absence of a condition such as `Degraded` is as good as `False`.
fn demands_true(node: &IdedExpr) -> bool {
    let is_true = |arg: &IdedExpr| matches!(&arg.expr, Expr::Literal(LiteralValue::String(text)) if text.inner() == "True");
    match &node.expr {
        Expr::Call(call) if call.func_name == operators::EQUALS => call.args.iter().any(is_true),
        Expr::Call(call) if call.func_name == operators::LOGICAL_AND => {
            call.args.iter().any(demands_true)
        }
        _ => false,
    }
}
