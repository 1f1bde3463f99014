//! Takes a connection's `plasticity`, and gives its rule: the factors of two outer products, bounds and normalisation.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::connections::Connection;
use super::factors::RuleEnds;
use super::network::{Network, TargetResponse};
use super::normalization;
use super::products::{End, Product, SPIKES, Terms};
use super::programs::RuleProgram;
use super::reward::{self, Signal, TAU_ELIGIBILITY, TAU_REWARD, VERDICTS};
use super::weights::WeightLimits;
use crate::equations::{Binary, Expr, ONE, word};
use crate::error::{Error, Result};
use crate::ir::{GroupKind, Role, Rule, TRIAL, Table, Wiring};
use crate::lower::allocator::Allocator;
use crate::lower::context::Context;
use crate::lower::expressions::expression;
use crate::lower::parameters::Parameters;
use crate::lower::values::{GivenValues, ValueKind};
use crate::lower::variations::Variations;
use crate::model::builtin::{COMMON_RULE_PARAMS, INHIBITORY_RULE, RULES};
use crate::model::{self, Bounds, LearningRule, Model, Plasticity, Reward, Synapse};

const SATURATION: &str = "saturation";

pub struct PlannedRule {
    pub rule: Rule,
    pub program: RuleProgram,
    pub limits: Table<WeightLimits>,
}

pub fn plan(
    context: &Context,
    allocator: &mut Allocator,
    variations: &mut Variations,
    network: &Network,
    projection: &model::Projection,
    connection: &Connection,
) -> Result<Option<PlannedRule>> {
    normalization::check(projection, connection)?;
    let Some(plasticity) = &projection.plasticity else { return Ok(None) };
    let checked = CheckedRule::new(context, variations, network, connection, plasticity)?;
    let CheckedRule { parameters, bounds, terms, .. } = &checked;
    let (name, population) = (&connection.name, &network.populations[connection.target]);

    // The tapes of both ends.
    let branches = allocator.group(connection.branches(), GroupKind::Arrivals(connection.index));
    let arrived = allocator.field(format!("{name}.arrived"), branches, Role::Scratch);
    let plan_eligibility = || reward::eligibility(context, allocator, name, branches, arrived, parameters);
    let eligibility = checked.has_eligibility.then(plan_eligibility).transpose()?;
    let signal = checked.signal;
    let ends =
        RuleEnds { context, owner: name, parameters, plasticity, terms, signal, eligibility: eligibility.as_ref() };
    let (source, [has_up, has_down]) = ends.source(allocator, branches, arrived)?;
    allocator.groups[branches].follows_source = eligibility.is_none() && signal.is_none() && source.watch.is_none();
    let target = ends.target(allocator, population)?;
    let potentiates_on_arrival = has_up && !terms.up.needs[End::Target as usize];
    let depression_needs_target = terms.down.needs[End::Target as usize];
    let acts_on_arrival = potentiates_on_arrival || (has_down && !depression_needs_target);

    let fired_recently = population.carryover.as_ref().map_or(population.count, |carryover| carryover.recent);
    let plan_norm =
        |normalize| normalization::plan(context, allocator, variations, connection, normalize, bounds, fired_recently);
    let (normalization, normalised_sizes) = projection.normalize.map(plan_norm).transpose()?.unzip();

    // The words that each trial has.
    let mut setting = |what: &str, words| allocator.setting(format!("{name}.{what}"), TRIAL, words);
    let [low, high] =
        [("w_min", 0), ("w_max", 1)].map(|(bound, end)| setting(bound, bounds.map(|ends| ends[end].to_bits())));
    let is_judged = matches!(plasticity.reward, Some(Reward::Answer { .. }));
    let is_always_summed = !checked.has_eligibility && (checked.is_convolution || is_judged);
    let is_ever_summed = is_always_summed || checked.is_ever_batched;
    let change_scale = is_ever_summed.then(|| setting("change_scale", bounds.map(scale_of_changes)));
    let verdict = setting("verdict", Table::uniform(if checked.has_eligibility { 0 } else { ONE }));
    let changes_wait = checked.has_eligibility || is_ever_summed;
    let saturation = saturation(parameters, checked.definition, changes_wait)?.map(|words| setting(SATURATION, words));

    let rule = Rule {
        name: plasticity.rule.clone(),
        parameters: parameters.names().into_iter().map(String::from).collect(),
        low,
        high,
        has_variables: changes_wait || saturation.is_some(),
        pending: eligibility.as_ref().map(|eligibility| eligibility.owed),
        watches: [source.watch, target.watch],
        signal: signal.map(|signal| signal.source),
        verdict,
        verdicts: is_judged.then(|| reward::verdicts(parameters.clone())),
        is_normalised: normalization.is_some(),
    };
    let program = RuleProgram {
        arrived,
        source,
        target,
        acts_on_arrival,
        is_crossed: potentiates_on_arrival || (has_down && depression_needs_target),
        is_soft: plasticity.bounds == Bounds::Soft,
        low,
        high,
        eligibility,
        change_scale,
        saturation,
        is_always_summed,
        verdict,
        changed_where: (!acts_on_arrival && !checked.is_convolution).then_some(fired_recently),
        normalization,
    };
    Ok(Some(PlannedRule { rule, program, limits: weight_limits(parameters, terms, bounds, normalised_sizes) }))
}

