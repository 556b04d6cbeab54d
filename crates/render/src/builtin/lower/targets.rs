//! Lowers assignments and what they assign to.

use ruby_prism::{ArgumentsNode, Node, NodeList};

use super::{Lowered, Lowering, name};
use crate::builtin::syntax::Variable::{Constant, Instance, Local};
use crate::builtin::syntax::{Kind, Target};
use crate::builtin::value::Name;

impl Lowering {
    pub(super) fn assignment(&mut self, node: &Node<'_>) -> Lowered<Option<Kind>> {
        let (target, value) = if let Some(write) = node.as_local_variable_write_node() {
            (Target::Variable(Local(name(&write.name()))), write.value())
        } else if let Some(write) = node.as_instance_variable_write_node() {
            (
                Target::Variable(Instance(name(&write.name()))),
                write.value(),
            )
        } else if let Some(write) = node.as_constant_write_node() {
            (
                Target::Variable(Constant(name(&write.name()))),
                write.value(),
            )
        } else if let Some(write) = node.as_multi_write_node() {
            let target = self.several(&write.lefts(), write.rest(), &write.rights())?;
            (target, write.value())
        } else {
            return self.update(node);
        };
        Ok(Some(Kind::Assign(target, self.boxed(&value))))
    }

    fn update(&mut self, node: &Node<'_>) -> Lowered<Option<Kind>> {
        let (or, and) = (Name::from("||"), Name::from("&&"));
        let (target, operator, value) = if let Some(write) = node.as_local_variable_or_write_node()
        {
            (
                Target::Variable(Local(name(&write.name()))),
                or,
                write.value(),
            )
        } else if let Some(write) = node.as_local_variable_and_write_node() {
            (
                Target::Variable(Local(name(&write.name()))),
                and,
                write.value(),
            )
        } else if let Some(write) = node.as_local_variable_operator_write_node() {
            (
                Target::Variable(Local(name(&write.name()))),
                name(&write.binary_operator()),
                write.value(),
            )
        } else if let Some(write) = node.as_instance_variable_or_write_node() {
            (
                Target::Variable(Instance(name(&write.name()))),
                or,
                write.value(),
            )
        } else if let Some(write) = node.as_instance_variable_operator_write_node() {
            (
                Target::Variable(Instance(name(&write.name()))),
                name(&write.binary_operator()),
                write.value(),
            )
        } else if let Some(write) = node
            .as_index_or_write_node()
            .filter(|write| !write.is_safe_navigation())
        {
            (
                self.index(write.receiver(), write.arguments())?,
                or,
                write.value(),
            )
        } else if let Some(write) = node
            .as_index_and_write_node()
            .filter(|write| !write.is_safe_navigation())
        {
            (
                self.index(write.receiver(), write.arguments())?,
                and,
                write.value(),
            )
        } else if let Some(write) = node
            .as_index_operator_write_node()
            .filter(|write| !write.is_safe_navigation())
        {
            (
                self.index(write.receiver(), write.arguments())?,
                name(&write.binary_operator()),
                write.value(),
            )
        } else {
            return Ok(None);
        };
        Ok(Some(Kind::Update {
            target,
            operator,
            value: self.boxed(&value),
        }))
    }

    /// A target of a multiple assignment or a `for`, or a parameter.
    pub(super) fn target(&mut self, node: &Node<'_>) -> Lowered<Target> {
        if let Some(local) = node.as_local_variable_target_node() {
            Ok(Target::Variable(Local(name(&local.name()))))
        } else if let Some(parameter) = node.as_required_parameter_node() {
            Ok(if parameter.is_repeated_parameter() {
                Target::Discard
            } else {
                Target::Variable(Local(name(&parameter.name())))
            })
        } else if let Some(instance) = node.as_instance_variable_target_node() {
            Ok(Target::Variable(Instance(name(&instance.name()))))
        } else if let Some(several) = node.as_multi_target_node() {
            self.deeper(|this| this.several(&several.lefts(), several.rest(), &several.rights()))
        } else if let Some(splat) = node.as_splat_node() {
            splat
                .expression()
                .map_or(Ok(Target::Discard), |inner| self.target(&inner))
        } else if let Some(rest) = node.as_rest_parameter_node() {
            Ok(rest
                .name()
                .map_or(Target::Discard, |rest| Target::Variable(Local(name(&rest)))))
        } else if node.as_implicit_rest_node().is_some() {
            Ok(Target::Discard)
        } else {
            Err("a multiple assignment to something other than variables".to_owned())
        }
    }

    pub(super) fn targets(&mut self, nodes: &NodeList<'_>) -> Lowered<Vec<Target>> {
        nodes.iter().map(|node| self.target(&node)).collect()
    }

    fn several(
        &mut self,
        before: &NodeList<'_>,
        rest: Option<Node<'_>>,
        after: &NodeList<'_>,
    ) -> Lowered<Target> {
        let rest = rest
            .map(|rest| self.target(&rest))
            .transpose()?
            .map(Box::new);
        Ok(Target::Several {
            before: self.targets(before)?,
            rest,
            after: self.targets(after)?,
        })
    }

    fn index(
        &mut self,
        receiver: Option<Node<'_>>,
        arguments: Option<ArgumentsNode<'_>>,
    ) -> Lowered<Target> {
        let index = arguments
            .filter(|list| list.arguments().len() == 1)
            .and_then(|list| list.arguments().first());
        let (receiver, index) = receiver
            .zip(index)
            .ok_or("updating an element with several indexes")?;
        Ok(Target::Index {
            receiver: self.boxed(&receiver),
            index: self.boxed(&index),
        })
    }
}
