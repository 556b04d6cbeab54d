//! Lowers calls, blocks and method definitions.

use std::rc::Rc;

use ruby_prism::{BlockNode, CallNode, DefNode, Node, ParametersNode};

use super::{Lowered, Lowering, name, names, utf8};
use crate::builtin::syntax::{BlockSyntax, Body, Call, Expr, Kind, Parameters, Target, Variable};
use crate::builtin::value::Name;

/// The variable behind `it`, under a name that no template can use.
pub(super) const IT: &str = "<it>";

pub(super) fn send(receiver: Expr, name: &str) -> Kind {
    Kind::Call(Box::new(Call {
        receiver: Some(receiver),
        name: name.into(),
        arguments: Vec::new(),
        keywords: None,
        block: None,
        skips_nil: false,
        is_bare: false,
    }))
}

impl Lowering {
    pub(super) fn call(&mut self, call: &CallNode<'_>) -> Lowered<Kind> {
        let name = name(&call.name());
        let mut nodes: Vec<Node<'_>> = call
            .arguments()
            .map(|list| list.arguments().iter().collect())
            .unwrap_or_default();
        if call.block().is_none()
            && let Some(kind) = self.special_form(call, &name, &nodes)
        {
            return Ok(kind);
        }
        let keywords = nodes
            .pop_if(|last| last.as_keyword_hash_node().is_some())
            .map(|last| self.expr(&last));
        Ok(Kind::Call(Box::new(Call {
            receiver: call.receiver().map(|receiver| self.expr(&receiver)),
            name,
            arguments: nodes.iter().map(|node| self.expr(node)).collect(),
            keywords,
            block: call.block().map(|block| self.block(&block)).transpose()?,
            skips_nil: call.is_safe_navigation(),
            is_bare: call.is_variable_call(),
        })))
    }

    pub(super) fn def(&mut self, def: &DefNode<'_>) -> Lowered<Kind> {
        let name = name(&def.name());
        if def.receiver().is_some() {
            return Err("a method defined on an object".to_owned());
        }
        // These change what other code means.
        if matches!(
            &*name,
            "method_missing"
                | "respond_to_missing?"
                | "initialize"
                | "raise"
                | "fail"
                | "binding"
                | "local_variables"
        ) {
            return Err(format!("defining `{name}`"));
        }
        let parameters = self.parameters(def.parameters())?;
        Ok(Kind::Def(
            name,
            Rc::new(Body {
                locals: names(&def.locals()),
                parameters,
                code: *self.optional(def.body()),
            }),
        ))
    }

    /// Calls that need to see the code or the scope, not just values.
    fn special_form(
        &mut self,
        call: &CallNode<'_>,
        name: &str,
        arguments: &[Node<'_>],
    ) -> Option<Kind> {
        let Some(receiver) = call.receiver() else {
            let message = crate::redact::written_message(arguments)
                .filter(|_| matches!(name, "raise" | "fail"))?;
            return Some(Kind::Raise {
                message: message.shown,
                arguments: arguments.iter().map(|node| self.expr(node)).collect(),
            });
        };
        let receiver = receiver.as_call_node().filter(CallNode::is_variable_call)?;
        match (receiver.name().as_slice(), name, arguments) {
            (b"binding", "local_variable_defined?", [variable]) => {
                Some(Kind::HasLocal(self.boxed(variable)))
            }
            (b"binding", "local_variable_get", [variable]) => {
                Some(Kind::GetLocal(self.boxed(variable)))
            }
            (b"local_variables", "include?", [variable]) if variable.as_symbol_node().is_some() => {
                Some(Kind::HasLocal(self.boxed(variable)))
            }
            _ => None,
        }
    }

    fn block(&mut self, node: &Node<'_>) -> Lowered<BlockSyntax> {
        if let Some(block) = node.as_block_node() {
            return self
                .block_body(&block)
                .map(|body| BlockSyntax::Body(Box::new(body)));
        }
        let symbol = node
            .as_block_argument_node()
            .and_then(|argument| argument.expression()?.as_symbol_node());
        let symbol = symbol.ok_or("a block argument other than `&:name`")?;
        Ok(BlockSyntax::Symbol(utf8(symbol.unescaped())?.into()))
    }

    fn block_body(&mut self, block: &BlockNode<'_>) -> Lowered<Body> {
        let mut locals = names(&block.locals());
        let declared = block.parameters();
        let implicit: Vec<Name> = match &declared {
            Some(Node::ItParametersNode { .. }) => vec![IT.into()],
            Some(node) => (1..=node
                .as_numbered_parameters_node()
                .map_or(0, |numbered| numbered.maximum()))
                .map(|number| format!("_{number}").into())
                .collect(),
            None => Vec::new(),
        };
        let mut parameters = self
            .parameters(declared.and_then(|node| node.as_block_parameters_node()?.parameters()))?;
        if !parameters.optional.is_empty() || !parameters.keywords.is_empty() {
            return Err("a block with optional or keyword parameters".to_owned());
        }
        parameters.required.extend(
            implicit
                .iter()
                .map(|name| Target::Variable(Variable::Local(name.clone()))),
        );
        locals.extend(implicit);
        Ok(Body {
            locals,
            parameters,
            code: *self.optional(block.body()),
        })
    }

    fn parameters(&mut self, node: Option<ParametersNode<'_>>) -> Lowered<Parameters> {
        let Some(node) = node else {
            return Ok(Parameters::default());
        };
        if !node.posts().is_empty() || node.keyword_rest().is_some() || node.block().is_some() {
            return Err("a `**` or `&` parameter, or one after `*`".to_owned());
        }
        let optional = node
            .optionals()
            .iter()
            .filter_map(|parameter| parameter.as_optional_parameter_node());
        let optional = optional
            .map(|parameter| (name(&parameter.name()), self.expr(&parameter.value())))
            .collect();
        let mut keywords = Vec::new();
        for keyword in &node.keywords() {
            keywords.extend(
                keyword
                    .as_required_keyword_parameter_node()
                    .map(|keyword| (name(&keyword.name()), None)),
            );
            keywords.extend(
                keyword
                    .as_optional_keyword_parameter_node()
                    .map(|keyword| (name(&keyword.name()), Some(self.expr(&keyword.value())))),
            );
        }
        let rest = node.rest().map(|rest| self.target(&rest)).transpose()?;
        Ok(Parameters {
            required: self.targets(&node.requireds())?,
            optional,
            rest,
            keywords,
        })
    }
}
