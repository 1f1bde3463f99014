//! Plans a projection's learning: the factors of its two outer products, its bounds and its normalisation.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::connections::Link;
use super::normalization;
use super::products::{Product, SPIKES, Terms};
use super::reward::{self, TAU_ELIGIBILITY, TAU_REWARD, VERDICTS};
use super::weights::Limits;
use crate::equations::{Arithmetic, Binary, Expr, ONE, Op, TRUE, Value, word};
use crate::error::{Error, Result};
use crate::ir::{Eligibility, Factors, GroupId, GroupKind, Role, Rule, TRIAL, Table};
use crate::lower::builder::{Draft, Given, expression};
use crate::lower::compiler::Compiler;
use crate::lower::parameters::Parameters;
use crate::lower::times;
use crate::model::builtin::{COMMON_RULE_PARAMS, RULES};
use crate::model::limits::{MAX_COUNT, MAX_STEPS};
use crate::model::{self, Bounds, LearningRule, Pairing, Plasticity, Reward, SameStep, Synapse};
use crate::wiring::Wiring;

pub fn plan(draft: &mut Draft, projection: &model::Projection, link: &Link) -> Result<Option<(Rule, Table<Limits>)>> {
    let (name, key) = (&link.name, format!("projections.{}.plasticity", link.name));
    let is_convolution = matches!(link.wired.wiring, Wiring::Convolution(_));
    normalization::check(projection, link)?;
    let Some(plasticity) = &projection.plasticity else { return Ok(None) };
    let (definition, definition_key) = match (draft.model.rules.get(&plasticity.rule), RULES.get(&plasticity.rule)) {
        (Some(own), _) => (own, format!("rules.{}", plasticity.rule)),
        (None, Some(built_in)) => (built_in, format!("{key}.rule")),
        (None, None) => {
            return Err(Error::unknown(
                format!("{key}.rule"),
                "rule",
                &plasticity.rule,
                RULES.keys().chain(draft.model.rules.keys()),
            ));
        }
    };
    let parameters = Arc::new(parameters(draft, name, plasticity, (definition, &definition_key))?);
    let bounds = bounds(&parameters)?;
    if std::ptr::eq(definition, &RULES["inhibitory"]) {
        check_inhibits(draft, link, &parameters)?;
    }
    let target = &draft.plan.populations[link.target];
    let (fired, variables) = (target.fired, target.variables.clone());
    let recent = target.carryover.as_ref().map_or(target.count, |carryover| carryover.recent);
    let variable_names = Vec::from_iter(variables.iter().map(|variable| variable.name.as_str()));
    let terms = Terms::new(&definition_key, definition, &parameters.names(), &variable_names)?;

    let branches = draft.plan.sources[link.source].size * link.wired.delays.len();
    let branches = draft.group(branches, GroupKind::Arrivals(draft.plan.projections.len()));
    let arrived = draft.field(format!("{name}.arrived"), branches, Role::Scratch);
    let signal = match &plasticity.reward {
        Some(Reward::Signal(source)) => Some(reward::find_signal(draft, &format!("{key}.reward"), source)?),
        _ => None,
    };
    let verdicts =
        matches!(plasticity.reward, Some(Reward::Answer { .. })).then(|| reward::verdicts(parameters.clone()));
    let index = draft.plan.projections.len();
    let is_ever_batched = draft.plan.phases.iter().any(|phase| phase.mode.is_batched && phase.mode.learns[index]);
    let (is_soft, has_eligibility) = (plasticity.bounds == Bounds::Soft, parameters.get(TAU_ELIGIBILITY).is_some());
    if has_eligibility && (is_soft || is_convolution || is_ever_batched) {
        return Err(Error::at(
            format!("{key}.{TAU_ELIGIBILITY}"),
            "it cannot join soft bounds, a shared kernel or a `batch`",
        ));
    }
    let eligibility =
        has_eligibility.then(|| reward::eligibility(draft, name, (branches, arrived), &parameters)).transpose()?;

    let sides = Sides { owner: name, plasticity, terms: &terms, signal, eligibility: eligibility.as_ref() };
    let mut compiler = Compiler::new(draft, branches, &parameters);
    let spikes = compiler.load(arrived);
    let (source, [has_up, has_down]) = sides.factors(compiler, 0, branches, spikes)?;
    let targets = draft.plan.fields[fired].group;
    let mut compiler = Compiler::new(draft, targets, &parameters);
    for variable in variables.iter().filter(|variable| parameters.get(&variable.name).is_none()) {
        let value = compiler.load(variable.field);
        compiler.bind(&variable.name, value);
    }
    let mask = compiler.load(fired);
    let spike = compiler.tape.with_bits(Op::And, mask, ONE);
    let (target, _) = sides.factors(compiler, 1, targets, spike)?;

    let plan_norm = |normalize| normalization::plan(draft, link, normalize, &bounds, recent);
    let (normalization, sizes) = projection.normalize.map(plan_norm).transpose()?.unzip();
    let mut setting = |what: &str, words| draft.setting(format!("{name}.{what}"), TRIAL, words);
    let [low, high] =
        [("w_min", 0), ("w_max", 1)].map(|(bound, end)| setting(bound, bounds.map(|ends| ends[end].to_bits())));
    let is_always_summed = !has_eligibility && (is_convolution || verdicts.is_some());
    // A change as large as the whole range takes 30 bits.
    let scale = |[low, high]: [f32; 2]| word(libm::scalbn(1.0, 29 - libm::ilogb(f64::from(high - low).max(1e-20))));
    let change_scale = (is_always_summed || is_ever_batched).then(|| setting("change_scale", bounds.map(scale)));
    let verdict = setting("verdict", Table::uniform(if has_eligibility { 0 } else { ONE }));
    let acts_on_arrival = (has_up && !terms.up.needs[1]) || (has_down && !terms.down.needs[1]);
    let is_crossed = (has_up && !terms.up.needs[1]) || (has_down && terms.down.needs[1]);

    let normalised = sizes.map_or(Table::uniform(None), |sizes| sizes.map(|size| Some(size as f32)));
    let [up, down] =
        [&terms.up, &terms.down].map(|product| product.typical_size(|name| parameters.get(name).is_some()));
    let steps = parameters.peaks(&up.binary(Binary::Max, down));
    let limits = bounds.zip(&steps, |bounds, step| Limits { bounds, step: step as f32, normalised: None });
    let limits = limits.zip(&normalised, |limits, normalised| Limits { normalised, ..limits });
    let changed_where = (!acts_on_arrival && !is_convolution).then_some(recent);
    let rule = Rule {
        name: plasticity.rule.clone(),
        parameters: parameters.names().into_iter().map(String::from).collect(),
        arrived,
        source,
        target,
        acts_on_arrival,
        is_crossed,
        is_soft,
        low,
        high,
        signal,
        eligibility,
        change_scale,
        is_always_summed,
        verdict,
        verdicts,
        changed_where,
        normalization,
    };
    Ok(Some((rule, limits)))
}

