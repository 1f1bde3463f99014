//! Plans a projection's learning: the factors of its two outer products, its bounds and its normalisation.

use std::sync::Arc;

use super::build::{Draft, Given, expression};
use super::compiler::Compiler;
use super::limits::{in_range, out_of_range, positive};
use super::parameters::Parameters;
use super::projections::Link;
use super::table::Table;
use super::weights::Limits;
use super::{Factors, FieldId, GroupId, GroupKind, Normalization, Role, Rule, TRIAL};
use crate::equations::{Arithmetic, Expr, ONE, Op, Value, math, word};
use crate::error::{Error, Result};
use crate::model::builtin::{RuleSide, learning_rule};
use crate::model::{self, Connect, Neurons, Norm, Normalize, SameStep};

pub(super) fn plan(
    draft: &mut Draft,
    name: &str,
    projection: &model::Projection,
    link: &Link,
) -> Result<Option<(Rule, Table<Limits>)>> {
    let normalize_key = format!("projections.{name}.normalize");
    let is_one_to_one = matches!(projection.connect, Connect::OneToOne);
    if projection.normalize.is_some() && (projection.plasticity.is_none() || is_one_to_one) {
        return Err(Error::at(
            normalize_key,
            "only plastic weights with many sources for each target can be normalised",
        ));
    }
    let Some(plasticity) = &projection.plasticity else { return Ok(None) };
    let definition = learning_rule(plasticity.rule);
    let key = format!("projections.{name}.plasticity");
    let values = plasticity.params.iter().map(|(name, value)| (name.clone(), (*value).into())).collect();
    let given = Given { owner: name, key: key.clone(), values: &values, size: 1 };
    given.check_names("rule parameter", definition.params.iter().map(|(name, _)| *name))?;
    let mut parameters = draft.no_parameters(&key);
    draft.define(&mut parameters, &given, definition.params.iter().copied())?;
    let bounds = bounds(&parameters)?;
    let parameters = Arc::new(parameters);

    let population = &draft.plan.populations[link.target];
    let (fired, count, targets) = (population.fired, population.count, draft.plan.sources[population.source].group);
    let branches = draft.plan.sources[link.source].size * link.wired.delays.len();
    let sources = draft.group(branches, GroupKind::Arrivals(draft.plan.projections.len()));
    let arrived = draft.field(format!("{name}.arrived"), sources, Role::Scratch);
    let side =
        |group, end, rule, sees_marks| Side { owner: name, end, group, parameters: &parameters, rule, sees_marks };
    let (source, depresses) = side(sources, "source", &definition.source, plasticity.same_step == SameStep::Potentiate)
        .factors(draft, |compiler| compiler.load(arrived))?;
    let (target, _) = side(targets, "target", &definition.target, false).factors(draft, |compiler| {
        let mask = compiler.load(fired);
        compiler.tape.with_bits(Op::And, mask, ONE)
    })?;
    let normalization = match projection.normalize {
        Some(normalize) => {
            Some(normalization(Compiler::new(draft, targets, &parameters), name, targets, normalize, count)?)
        }
        None => None,
    };
    let [low, high] = [("w_min", 0), ("w_max", 1)]
        .map(|(bound, end)| draft.setting(format!("{name}.{bound}"), TRIAL, bounds.map(|ends| ends[end].to_bits())));
    let fan_in = link.fan_in().max(1.0);
    let normalised =
        projection.normalize.map(|n| (n.to / if n.norm == Norm::L1 { fan_in } else { fan_in.sqrt() }) as f32);
    let steps = parameters.evaluate(&expression(&key, definition.step)?, 0);
    let limits = bounds.zip(&steps, |bounds, step| Limits { bounds, step: step as f32, normalised });
    Ok(Some((Rule { arrived, source, target, depresses, low, high, normalization }, limits)))
}

