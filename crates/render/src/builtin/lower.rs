//! Reads Prism's tree into ours. What we do not run becomes [`Kind::Unsupported`].

mod calls;
mod control;
mod targets;

use std::rc::Rc;

use ruby_prism::{ConstantId, ConstantList, Diagnostic, Node, NodeList, StatementsNode};

use super::syntax::{Expr, Kind, Variable};
use super::value::{Name, Value};
use crate::erb::Program;

pub(super) struct Script {
    pub(super) locals: Vec<Name>,
    pub(super) code: Expr,
}

pub(super) struct SyntaxError {
    pub(super) at: usize,
    pub(super) message: String,
}

/// `locals` are the variables that exist already, which Ruby's grammar depends on.
pub(super) fn parse(program: &Program, locals: &[Name]) -> Result<Script, SyntaxError> {
    let scope = ruby_prism::Scope::default()
        .locals(locals.iter().map(|name| name.as_bytes().to_vec()).collect());
    let options = ruby_prism::Options::default()
        .version(ruby_prism::Version::CRuby3_4)
        .scope(scope)
        .build();
    let parsed = ruby_prism::parse_with_options(program.ruby.as_bytes(), &options);
    // A missing `end` is reported at the end of the input first, and then where its block opens.
    let is_at_end =
        |error: &Diagnostic<'_>| error.message().starts_with(b"unexpected end-of-input");
    if let Some(error) = parsed
        .errors()
        .find(|error| !is_at_end(error))
        .or_else(|| parsed.errors().next())
    {
        let message = String::from_utf8_lossy(error.message()).into_owned();
        return Err(SyntaxError {
            at: error.location().start() as usize,
            message,
        });
    }
    let root = parsed.node();
    let mut lowering = Lowering {
        depth: 0,
        freezes_literals: program.freezes_literals(),
    };
    let locals = root
        .as_program_node()
        .map(|root| names(&root.locals()))
        .unwrap_or_default();
    Ok(Script {
        locals,
        code: lowering.expr(&root),
    })
}

const MAX_DEPTH: usize = 500;

/// The error names the construct that we do not run.
type Lowered<T> = Result<T, String>;

struct Lowering {
    depth: usize,
    freezes_literals: bool,
}

impl Lowering {
    fn expr(&mut self, node: &Node<'_>) -> Expr {
        let location = node
            .as_call_node()
            .and_then(|call| call.message_loc())
            .unwrap_or_else(|| node.location());
        let kind = self
            .deeper(|this| this.kind(node))
            .unwrap_or_else(Kind::Unsupported);
        Expr {
            at: location.start() as usize,
            kind,
        }
    }

    fn deeper<T>(&mut self, lower: impl FnOnce(&mut Self) -> Lowered<T>) -> Lowered<T> {
        if self.depth >= MAX_DEPTH {
            return Err(format!("code nested deeper than {MAX_DEPTH} levels"));
        }
        self.depth += 1;
        let lowered = lower(self);
        self.depth -= 1;
        lowered
    }

    fn kind(&mut self, node: &Node<'_>) -> Lowered<Kind> {
        if let Some(call) = node.as_call_node() {
            return self.call(&call);
        }
        if let Some(def) = node.as_def_node() {
            return self.def(&def);
        }
        for family in [
            Self::literal,
            Self::collection,
            Self::variable,
            Self::assignment,
            Self::branch,
            Self::repetition,
        ] {
            if let Some(kind) = family(self, node)? {
                return Ok(kind);
            }
        }
        Err(describe(node).to_owned())
    }