/// With it, a change as large as the whole range of the weights takes 30 bits.
fn scale_of_changes([low, high]: [f32; 2]) -> u32 {
    word(libm::scalbn(1.0, 29 - libm::ilogb(f64::from(high - low).max(1e-20))))
}

/// What the model says of a rule, once it is known to make sense.
struct CheckedRule<'m> {
    definition: &'m LearningRule,
    parameters: Arc<Parameters>,
    bounds: Table<[f32; 2]>,
    terms: Terms,
    signal: Option<Signal>,
    has_eligibility: bool,
    is_convolution: bool,
    is_ever_batched: bool,
}

impl<'m> CheckedRule<'m> {
    fn new(
        context: &Context<'m>,
        variations: &mut Variations,
        network: &Network,
        connection: &Connection,
        plasticity: &Plasticity,
    ) -> Result<Self> {
        let key = format!("projections.{}.plasticity", connection.name);
        let definition = RuleDefinition::find(context.model, &key, &plasticity.rule)?;
        let parameters = Arc::new(parameters(context, variations, connection, plasticity, &definition)?);
        let bounds = bounds(&parameters)?;
        if definition.must_inhibit {
            check_inhibits(connection, network.responses[&connection.index], &parameters)?;
        }
        let variables = &network.populations[connection.target].variables;
        let variable_names = Vec::from_iter(variables.iter().map(|variable| variable.name.as_str()));
        let terms = Terms::new(&definition.key, definition.rule, &parameters.names(), &variable_names)?;
        let signal = match &plasticity.reward {
            Some(Reward::Signal(name)) => Some(reward::find_signal(network.sources, &format!("{key}.reward"), name)?),
            _ => None,
        };

        let mut modes = context.phases.iter().map(|phase| &phase.mode);
        let is_ever_batched = modes.any(|mode| mode.is_batched && mode.learns[connection.index]);
        let is_convolution = matches!(connection.connectivity.wiring, Wiring::Convolution(_));
        let has_eligibility = parameters.get(TAU_ELIGIBILITY).is_some();
        if has_eligibility && (plasticity.bounds == Bounds::Soft || is_convolution || is_ever_batched) {
            let message = "it cannot join soft bounds, a shared kernel or a `batch`";
            return Err(Error::at(format!("{key}.{TAU_ELIGIBILITY}"), message));
        }
        let definition = definition.rule;
        Ok(Self { definition, parameters, bounds, terms, signal, has_eligibility, is_convolution, is_ever_batched })
    }
}

/// The text of a rule: the model's own of that name, or else the built-in one.
struct RuleDefinition<'m> {
    rule: &'m LearningRule,
    /// Where faults in its text are reported.
    key: String,
    must_inhibit: bool,
}

impl<'m> RuleDefinition<'m> {
    /// `key` is that of the `plasticity` which names it.
    fn find(model: &'m Model, key: &str, name: &str) -> Result<Self> {
        if let Some(rule) = model.rules.get(name) {
            return Ok(Self { rule, key: format!("rules.{name}"), must_inhibit: false });
        }
        let key = format!("{key}.rule");
        match RULES.get(name) {
            Some(rule) => Ok(Self { rule, key, must_inhibit: name == INHIBITORY_RULE }),
            None => Err(Error::unknown(key, "rule", name, RULES.keys().chain(model.rules.keys()))),
        }
    }
}

