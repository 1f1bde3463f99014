//! Plans the populations: their fields, and the tapes that reset, integrate and fire them.

use std::sync::Arc;

use super::build::Draft;
use super::compiler::Compiler;
use super::definition::Definition;
use super::fixed_point::Rewriting;
use super::kinetics::{self, Pulses};
use super::limits::MAX_MAGNITUDE;
use super::parameters::Parameters;
use super::projections::Link;
use super::system::{self, CURRENTS, Equations, initial};
use super::table::Table;
use super::winners::Contest;
use super::{Dynamics, FieldId, GroupId, Kernel, Plan, Population, Role, Slot, Variable, batches};
use crate::equations::{Arithmetic, Expr, Method, Op, Step, TIME, TRUE, TapeBuilder, Value, math, word};
use crate::error::{Error, Result};
use crate::model::builtin::NEURON_MODELS;
use crate::model::{self, WinnerTakeAll};

pub(super) fn add(draft: &mut Draft, links: &[Link]) -> Result<()> {
    for (index, (name, population)) in draft.model.populations.iter().enumerate() {
        let incoming: Vec<usize> = (0..links.len()).filter(|&link| links[link].target == index).collect();
        let source = draft.plan.inputs.len() + index;
        let neurons =
            Neurons::new(draft, name, population, source, incoming.iter().map(|&link| &links[link]).collect())?;
        neurons.reset(draft)?;
        let mut dynamics = |frozen| -> Result<Dynamics> {
            let (competition, crossed) = neurons.competition(frozen);
            Ok(Dynamics {
                competition,
                crossed,
                integrate: neurons.integrate(draft, frozen)?,
                fire: neurons.fire(draft, frozen)?,
            })
        };
        let dynamics = [dynamics(false)?, dynamics(true)?];
        let kept = || neurons.variables.iter().filter(|variable| neurons.is_kept(variable));
        let has_batches = draft.plan.phases.iter().any(|phase| phase.mode.is_batched);
        let carryover = has_batches.then(|| batches::carryover(draft, name, neurons.count, kept()));
        let (kept, announcement) = (
            kept().map(|variable| variable.field).collect(),
            neurons.contest.as_ref().map(|contest| contest.announcement),
        );
        let parameters = neurons.parameters.names().into_iter();
        let parameters = parameters
            .map(|name| {
                (name.trim_start_matches(&initial("")).into(), neurons.parameters.evaluate(&Expr::name(name), None))
            })
            .collect();
        let Neurons {
            variables,
            method,
            mute,
            step_shares,
            answers,
            fired,
            count,
            total,
            spike_hash,
            watch,
            overflows,
            ..
        } = neurons;
        draft.plan.populations.push(Population {
            source,
            incoming,
            dynamics,
            announcement,
            carryover,
            kept,
            kind: population.model.clone().unwrap_or("lif".into()),
            method,
            mute,
            step_shares,
            answers,
            parameters,
            v: variables.iter().find(|variable| variable.name == "v").map_or(0, |v| v.field),
            variables,
            fired,
            count,
            total,
            spike_hash,
            watch,
            overflows,
        });
    }
    Ok(())
}

fn compiler<'d, 'm>(
    draft: &'d mut Draft<'m>,
    group: GroupId,
    parameters: &Arc<Parameters>,
    overflows: Option<FieldId>,
) -> Compiler<'d, 'm> {
    let rewriting = draft.plan.fixed_point.zip(overflows);
    let mut compiler = Compiler::new(draft, group, parameters);
    compiler.rewriting =
        rewriting.map(|(format, overflows)| Rewriting { format, overflows, exempt: Default::default() });
    compiler
}