    fn literal(&mut self, node: &Node<'_>) -> Lowered<Option<Kind>> {
        Ok(Some(if let Some(string) = node.as_string_node() {
            let text = Kind::Literal(Value::frozen_str(Rc::new(utf8(string.unescaped())?)));
            if self.freezes_literals {
                text
            } else {
                Kind::Text(vec![placed(node, text)])
            }
        } else if let Some(string) = node.as_interpolated_string_node() {
            let text = Kind::Text(self.list(&string.parts()));
            if self.freezes_literals {
                calls::send(placed(node, text), "freeze")
            } else {
                text
            }
        } else if let Some(embedded) = node.as_embedded_statements_node() {
            self.statements(embedded.statements()).kind
        } else if let Some(embedded) = node.as_embedded_variable_node() {
            self.expr(&embedded.variable()).kind
        } else if let Some(symbol) = node.as_symbol_node() {
            Kind::Literal(Value::sym(&utf8(symbol.unescaped())?))
        } else if let Some(symbol) = node.as_interpolated_symbol_node() {
            calls::send(
                placed(node, Kind::Text(self.list(&symbol.parts()))),
                "to_sym",
            )
        } else if let Some(integer) = node.as_integer_node() {
            let value = integer.value();
            let (negative, digits) = value.to_u32_digits();
            let magnitude = digits.iter().rev().try_fold(0_i64, |sum, digit| {
                sum.checked_mul(1 << 32)?.checked_add(i64::from(*digit))
            });
            let magnitude = magnitude.ok_or("an integer beyond 64 bits")?;
            Kind::Literal(Value::Int(if negative { -magnitude } else { magnitude }))
        } else if let Some(float) = node.as_float_node() {
            Kind::Literal(Value::Float(float.value()))
        } else if let Some(regexp) = node.as_regular_expression_node() {
            let source = Kind::Literal(Value::str(utf8(regexp.unescaped())?));
            regexp_of(vec![placed(node, source)], regexp.closing_loc().as_slice())?
        } else if let Some(regexp) = node.as_interpolated_regular_expression_node() {
            regexp_of(self.list(&regexp.parts()), regexp.closing_loc().as_slice())?
        } else {
            match node {
                Node::NilNode { .. } => Kind::Literal(Value::Nil),
                Node::TrueNode { .. } => Kind::Literal(Value::Bool(true)),
                Node::FalseNode { .. } => Kind::Literal(Value::Bool(false)),
                _ => return Ok(None),
            }
        }))
    }

    fn collection(&mut self, node: &Node<'_>) -> Lowered<Option<Kind>> {
        Ok(Some(if let Some(array) = node.as_array_node() {
            Kind::Array(self.list(&array.elements()))
        } else if let Some(splat) = node.as_splat_node() {
            Kind::Splat(self.boxed(&splat.expression().ok_or("an anonymous splat")?))
        } else if let Some(hash) = node.as_hash_node() {
            self.hash(&hash.elements())?
        } else if let Some(hash) = node.as_keyword_hash_node() {
            self.hash(&hash.elements())?
        } else if let Some(implicit) = node.as_implicit_node() {
            self.expr(&implicit.value()).kind
        } else if let Some(range) = node.as_range_node() {
            let (first, last) = (self.optional(range.left()), self.optional(range.right()));
            Kind::Range {
                first,
                last,
                exclusive: range.is_exclude_end(),
            }
        } else {
            return Ok(None);
        }))
    }

    fn hash(&mut self, elements: &NodeList<'_>) -> Lowered<Kind> {
        let mut entries = Vec::new();
        for element in elements {
            entries.push(
                match (
                    element.as_assoc_node(),
                    element
                        .as_assoc_splat_node()
                        .and_then(|splat| splat.value()),
                ) {
                    (Some(pair), _) => (Some(self.expr(&pair.key())), self.expr(&pair.value())),
                    (None, Some(splatted)) => (None, self.expr(&splatted)),
                    (None, None) => return Err("an anonymous splat".to_owned()),
                },
            );
        }
        // Ruby's compiler drops the earlier of two literal keys, in ways that differ by version.
        let mut seen = std::collections::HashMap::new();
        for (index, element) in elements.iter().enumerate() {
            let Some(key) = element.as_assoc_node().map(|pair| pair.key()) else {
                continue;
            };
            let literal = key
                .as_symbol_node()
                .map(|key| (0, key.unescaped().to_vec()));
            let literal = literal.or_else(|| {
                key.as_string_node()
                    .map(|key| (1, key.unescaped().to_vec()))
            });
            let literal = literal.or_else(|| {
                key.as_integer_node()
                    .map(|key| (2, key.location().as_slice().to_vec()))
            });
            if literal
                .and_then(|literal| seen.insert(literal, index))
                .is_some()
            {
                return Err("a hash literal that repeats a key".to_owned());
            }
        }
        Ok(Kind::Hash(entries))
    }