/// `normalised` is the size that equal weights have after normalisation.
fn weight_limits(
    parameters: &Parameters,
    terms: &Terms,
    bounds: &Table<[f32; 2]>,
    normalised: Option<Table<f64>>,
) -> Table<WeightLimits> {
    let normalised = normalised.map_or(Table::uniform(None), |sizes| sizes.map(|size| Some(size as f32)));
    let typical_size = |product: &Product| product.typical_size(|name| parameters.get(name).is_some());
    let steps = parameters.peaks(&typical_size(&terms.up).binary(Binary::Max, typical_size(&terms.down)));
    let limits = bounds.zip(&steps, |bounds, step| WeightLimits { bounds, step: step as f32, normalised: None });
    limits.zip(&normalised, |limits, normalised| WeightLimits { normalised, ..limits })
}

fn parameters(
    context: &Context,
    variations: &mut Variations,
    connection: &Connection,
    plasticity: &Plasticity,
    RuleDefinition { rule, key: rule_key, .. }: &RuleDefinition,
) -> Result<Parameters> {
    let name = &connection.name;
    let key = format!("projections.{name}.plasticity");
    let learning = context.phases.iter().find(|phase| phase.mode.learns[connection.index]);
    let is_given = |parameter: &str| {
        plasticity.params.contains_key(parameter)
            || variations.gives(&format!("{name}.{parameter}"), learning.map_or(u32::MAX, |phase| phase.start))
    };
    let has_eligibility = plasticity.reward.is_some()
        && (is_given(TAU_ELIGIBILITY) || variations.mentions(&format!("{name}.{TAU_ELIGIBILITY}")));
    let mut needed = rule.required.iter().map(String::as_str).chain(has_eligibility.then_some(TAU_ELIGIBILITY));
    if let Some(missing) = needed.find(|parameter| !is_given(parameter)) {
        return Err(Error::at(key, format!("the key `{missing}` is missing")).help("add it; it has no default"));
    }
    let mut defaults = COMMON_RULE_PARAMS.to_vec();
    defaults.extend(matches!(plasticity.reward, Some(Reward::Signal(_))).then_some((TAU_REWARD, "0")));
    defaults.extend(has_eligibility.then_some((TAU_ELIGIBILITY, "1")));
    defaults.extend((is_given(SATURATION) && !has_parameter(rule, SATURATION)).then_some((SATURATION, "0")));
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
    let (mut parameters, given) = (
        context.no_parameters(&key),
        GivenValues { owner: name, key, values: &values, size: 1, kind: ValueKind::Parameter },
    );
    given.check_names("rule parameter", defaults.iter().map(|(name, _)| *name)).map_err(|error| {
        match plasticity.reward {
            None if [TAU_REWARD, TAU_ELIGIBILITY].iter().any(|tau| values.contains_key(*tau)) => {
                error.help("it needs a `reward`")
            }
            _ => error,
        }
    })?;
    given.define(context, variations, &mut parameters, defaults.into_iter())?;
    parameters.get(TAU_REWARD).map_or(Ok(()), |_| parameters.require_not_negative(TAU_REWARD))?;
    Ok(parameters)
}

fn has_parameter(rule: &LearningRule, name: &str) -> bool {
    rule.params.contains_key(name) || rule.required.iter().any(|required| required == name)
}

/// Its word in each trial, unless the rule has none or uses that name for a parameter of its own.
fn saturation(parameters: &Parameters, rule: &LearningRule, changes_wait: bool) -> Result<Option<Table<u32>>> {
    let Some(given) = parameters.get(SATURATION).filter(|_| !has_parameter(rule, SATURATION)) else { return Ok(None) };
    if changes_wait {
        let message = "it cannot join an eligibility, a reward from the answer, a shared kernel or a `batch`";
        return Err(Error::at(&given.key, message));
    } else if let Some(key) = &given.changed_at {
        return Err(Error::at(key, "a phase cannot change `saturation`"));
    }
    parameters.require_not_negative(SATURATION)?;
    Ok(Some(parameters.evaluate(&Expr::name(SATURATION), 0).map(word)))
}

/// The inhibitory rule strengthens the synapses of a neuron that fires too much, which must then fire less.
fn check_inhibits(connection: &Connection, response: TargetResponse, parameters: &Parameters) -> Result<()> {
    let excites = connection.conductance_excites(response).unwrap_or_else(|| match &connection.synapse {
        Synapse::Target(variable) if variable != "v" => false,
        _ => connection.sign > 0.0 || parameters.largest(&(Expr::from(0.0) - Expr::name("w_min"))) > 0.0,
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