/// A population's equations and fields.
struct Neurons<'a> {
    settings: &'a model::Population,
    incoming: Vec<&'a Link>,
    /// A mask.
    silenced: Table<u32>,
    mute: Table<bool>,
    group: GroupId,
    parameters: Arc<Parameters>,
    equations: Equations,
    method: Method,
    step_shares: Vec<Table<f64>>,
    answers: Option<[FieldId; 2]>,
    /// One for each equation.
    variables: Vec<Variable>,
    /// How many of them are the model's.
    own_variables: usize,
    /// Whether the threshold held in the last step, in a model with no reset.
    above: Option<FieldId>,
    watch: Option<FieldId>,
    overflows: Option<FieldId>,
    /// The first step in which each neuron may fire again, if any has a refractory period.
    ready_at: Option<FieldId>,
    contest: Option<Contest>,
    /// The neurons that reach threshold, where they compete.
    rivals: Option<FieldId>,
    fired: FieldId,
    count: FieldId,
    total: FieldId,
    spike_hash: FieldId,
}

impl<'a> Neurons<'a> {
    fn new(
        draft: &mut Draft,
        name: &str,
        settings: &'a model::Population,
        source: usize,
        incoming: Vec<&'a Link>,
    ) -> Result<Self> {
        let key = format!("populations.{name}");
        let definition = Definition::of(draft.model, &key, settings)?;
        let model = definition.model;
        let parameters = Arc::new(system::parameters(draft, name, settings, model, &incoming)?);
        let preset = settings.preset.as_ref().map(|preset| &model.presets[preset]);
        let equations = Equations::new(definition, settings, &incoming, |parameter| {
            settings.params.contains_key(parameter)
                || preset.is_some_and(|preset| preset.contains_key(parameter))
                || draft.variations.mentions(&format!("{name}.{parameter}"))
        })?;
        let silenced = match &settings.silenced {
            Some(neurons) => draft.selected(&format!("{key}.silenced"), neurons, settings.size as usize)?,
            None => Table::uniform(false),
        };
        equations.check_reset(&parameters, settings, model)?;
        // Where `v_th` is the peak of a spike, excitation reverses below it, but far above where `v` starts.
        let largest =
            |name: &str| parameters.get(name).map_or(f64::INFINITY, |_| parameters.largest(&Expr::name(name)));
        draft.exciting_reversals.push(largest("v_th").min(largest(&initial("v")) + 30.0));
        let (method, step) = equations.method(&parameters, settings.method, draft.plan.dt)?;
        // With no conductance, the leaky integrators cannot run away under a stable method, and they are spared the check.
        let is_leaky = ["lif", "alif"].iter().any(|name| std::ptr::eq(model, &NEURON_MODELS[*name]));
        let has_conductance = incoming.iter().any(|link| link.synapse.is_conductance());
        let is_watched = (!is_leaky || has_conductance) && draft.plan.fixed_point.is_none();

        let group = draft.plan.sources[source].group;
        let overflows = draft.plan.fixed_point.map(|_| draft.field(format!("{name}.overflows"), group, Role::Tally));
        let mut compiler = compiler(draft, group, &parameters, overflows);
        let variables = equations.system.equations.iter().zip(&step.increments);
        let variables = variables.map(|((variable, _), increment)| compiler.variable(name, variable, &increment.decay));
        let variables: Vec<Variable> = variables.collect::<Result<_>>()?;
        let refractory_steps = compiler.lower_steps("t_ref")?;
        let refractory = compiler.tape.as_constant(refractory_steps) != Some(0);

        for variable in variables.iter().filter(|variable| settings.keep.contains(&variable.name)) {
            let held = |plan: &Plan, x: f64| plan.representable(f32::from_bits(word(x))).to_bits();
            let first = parameters.evaluate(&Expr::name(&initial(&variable.name)), 0);
            draft.plan.initial.push((variable.field, first.map(|x| held(&draft.plan, x))));
            for (phase, value) in draft.variations.assignments(&format!("{name}.{}", variable.name))? {
                let (value, assignments) = (held(&draft.plan, value), &mut draft.plan.phases[phase].assignments);
                assignments.push((variable.field, value));
                assignments.extend(variable.carry.map(|carry| (carry, 0)));
            }
        }
        let is_solved = matches!(method, Method::Exact | Method::ExponentialEuler);
        let share = |decay: f64| if is_solved { -libm::log1p(decay.max(-1.0 + 1e-15)) } else { -decay };
        let step_shares = step.increments.iter().map(|step| parameters.evaluate(&step.decay, 0).map(share)).collect();
        let is_taught = incoming.iter().any(|link| draft.model.projections[&link.name].plasticity.is_some());
        let is_read_out = draft.model.readout.as_ref().is_some_and(|readout| readout.population == name);
        let is_surveyed = draft.plan.survey.is_some() && (is_taught || is_read_out);
        let contest = Contest::new(draft, name, settings, group)?;
        let mut field = |what: &str, role| draft.field(format!("{name}.{what}"), group, role);
        let fired = field("spike", Role::Internal);
        Ok(Self {
            above: equations.fires_on_edge.then(|| field("above", Role::Internal)),
            watch: is_watched.then(|| field("diverged", Role::Tally)),
            ready_at: refractory.then(|| field("refractory", Role::Internal)),
            rivals: (settings.winner_take_all != WinnerTakeAll::Off || contest.is_some())
                .then(|| field("crossed", Role::Scratch)),
            contest,
            step_shares,
            answers: is_surveyed.then(|| ["answers.low", "answers.high"].map(|what| field(what, Role::Tally))),
            count: field("count", Role::Internal),
            total: field("total", Role::Tally),
            spike_hash: field("spike_hash", Role::Tally),
            fired,
            own_variables: model.state.len(),
            overflows,
            settings,
            incoming,
            mute: silenced.map(|is_silenced| is_silenced || model.threshold.is_none()),
            silenced: silenced.map(|is_silenced| if is_silenced { TRUE } else { 0 }),
            group,
            parameters,
            variables,
            equations,
            method,
        })
    }

