//! Lowers conditionals, loops and jumps.

use ruby_prism::Node;

use super::{Lowered, Lowering, placed};
use crate::builtin::syntax::{Expr, Kind};

impl Lowering {
    pub(super) fn branch(&mut self, node: &Node<'_>) -> Lowered<Option<Kind>> {
        Ok(Some(if let Some(statements) = node.as_statements_node() {
            Kind::Sequence(self.list(&statements.body()))
        } else if let Some(program) = node.as_program_node() {
            Kind::Sequence(self.list(&program.statements().body()))
        } else if let Some(group) = node.as_parentheses_node() {
            Kind::Sequence(vec![*self.optional(group.body())])
        } else if let Some(branch) = node.as_else_node() {
            self.statements(branch.statements()).kind
        } else if let Some(both) = node.as_and_node() {
            Kind::And(self.boxed(&both.left()), self.boxed(&both.right()))
        } else if let Some(either) = node.as_or_node() {
            Kind::Or(self.boxed(&either.left()), self.boxed(&either.right()))
        } else if let Some(branch) = node.as_if_node() {
            Kind::If {
                condition: self.boxed(&branch.predicate()),
                then: self.statements(branch.statements()),
                otherwise: self.optional(branch.subsequent()),
            }
        } else if let Some(branch) = node.as_unless_node() {
            let then = self.optional(branch.else_clause().map(|clause| clause.as_node()));
            Kind::If {
                condition: self.boxed(&branch.predicate()),
                then,
                otherwise: self.statements(branch.statements()),
            }
        } else if let Some(case) = node.as_case_node() {
            let whens = case
                .conditions()
                .iter()
                .filter_map(|branch| branch.as_when_node());
            let branches = whens
                .map(|when| {
                    (
                        self.list(&when.conditions()),
                        *self.statements(when.statements()),
                    )
                })
                .collect();
            let otherwise = self.optional(case.else_clause().map(|clause| clause.as_node()));
            Kind::Case {
                subject: case.predicate().map(|subject| self.boxed(&subject)),
                branches,
                otherwise,
            }
        } else if let Some(rescue) = node.as_rescue_modifier_node() {
            Kind::Rescue {
                body: self.boxed(&rescue.expression()),
                fallback: self.boxed(&rescue.rescue_expression()),
            }
        } else if let Some(begin) = node.as_begin_node() {
            if begin.else_clause().is_some() || begin.ensure_clause().is_some() {
                return Err("`begin` with `else` or `ensure`".to_owned());
            }
            let body = self.statements(begin.statements());
            match begin.rescue_clause() {
                None => Kind::Sequence(vec![*body]),
                Some(rescue)
                    if rescue.exceptions().is_empty()
                        && rescue.reference().is_none()
                        && rescue.subsequent().is_none() =>
                {
                    Kind::Rescue {
                        body,
                        fallback: self.statements(rescue.statements()),
                    }
                }
                Some(_) => return Err("`rescue` with a class or a variable".to_owned()),
            }
        } else {
            return Ok(None);
        }))
    }

    pub(super) fn repetition(&mut self, node: &Node<'_>) -> Lowered<Option<Kind>> {
        Ok(Some(
            if let Some(repeat) = node
                .as_while_node()
                .filter(|repeat| !repeat.is_begin_modifier())
            {
                Kind::While {
                    condition: self.boxed(&repeat.predicate()),
                    holds: true,
                    body: self.statements(repeat.statements()),
                }
            } else if let Some(repeat) = node
                .as_until_node()
                .filter(|repeat| !repeat.is_begin_modifier())
            {
                Kind::While {
                    condition: self.boxed(&repeat.predicate()),
                    holds: false,
                    body: self.statements(repeat.statements()),
                }
            } else if let Some(repeat) = node.as_for_node() {
                Kind::For {
                    target: self.target(&repeat.index())?,
                    collection: self.boxed(&repeat.collection()),
                    body: self.statements(repeat.statements()),
                }
            } else if let Some(jump) = node.as_break_node() {
                Kind::Break(self.carried(jump.arguments())?)
            } else if let Some(jump) = node.as_next_node() {
                Kind::Next(self.carried(jump.arguments())?)
            } else if let Some(jump) = node.as_return_node() {
                Kind::Return(self.carried(jump.arguments())?)
            } else {
                return Ok(None);
            },
        ))
    }

    /// The value that `break`, `next` or `return` takes along.
    fn carried(&mut self, arguments: Option<ruby_prism::ArgumentsNode<'_>>) -> Lowered<Box<Expr>> {
        Ok(match arguments {
            Some(several) if several.arguments().len() > 1 => Box::new(placed(
                &several.as_node(),
                Kind::Array(self.list(&several.arguments())),
            )),
            one => self.optional(one.and_then(|one| one.arguments().first())),
        })
    }
}