fn parameters(
    draft: &mut Draft,
    name: &str,
    plasticity: &Plasticity,
    (rule, rule_key): (&LearningRule, &str),
) -> Result<Parameters> {
    let key = format!("projections.{name}.plasticity");
    let learning = draft.plan.phases.iter().find(|phase| phase.mode.learns[draft.plan.projections.len()]);
    let is_given = |parameter: &str| {
        plasticity.params.contains_key(parameter)
            || draft.variations.gives(&format!("{name}.{parameter}"), learning.map_or(u32::MAX, |phase| phase.start))
    };
    let has_eligibility = plasticity.reward.is_some()
        && (is_given(TAU_ELIGIBILITY) || draft.variations.mentions(&format!("{name}.{TAU_ELIGIBILITY}")));
    let mut needed = rule.required.iter().map(String::as_str).chain(has_eligibility.then_some(TAU_ELIGIBILITY));
    if let Some(missing) = needed.find(|parameter| !is_given(parameter)) {
        return Err(Error::at(key, format!("the key `{missing}` is missing")).help("add it; it has no default"));
    }
    let mut defaults = COMMON_RULE_PARAMS.to_vec();
    defaults.extend(matches!(plasticity.reward, Some(Reward::Signal(_))).then_some((TAU_REWARD, "0")));
    defaults.extend(has_eligibility.then_some((TAU_ELIGIBILITY, "1")));
    let mut values: BTreeMap<_, _> =
        plasticity.params.iter().map(|(name, value)| (name.clone(), (*value).into())).collect();
    if let Some(Reward::Answer { correct, wrong }) = plasticity.reward {
        defaults.extend(VERDICTS.map(|name| (name, "0")));
        values.extend(VERDICTS.into_iter().zip([correct, wrong]).map(|(name, value)| (name.into(), value.into())));
    }
    let required = rule.required.iter().map(|parameter| (&**parameter, "1"));
    for (parameter, default) in
        required.chain(rule.params.iter().map(|(parameter, default)| (&**parameter, &**default)))
    {
        let (key, known) = (format!("{rule_key}.params.{parameter}"), || defaults.iter().map(|(name, _)| *name));
        if known().chain(SPIKES).chain([TAU_REWARD, TAU_ELIGIBILITY]).any(|taken| taken == parameter) {
            return Err(Error::at(key, format!("the name `{parameter}` is taken")).help("choose another"));
        } else if let Some(unknown) = expression(&key, default)?.find_name(&|name| !known().any(|known| known == name))
        {
            return Err(Error::unknown(key, "name", unknown, known()));
        }
        defaults.push((parameter, default));
    }
    let (mut parameters, given) = (draft.no_parameters(&key), Given { owner: name, key, values: &values, size: 1 });
    given.check_names("rule parameter", defaults.iter().map(|(name, _)| *name)).map_err(|error| {
        match plasticity.reward {
            None if [TAU_REWARD, TAU_ELIGIBILITY].iter().any(|tau| values.contains_key(*tau)) => {
                error.help("it needs a `reward`")
            }
            _ => error,
        }
    })?;
    draft.define(&mut parameters, &given, defaults.into_iter())?;
    parameters.get(TAU_REWARD).map_or(Ok(()), |_| parameters.require_not_negative(TAU_REWARD))?;
    Ok(parameters)
}