    /// The kind, and the field of the neurons that reach threshold.
    fn competition(&self, frozen: bool) -> (WinnerTakeAll, FieldId) {
        match (self.rivals, &self.contest) {
            (Some(rivals), None) => (self.settings.winner_take_all, rivals),
            (Some(rivals), Some(_)) if !frozen => (WinnerTakeAll::On, rivals),
            _ => (WinnerTakeAll::Off, self.fired),
        }
    }

    fn is_kept(&self, variable: &Variable) -> bool {
        self.settings.keep.contains(&variable.name)
    }

    /// A compiler in which each variable stands for its stored value.
    fn compiler<'d, 'm>(&self, draft: &'d mut Draft<'m>) -> Compiler<'d, 'm> {
        let mut compiler = compiler(draft, self.group, &self.parameters, self.overflows);
        for variable in &self.variables {
            let value = compiler.load(variable.field);
            compiler.bind(&variable.name, value);
        }
        compiler
    }

    fn reset(&self, draft: &mut Draft) -> Result<()> {
        let mut compiler = self.compiler(draft);
        for variable in self.variables.iter().filter(|variable| !self.is_kept(variable)) {
            let first = initial(&variable.name);
            let value = compiler.lower(&self.parameters.get(&first).map_or(0.0.into(), |_| Expr::name(&first)))?;
            compiler.bind(&variable.name, value);
            compiler.store(variable.field, value);
            compiler.clear(variable.carry);
        }
        if let Some(field) = self.above {
            let above = compiler.lower_condition(&self.equations.threshold.replace(TIME, &0.0.into()))?;
            compiler.store(field, above);
        }
        compiler.clear([self.count, self.fired].into_iter().chain(self.ready_at));
        compiler.clear(self.incoming.iter().flat_map(|link| &link.pulses).flat_map(Pulses::state));
        compiler.clear(self.contest.iter().flat_map(Contest::state));
        compiler.finish_reset();
        Ok(())
    }

    /// `start` plus what arrives at a variable.
    fn receive(&self, compiler: &mut Compiler, variable: &str, start: Value) -> Result<Value> {
        let mut links = self.incoming.iter().zip(&self.equations.arrivals).filter(|(_, target)| *target == variable);
        links.try_fold(start, |sum, (link, _)| {
            let received = kinetics::input(compiler, link)?;
            Ok(compiler.tape.op(Op::Add, sum, received))
        })
    }