    fn variable(&mut self, node: &Node<'_>) -> Lowered<Option<Kind>> {
        Ok(Some(
            if let Some(local) = node.as_local_variable_read_node() {
                Kind::Read(Variable::Local(name(&local.name())))
            } else if node.as_it_local_variable_read_node().is_some() {
                Kind::Read(Variable::Local(calls::IT.into()))
            } else if let Some(instance) = node.as_instance_variable_read_node() {
                Kind::Read(Variable::Instance(name(&instance.name())))
            } else if let Some(constant) = node.as_constant_read_node() {
                Kind::Read(Variable::Constant(name(&constant.name())))
            } else if node.as_constant_path_node().is_some() {
                let path = utf8(node.location().as_slice())?;
                if !path
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || matches!(c, ':' | '_'))
                {
                    return Err("a computed constant".to_owned());
                }
                Kind::Read(Variable::Constant(path.trim_start_matches(':').into()))
            } else if let Some(group) = node
                .as_numbered_reference_read_node()
                .filter(|group| group.number() > 0)
            {
                Kind::Group(group.number() as usize)
            } else if let Some(defined) = node.as_defined_node() {
                let mut subject = defined.value();
                while let Some(inner) = subject
                    .as_parentheses_node()
                    .and_then(|group| group.body()?.as_statements_node())
                {
                    subject = inner
                        .body()
                        .first()
                        .filter(|_| inner.body().len() == 1)
                        .ok_or("`defined?` of several statements")?;
                }
                Kind::Defined(self.boxed(&subject))
            } else {
                return Ok(None);
            },
        ))
    }

    fn list(&mut self, nodes: &NodeList<'_>) -> Vec<Expr> {
        nodes.iter().map(|node| self.expr(&node)).collect()
    }

    fn boxed(&mut self, node: &Node<'_>) -> Box<Expr> {
        Box::new(self.expr(node))
    }

    fn optional(&mut self, node: Option<Node<'_>>) -> Box<Expr> {
        node.map_or_else(
            || {
                Box::new(Expr {
                    at: 0,
                    kind: Kind::Literal(Value::Nil),
                })
            },
            |node| self.boxed(&node),
        )
    }

    fn statements(&mut self, statements: Option<StatementsNode<'_>>) -> Box<Expr> {
        self.optional(statements.map(|statements| statements.as_node()))
    }
}

fn regexp_of(parts: Vec<Expr>, closing: &[u8]) -> Lowered<Kind> {
    let flags = closing.get(1..).unwrap_or_default();
    if !flags.iter().all(|flag| matches!(flag, b'i' | b'm')) {
        return Err("a regular expression with options other than `i` and `m`".to_owned());
    }
    Ok(Kind::Regexp {
        parts,
        ignore_case: flags.contains(&b'i'),
        multiline: flags.contains(&b'm'),
    })
}

fn placed(node: &Node<'_>, kind: Kind) -> Expr {
    Expr {
        at: node.location().start() as usize,
        kind,
    }
}

fn name(constant: &ConstantId<'_>) -> Name {
    String::from_utf8_lossy(constant.as_slice()).into()
}

fn names(constants: &ConstantList<'_>) -> Vec<Name> {
    constants.iter().map(|constant| name(&constant)).collect()
}

fn utf8(bytes: &[u8]) -> Lowered<String> {
    String::from_utf8(bytes.to_vec()).map_err(|_| "a string that is not UTF-8".to_owned())
}

fn describe(node: &Node<'_>) -> &'static str {
    match node {
        Node::XStringNode { .. } | Node::InterpolatedXStringNode { .. } => {
            "a shell command in backticks"
        }
        Node::LambdaNode { .. } => "a lambda",
        Node::ClassNode { .. } | Node::ModuleNode { .. } | Node::SingletonClassNode { .. } => {
            "a class or module definition"
        }
        Node::CaseMatchNode { .. }
        | Node::MatchPredicateNode { .. }
        | Node::MatchRequiredNode { .. } => "pattern matching",
        Node::GlobalVariableReadNode { .. }
        | Node::GlobalVariableWriteNode { .. }
        | Node::BackReferenceReadNode { .. } => "a global variable",
        Node::MatchWriteNode { .. } => "a match that assigns named groups",
        Node::RationalNode { .. } | Node::ImaginaryNode { .. } => "a rational or complex number",
        Node::WhileNode { .. } | Node::UntilNode { .. } => "a `begin ... end while` loop",
        Node::SourceFileNode { .. } | Node::SourceLineNode { .. } => "`__FILE__` or `__LINE__`",
        Node::SelfNode { .. } => "`self`",
        Node::YieldNode { .. } => "`yield`",
        _ => "this kind of expression",
    }
}
