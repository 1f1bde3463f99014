//! Takes a population's passes, and tells whether its neurons may sleep, and by which tape.
//!
//! A neuron that gets no input, and that a step leaves as it was, stays so until a spike reaches it. Not integrating it
//! meanwhile is exact.

use std::collections::HashSet;

use super::vector::WIDTH;
use crate::equations::{Node, Op, Value};
use crate::ir::{Action, FieldId, GroupId, GroupKind, Kernel, Plan, Resource, Role, Slot, Tape};

/// The populations whose neurons may sleep. Nothing but their one tape, their reset, probes and static sparse synapses
/// may use their fields in a step, since only those know where a neuron has been moved.
pub fn sleeping_groups(plan: &Plan) -> HashSet<GroupId> {
    let is_large_population =
        |group: &GroupId| plan.groups[*group].kind == GroupKind::Population && plan.groups[*group].size > WIDTH;
    let mut groups = HashSet::from_iter(plan.group_ids().filter(is_large_population));
    for mode in &plan.passes.modes {
        let mut integrated = HashSet::new();
        for pass in &mode.step {
            let own = plan.group_of(pass);
            let is_harmless = match &pass.action {
                Action::Tape(kernel) => integrated.insert(own) && is_timeless(plan, kernel),
                Action::Fire { firing, .. } => firing.contest.is_none(),
                Action::Deliver(index) => {
                    let projection = &plan.projections[*index];
                    let is_spiking = !plan.sources[projection.source].analog;
                    is_spiking && projection.sparse().is_some() && !projection.is_plastic()
                }
                Action::Record(_) => true,
                _ => false,
            };
            for access in plan.accesses(pass) {
                if let Resource::Field(field) = access.resource
                    && !(is_harmless && access.is_local)
                {
                    groups.remove(&plan.fields[field].group);
                }
            }
        }
    }
    groups
}

/// Whether a tape that has once changed nothing goes on so. It may see the step only as a wait that ends.
fn is_timeless(plan: &Plan, kernel: &Kernel) -> bool {
    let tape = &kernel.tape;
    let is_step = |value: &Value| tape.nodes[value.0] == Node::Load(Slot::Step);
    let is_steady = |node: &Node<Slot>| match *node {
        Node::Load(Slot::Field(field)) => {
            plan.fields[field].group == kernel.group || plan.fields[field].role == Role::Setting
        }
        Node::Load(slot) => matches!(slot, Slot::Timed(_) | Slot::Index | Slot::Step),
        Node::Apply(_, operands) => is_wait(tape, node) || !operands.iter().any(is_step),
        Node::Constant(_) => true,
    };
    tape.nodes.iter().all(is_steady) && !tape.stores.iter().any(|(_, value)| is_step(value))
}

/// Whether a node tests that the step is before the one in a field.
fn is_wait(tape: &Tape, node: &Node<Slot>) -> bool {
    let Node::Apply(Op::IntLess, [step, end, _]) = *node else { return false };
    matches!([tape.nodes[step.0], tape.nodes[end.0]], [Node::Load(Slot::Step), Node::Load(Slot::Field(_))])
}

/// A kernel that changes nothing, and whose first result is zero for the neurons that may sleep from now on.
///
/// `must_be_zero` are the fields that hold a neuron's input, and the mask of those that cross their threshold.
pub fn restlessness(integrate: &Kernel, must_be_zero: impl Iterator<Item = FieldId>) -> Kernel {
    let tape = &integrate.tape;
    let mut nodes = tape.nodes.clone();
    let mut push = |node| {
        nodes.push(node);
        Value(nodes.len() - 1)
    };
    let mut signs = Vec::from_iter((0..tape.nodes.len()).filter(|at| is_wait(tape, &tape.nodes[*at])).map(Value));
    signs.extend(must_be_zero.map(|field| push(Node::Load(Slot::Field(field)))));
    for &(slot, new) in &tape.stores {
        let old = push(Node::Load(slot));
        signs.push(push(Node::Apply(Op::Xor, [old, new, new])));
    }
    let any = signs.into_iter().reduce(|a, b| push(Node::Apply(Op::Or, [a, b, b]))).expect("it has a threshold");
    Kernel { group: integrate.group, tape: Tape { nodes, stores: vec![(Slot::Result(0), any)] } }
}