    /// Each variable and its carry after integrating and receiving, with some variables standing still.
    fn advance(&self, compiler: &mut Compiler, is_held: impl Fn(&str) -> bool) -> Result<Vec<[Value; 2]>> {
        let step = self.equations.system.holding(&is_held).step(self.method, compiler.draft.plan.dt);
        let Step { stages, increments } = step.ok_or_else(|| Error::at("method", "it cannot solve the equations"))?;
        for (name, expr) in &stages {
            let value = compiler.lower(expr)?;
            compiler.bind(name, value);
        }
        let advance = |(variable, increment): (&Variable, _)| {
            if is_held(&variable.name) {
                let zero = compiler.tape.constant(0);
                return Ok([compiler.load(variable.field), variable.carry.map_or(zero, |field| compiler.load(field))]);
            }
            let (value, carry) = compiler.advance(variable, increment)?;
            Ok([self.receive(compiler, &variable.name, value)?, carry])
        };
        self.variables.iter().zip(&increments).map(advance).collect()
    }

    fn integrate(&self, draft: &mut Draft, frozen: bool) -> Result<Kernel> {
        let mut compiler = self.compiler(draft);
        let (zero, step) = (compiler.tape.constant(0), compiler.tape.load(Slot::Step));
        let currents = self.receive(&mut compiler, CURRENTS, zero)?;
        compiler.bind(CURRENTS, currents);
        let resting = self.ready_at.map_or(zero, |field| {
            let ready_at = compiler.load(field);
            compiler.tape.op(Op::IntLess, step, ready_at)
        });
        let is_frozen = |name: &str| frozen && self.settings.keep.iter().any(|kept| kept == name);
        let mut next = self.advance(&mut compiler, is_frozen)?;
        if !self.equations.held.is_empty() && self.ready_at.is_some() {
            // The other variables see these stand still. Where that makes no difference, the two tapes merge.
            let is_held = |name: &str| self.equations.held.iter().any(|held| held == name) || is_frozen(name);
            let held = self.advance(&mut compiler, is_held)?;
            for (free, held) in next.iter_mut().flatten().zip(held.into_iter().flatten()) {
                *free = compiler.tape.select(resting, held, *free);
            }
        }
        // With no spike to reset it, the `v` of a silenced neuron could run away.
        let silenced = compiler.table(self.silenced.clone());
        for (variable, [value, _]) in self.variables.iter().zip(&mut next).filter(|(variable, _)| variable.name == "v")
        {
            let old = compiler.load(variable.field);
            *value = compiler.tape.select(silenced, old, *value);
        }
        for (variable, &[value, carry]) in self.variables.iter().zip(&next) {
            compiler.store_variable(variable, value, carry);
            compiler.bind(&variable.name, value);
        }
        let mut reached = compiler.lower_condition(&self.equations.threshold)?;
        if let Some(field) = self.above {
            let before = compiler.load(field);
            compiler.store(field, reached);
            reached = compiler.tape.select(before, zero, reached);
        }
        let barred = compiler.tape.op(Op::Or, resting, silenced);
        let beaten = self.contest.as_ref().filter(|_| !frozen).map_or(zero, |contest| contest.barred(&mut compiler));
        let barred = compiler.tape.op(Op::Or, barred, beaten);
        let crossed = compiler.tape.select(barred, zero, reached);
        compiler.store(self.competition(frozen).1, crossed);
        // A spike's upswing may overshoot by far, since its reset is about to follow.
        let limits = [MAX_MAGNITUDE, f32::MAX.into()].map(|limit| compiler.tape.number(limit));
        let v_limit =
            if self.above.is_none() { compiler.tape.select(crossed, limits[1], limits[0]) } else { limits[0] };
        let limit = |variable: &Variable| if variable.name == "v" { v_limit } else { limits[0] };
        // A synapse's variables only decay, and add input that is bounded.
        let own = self.variables.iter().zip(next).take(self.own_variables);
        self.watch(&mut compiler, own.map(|(variable, [value, _])| (value, limit(variable))), None);
        Ok(compiler.finish())
    }