fn bounds(parameters: &Parameters) -> Result<Table<[f32; 2]>> {
    if let Some(key) = ["w_min", "w_max"].into_iter().find_map(|name| parameters.get(name)?.changed_at.as_ref()) {
        return Err(Error::at(key, "a phase cannot move the bounds of the weights"));
    }
    let (low, high) = (Expr::name("w_min"), Expr::name("w_max"));
    let crossed = |_| "`w_max` is below `w_min`; they are 1 and 0 unless given".into();
    parameters.require("w_max", &(high.clone() - low.clone()), |width| width >= 0.0, crossed)?;
    let rounded = |low, high| [low, high].map(|x| f32::from_bits(word(x)));
    Ok(parameters.evaluate(&low, 0).zip(&parameters.evaluate(&high, 0), rounded))
}

/// One end of the synapses.
struct Side<'a> {
    owner: &'a str,
    end: &'a str,
    group: GroupId,
    parameters: &'a Arc<Parameters>,
    rule: &'a RuleSide,
    /// Whether `up` sees the traces with this step's spikes in them.
    sees_marks: bool,
}

impl Side<'_> {
    /// Also tells whether `down` can differ from zero.
    fn factors(&self, draft: &mut Draft, spikes: impl FnOnce(&mut Compiler) -> Value) -> Result<(Factors, bool)> {
        let key = &self.parameters.key;
        let [up, down] = ["up", "down"]
            .map(|factor| draft.field(format!("{}.{}.{factor}", self.owner, self.end), self.group, Role::Scratch));
        let mut compiler = Compiler::new(draft, self.group, self.parameters);
        let spikes = spikes(&mut compiler);
        compiler.bind("spikes", spikes);
        let mut traces = Vec::new();
        for &(name, tau) in self.rule.traces {
            let (trace, decayed, carry) = compiler.trace(self.owner, name, Expr::name(tau))?;
            let marked = compiler.tape.op(Op::Add, decayed, spikes);
            compiler.store_variable(&trace, marked, carry);
            compiler.bind(name, decayed);
            traces.push((trace, marked));
        }
        let down_value = compiler.lower(&expression(key, self.rule.down)?)?;
        if self.sees_marks {
            traces.iter().for_each(|(trace, marked)| compiler.bind(&trace.name, *marked));
        }
        let up_value = compiler.lower(&expression(key, self.rule.up)?)?;
        compiler.store(up, up_value);
        compiler.store(down, down_value);
        let has_down = compiler.tape.as_constant(down_value) != Some(0);
        Ok((Factors { kernel: compiler.finish(), up, down }, has_down))
    }
}

fn normalization(
    mut compiler: Compiler,
    name: &str,
    targets: GroupId,
    normalize: Normalize,
    count: FieldId,
) -> Result<Normalization> {
    /// Weights whose sum is below this have no direction to scale along.
    const EMPTY: f64 = 1e-28;
    let key = format!("projections.{name}.normalize.to");
    if !in_range(positive(&key, normalize.to)?) {
        return Err(Error::at(key, out_of_range(normalize.to)));
    }
    let [sum, factor] =
        ["sum", "factor"].map(|what| compiler.draft.field(format!("{name}.norm.{what}"), targets, Role::Scratch));
    let only_where = (normalize.neurons == Neurons::Fired).then_some(count);
    let total = compiler.load(sum);
    let [zero, one] = [0.0, 1.0].map(|x| compiler.tape.number(x));
    let spikes = only_where.map_or(one, |field| compiler.load(field));
    let tape = &mut compiler.tape;
    let empty = tape.with_number(Op::Less, total, EMPTY);
    let total = tape.select(empty, one, total);
    // The square of the inverse root stays in range over all of f32, where the reciprocal does not.
    let inverse_root = math::inverse_sqrt(tape, total);
    let mut scale = tape.with_number(Op::Mul, inverse_root, normalize.to);
    if normalize.norm == Norm::L1 {
        scale = tape.op(Op::Mul, scale, inverse_root);
    }
    let chosen = tape.op(Op::IntLess, zero, spikes);
    let scale = tape.select(chosen, scale, one);
    let scale = tape.select(empty, one, scale);
    compiler.store(factor, scale);
    Ok(Normalization { norm: normalize.norm, sum, kernel: compiler.finish(), factor, only_where })
}
