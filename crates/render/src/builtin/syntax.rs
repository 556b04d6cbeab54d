//! The part of Ruby's syntax that the evaluator runs.

use std::rc::Rc;

use super::value::{Name, Value};

pub(super) struct Expr {
    /// Offset in the program.
    pub(super) at: usize,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    /// A value that cannot be changed.
    Literal(Value),
    /// A new string, made of the parts' `to_s`.
    Text(Vec<Expr>),
    Regexp {
        parts: Vec<Expr>,
        ignore_case: bool,
        multiline: bool,
    },
    Array(Vec<Expr>),
    Splat(Box<Expr>),
    /// An entry without a key is a `**splat`.
    Hash(Vec<(Option<Expr>, Expr)>),
    Range {
        first: Box<Expr>,
        last: Box<Expr>,
        exclusive: bool,
    },
    Sequence(Vec<Expr>),
    Read(Variable),
    /// `$1` and its like.
    Group(usize),
    Assign(Target, Box<Expr>),
    Update {
        target: Target,
        operator: Name,
        value: Box<Expr>,
    },
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
    If {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Box<Expr>,
    },
    Case {
        subject: Option<Box<Expr>>,
        branches: Vec<(Vec<Expr>, Expr)>,
        otherwise: Box<Expr>,
    },
    While {
        condition: Box<Expr>,
        holds: bool,
        body: Box<Expr>,
    },
    For {
        target: Target,
        collection: Box<Expr>,
        body: Box<Expr>,
    },
    Rescue {
        body: Box<Expr>,
        fallback: Box<Expr>,
    },
    Break(Box<Expr>),
    Next(Box<Expr>),
    Return(Box<Expr>),
    /// `message` is the message as written, with interpolations left unevaluated.
    Raise {
        message: String,
        arguments: Vec<Expr>,
    },
    Defined(Box<Expr>),
    /// `binding.local_variable_defined?(name)`
    HasLocal(Box<Expr>),
    /// `binding.local_variable_get(name)`
    GetLocal(Box<Expr>),
    Call(Box<Call>),
    Def(Name, Rc<Body>),
    /// Hands the template to Ruby if it is reached.
    Unsupported(String),
}

pub(super) enum Variable {
    Local(Name),
    Instance(Name),
    Constant(Name),
}

pub(super) enum Target {
    Variable(Variable),
    Index {
        receiver: Box<Expr>,
        index: Box<Expr>,
    },
    /// `a, (b, c), *d, e`
    Several {
        before: Vec<Target>,
        rest: Option<Box<Target>>,
        after: Vec<Target>,
    },
    Discard,
}

pub(super) struct Call {
    pub(super) receiver: Option<Expr>,
    pub(super) name: Name,
    pub(super) arguments: Vec<Expr>,
    pub(super) keywords: Option<Expr>,
    pub(super) block: Option<BlockSyntax>,
    /// `&.`
    pub(super) skips_nil: bool,
    /// A name alone, which could have been a variable.
    pub(super) is_bare: bool,
}

pub(super) enum BlockSyntax {
    Body(Box<Body>),
    Symbol(Name),
}

/// A block or a method.
pub(super) struct Body {
    pub(super) locals: Vec<Name>,
    pub(super) parameters: Parameters,
    pub(super) code: Expr,
}

#[derive(Default)]
pub(super) struct Parameters {
    pub(super) required: Vec<Target>,
    pub(super) optional: Vec<(Name, Expr)>,
    pub(super) rest: Option<Target>,
    pub(super) keywords: Vec<(Name, Option<Expr>)>,
}