    /// Notes where a value passes its limit or an expression has none: while integrating, or `among` those that reset.
    /// It compares bits, since devices disagree about NaN.
    fn watch(
        &self,
        compiler: &mut Compiler,
        values_and_limits: impl Iterator<Item = (Value, Value)>,
        among: Option<Value>,
    ) {
        let Some(field) = self.watch else { return };
        let (age, tape) = (compiler.load(field), &mut compiler.tape);
        let zero = tape.constant(0);
        let mut wild =
            std::mem::take(&mut compiler.undefined).into_iter().fold(zero, |wild, fault| tape.op(Op::Or, wild, fault));
        for (value, limit) in values_and_limits {
            let size = math::abs(tape, value);
            let fault = tape.op(Op::IntLess, limit, size);
            wild = tape.op(Op::Or, wild, fault);
        }
        let was_wild = tape.op(Op::IntLess, zero, age);
        let ages = match among {
            None => tape.op(Op::Or, was_wild, wild),
            Some(among) => {
                let wild = tape.op(Op::And, wild, among);
                tape.select(was_wild, zero, wild)
            }
        };
        let age = tape.op(Op::IntSub, age, ages);
        compiler.store(field, age);
    }

    fn fire(&self, draft: &mut Draft, frozen: bool) -> Result<Kernel> {
        let mut compiler = self.compiler(draft);
        let (crossed, fired, zero) = (
            compiler.load(self.rivals.filter(|_| self.contest.is_none()).unwrap_or(self.fired)),
            compiler.load(self.fired),
            compiler.tape.constant(0),
        );
        let mut written = Vec::new();
        for statement in &self.equations.reset {
            let moves =
                |variable: &&Variable| variable.name == statement.variable && !(frozen && self.is_kept(variable));
            let Some(variable) = self.variables.iter().find(moves) else { continue };
            let applies = if variable.name == "v" { crossed } else { fired };
            let (new, old) = (compiler.lower(&statement.value)?, compiler.load(variable.field));
            let value = compiler.tape.select(applies, new, old);
            compiler.bind(&variable.name, value);
            written.push(value);
            compiler.store(variable.field, value);
            if let Some(field) = variable.carry.filter(|_| !statement.value.any_name(&|name| name == variable.name)) {
                let carry = compiler.load(field);
                let carry = compiler.tape.select(applies, zero, carry);
                compiler.store(field, carry);
            }
        }
        let (step, limit) = (compiler.tape.load(Slot::Step), compiler.tape.number(MAX_MAGNITUDE));
        self.watch(&mut compiler, written.into_iter().map(|value| (value, limit)), Some(crossed));
        if let Some(field) = self.ready_at {
            let (period, old) = (compiler.lower_steps("t_ref")?, compiler.load(field));
            let next = compiler.tape.with_bits(Op::IntAdd, step, 1);
            let ready_at = compiler.tape.op(Op::IntAdd, next, period);
            let ready_at = compiler.tape.select(fired, ready_at, old);
            compiler.store(field, ready_at);
        }
        if let Some((survey, answers)) = compiler.draft.plan.survey.clone().zip(self.answers) {
            survey.note(&mut compiler, answers, fired, self.count);
        }
        let [episode, _] = compiler.episode_key();
        let stamp = stamp(&mut compiler.tape, episode, step);
        let stamp = compiler.tape.op(Op::And, fired, stamp);
        // A true mask is -1.
        for (field, op, amount) in
            [(self.count, Op::IntSub, fired), (self.total, Op::IntSub, fired), (self.spike_hash, Op::IntAdd, stamp)]
        {
            let old = compiler.load(field);
            let new = compiler.tape.op(op, old, amount);
            compiler.store(field, new);
        }
        Ok(compiler.finish())
    }
}

/// A word that differs for each step of an episode, mixed so that no two sets of steps are likely to sum alike.
fn stamp(tape: &mut TapeBuilder<Slot>, episode: Value, step: Value) -> Value {
    let start = tape.op(Op::IntAdd, episode, step);
    [0x85eb_ca6b, 0xc2b2_ae35].into_iter().fold(start, |word, odd| {
        let product = tape.with_bits(Op::IntMul, word, odd);
        let high = tape.with_bits(Op::ShiftRight, product, 15);
        tape.op(Op::Xor, product, high)
    })
}