/// The inhibitory rule strengthens the synapses of a neuron that fires too much, which must then fire less.
fn check_inhibits(draft: &Draft, link: &Link, parameters: &Parameters) -> Result<()> {
    let excites = link.conductance_excites(draft).unwrap_or_else(|| match &link.synapse {
        Synapse::Target(variable) if variable != "v" => false,
        _ => link.sign > 0.0 || parameters.largest(&(Expr::from(0.0) - Expr::name("w_min"))) > 0.0,
    });
    if !excites {
        return Ok(());
    }
    Err(Error::at(format!("{}.rule", parameters.key), "the inhibitory rule is on a synapse that excites")
        .help("use weights from 0 up with `sign = -1`, or a conductance whose `reversal` is near rest or below it"))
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

/// What the tapes of both ends are made from.
struct Sides<'a> {
    owner: &'a str,
    plasticity: &'a Plasticity,
    terms: &'a Terms,
    /// The source of the reward.
    signal: Option<usize>,
    eligibility: Option<&'a Eligibility>,
}

impl Sides<'_> {
    /// `side` is 0 for the source and 1 for the target. Also tells whether `up` and `down` can differ from zero.
    fn factors(
        &self,
        mut compiler: Compiler,
        side: usize,
        group: GroupId,
        spikes: Value,
    ) -> Result<(Factors, [bool; 2])> {
        compiler.bind(SPIKES[side], spikes);
        let most_spikes = if side == 0 { MAX_COUNT.into() } else { 1.0 };
        compiler.checks.bound(spikes, 0.0, most_spikes);
        let mut marks = Vec::new();
        for (name, tau) in &self.terms.traces[side] {
            compiler.parameters().require(
                "",
                tau,
                |tau| tau > 0.0,
                |tau| format!("the time constant of `{name}` is {tau}, not above 0"),
            )?;
            compiler
                .draft
                .model
                .question(|| times::check_trace(&compiler.draft.plan, compiler.parameters(), name, tau))?;
            let (trace, decayed, carry) = compiler.trace(self.owner, name, tau.clone())?;
            let (zero, one, tape) = (compiler.tape.number(0.0), compiler.tape.number(1.0), &mut compiler.tape);
            let has_spike = tape.op(Op::Less, zero, spikes);
            let (marked, carry) = match self.plasticity.pairing {
                Pairing::All => (tape.op(Op::Add, decayed, spikes), carry),
                Pairing::Nearest => (tape.select(has_spike, one, decayed), tape.select(has_spike, zero, carry)),
            };
            compiler.store_variable(&trace, marked, carry);
            // These bounds spare the usual rules a check in every step.
            let steps = (compiler.parameters().largest(tau) / compiler.draft.plan.dt).min(MAX_STEPS.into());
            let highest = most_spikes * (steps + 1.0);
            compiler.bind(name, decayed);
            compiler.checks.bound(decayed, -highest, highest);
            marks.push((name, marked, highest));
        }
        let (down, down_fails) = factor(&mut compiler, &self.terms.down, side, spikes)?;
        if side == 0 && self.plasticity.same_step == SameStep::Potentiate {
            for (name, marked, highest) in marks {
                compiler.bind(name, marked);
                compiler.checks.bound(marked, -highest, highest);
            }
        }
        let (up, up_fails) = factor(&mut compiler, &self.terms.up, side, spikes)?;
        let end = format!("{}.{}", self.owner, ["source", "target"][side]);
        let fails = compiler.tape.op(Op::Or, up_fails, down_fails);
        let watch = (compiler.tape.as_constant(fails) != Some(0))
            .then(|| compiler.draft.field(format!("{end}.diverged"), group, Role::Tally));
        watch.into_iter().for_each(|watch| compiler.count_steps_since(watch, fails));
        let gain = if side == 0 { self.gain(&mut compiler)? } else { compiler.tape.number(1.0) };
        let [(up, has_up), (down, has_down)] = [("up", up), ("down", down)].map(|(what, value)| {
            let name = format!("{end}.{what}");
            let (field, value) =
                (compiler.draft.field(name, group, Role::Scratch), compiler.tape.op(Op::Mul, value, gain));
            compiler.store(field, value);
            (field, compiler.tape.as_constant(value) != Some(0))
        });
        Ok((Factors { kernel: compiler.finish(), up, down, watch }, [has_up, has_down]))
    }

    /// What soft bounds and reward multiply both products by.
    fn gain(&self, compiler: &mut Compiler) -> Result<Value> {
        let range = Expr::name("w_max") - Expr::name("w_min");
        let softness = compiler.lower(&if self.plasticity.bounds == Bounds::Soft {
            Expr::Where([range.clone(), Expr::from(1.0) / range, 1.0.into()].into())
        } else {
            1.0.into()
        })?;
        let level = self
            .signal
            .map(|signal| reward::level(compiler, self.owner, signal, self.eligibility.is_some()))
            .transpose()?;
        let zero = compiler.tape.number(0.0);
        Ok(match (self.eligibility, level) {
            (Some(eligibility), level) => eligibility.advance(compiler, level.unwrap_or(zero))?,
            (None, Some(level)) => compiler.tape.op(Op::Mul, softness, level),
            (None, None) => softness,
        })
    }
}

/// One end's factor of a product, and the mask of where it is needed and fails: it has no value, or is so large that
/// the product could overflow.
///
/// Where it fails it is 0, so that no engine meets a NaN. With no spike to multiply it, that is also right.
fn factor(compiler: &mut Compiler, product: &Product, side: usize, spikes: Value) -> Result<(Value, Value)> {
    const LARGEST_FACTOR: f32 = 1e18;
    let first_fault = compiler.checks.faults.len();
    let value = compiler.lower(&product.factors[side])?;
    compiler.checked().require_within(value, LARGEST_FACTOR);
    let fails = compiler.checked().take_faults(first_fault);
    let tape = &mut compiler.tape;
    let zero = tape.number(0.0);
    let is_needed = if product.needs[side] { tape.op(Op::Less, zero, spikes) } else { tape.constant(TRUE) };
    Ok((tape.select(fails, zero, value), tape.op(Op::And, fails, is_needed)))
}
