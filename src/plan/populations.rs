//! Plans the populations: their fields, and the tapes that reset, integrate and fire them.

use std::sync::Arc;

use super::build::{Draft, Given, expression};
use super::compiler::Compiler;
use super::limits::{in_range, out_of_range};
use super::parameters::Parameters;
use super::projections::Link;
use super::{Dynamics, FieldId, GroupId, Kernel, Population, Role, Slot, Variable};
use crate::equations::{
    Arithmetic, Assignment, Expr, Increment, Method, Op, TapeBuilder, Value, increment, parse_assignment,
    parse_derivative, word,
};
use crate::error::{Error, Result};
use crate::model::builtin::{COMMON_PARAMS, NEURON_MODELS, NeuronModel, SOFT_RESET};
use crate::model::{self, Refractory, Reset, Synapse, WinnerTakeAll};

/// The name, in the equations, of the sum of the incoming currents.
const CURRENTS: &str = "incoming currents";

pub(super) fn add(draft: &mut Draft, links: &[Link]) -> Result<()> {
    for (index, (name, population)) in draft.model.populations.iter().enumerate() {
        let incoming: Vec<usize> = (0..links.len()).filter(|&link| links[link].target == index).collect();
        let source = draft.plan.inputs.len() + index;
        let neurons =
            Neurons::new(draft, name, population, source, incoming.iter().map(|&link| &links[link]).collect())?;
        neurons.reset(draft)?;
        let mut dynamics = |frozen| -> Result<Dynamics> {
            Ok(Dynamics { integrate: neurons.integrate(draft, frozen)?, fire: neurons.fire(draft, frozen)? })
        };
        let dynamics = [dynamics(false)?, dynamics(true)?];
        let Neurons { variables, crossed, fired, count, total, spike_hash, .. } = neurons;
        draft.plan.populations.push(Population {
            source,
            incoming,
            dynamics,
            competition: population.winner_take_all,
            v: variables[0].field,
            variables,
            crossed,
            fired,
            count,
            total,
            spike_hash,
        });
    }
    Ok(())
}

/// A population's equations and fields. The first variable is `v`.
struct Neurons<'a> {
    settings: &'a model::Population,
    incoming: Vec<&'a Link>,
    group: GroupId,
    parameters: Arc<Parameters>,
    variables: Vec<Variable>,
    steps: Vec<Increment>,
    threshold: Expr,
    reset: Vec<Assignment>,
    /// The first step in which each neuron may fire again, if any has a refractory period.
    ready_at: Option<FieldId>,
    crossed: FieldId,
    fired: FieldId,
    count: FieldId,
    total: FieldId,
    spike_hash: FieldId,
}

fn initial(variable: &str) -> String {
    format!("initial {variable}")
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
        let wanted = settings.model.as_deref().unwrap_or("lif");
        let unknown = || Error::unknown(format!("{key}.model"), "model", wanted, NEURON_MODELS.iter().map(|m| m.name));
        let model = NEURON_MODELS.iter().find(|model| model.name == wanted).ok_or_else(unknown)?;
        let parameters = Arc::new(parameters(draft, name, settings, model)?);
        let steps = increments(&parameters, settings.method, draft.plan.dt, model)?;
        let soft = |text: &&'static str| settings.reset == Reset::Soft && text.starts_with("v =");
        let statements = model.reset.iter().map(|text| parse_assignment(if soft(text) { SOFT_RESET } else { text }));
        let reset = statements.collect::<std::result::Result<_, _>>().map_err(|message| Error::at(&key, message))?;

        let group = draft.plan.sources[source].group;
        let mut compiler = Compiler::new(draft, group, &parameters);
        let variables =
            model.state.iter().zip(&steps).map(|((variable, _), step)| compiler.variable(name, variable, &step.own));
        let variables: Vec<Variable> = variables.collect::<Result<_>>()?;
        let refractory_steps = compiler.lower_steps("t_ref")?;
        let refractory = compiler.tape.as_constant(refractory_steps) != Some(0);

        for variable in variables.iter().filter(|variable| settings.keep.iter().any(|kept| kept == variable.name)) {
            let first = parameters.evaluate(&Expr::name(&initial(variable.name)), 0);
            draft.plan.initial.push((variable.field, first.map(word)));
            for (phase, value) in draft.variations.assignments(&format!("{name}.{}", variable.name))? {
                let assignments = &mut draft.plan.phases[phase].assignments;
                assignments.push((variable.field, word(value)));
                assignments.extend(variable.carry.map(|carry| (carry, 0)));
            }
        }
        let mut field = |what: &str, role| draft.field(format!("{name}.{what}"), group, role);
        let fired = field("spike", Role::Internal);
        Ok(Self {
            threshold: expression(&key, model.threshold)?,
            ready_at: refractory.then(|| field("refractory", Role::Internal)),
            crossed: if settings.winner_take_all == WinnerTakeAll::Off {
                fired
            } else {
                field("crossed", Role::Scratch)
            },
            count: field("count", Role::Internal),
            total: field("total", Role::Tally),
            spike_hash: field("spike_hash", Role::Tally),
            fired,
            settings,
            incoming,
            group,
            parameters,
            variables,
            steps,
            reset,
        })
    }

    fn is_kept(&self, variable: &Variable) -> bool {
        self.settings.keep.iter().any(|kept| kept == variable.name)
    }

    /// A compiler in which each variable stands for its stored value.
    fn compiler<'d, 'm>(&self, draft: &'d mut Draft<'m>) -> Compiler<'d, 'm> {
        let mut compiler = Compiler::new(draft, self.group, &self.parameters);
        for variable in &self.variables {
            let value = compiler.load(variable.field);
            compiler.bind(variable.name, value);
        }
        compiler
    }

    fn reset(&self, draft: &mut Draft) -> Result<()> {
        let mut compiler = self.compiler(draft);
        for variable in self.variables.iter().filter(|variable| !self.is_kept(variable)) {
            let value = compiler.lower(&Expr::name(&initial(variable.name)))?;
            compiler.store(variable.field, value);
            compiler.clear(variable.carry);
        }
        compiler.clear([self.count, self.fired].into_iter().chain(self.ready_at));
        compiler.finish_reset();
        Ok(())
    }

    /// `start` plus what arrives at one kind of synapse, in the order of the projections' names.
    fn receive(&self, compiler: &mut Compiler, synapse: Synapse, start: Value) -> Value {
        self.incoming.iter().filter(|link| link.synapse == synapse).fold(start, |sum, link| {
            let received = compiler.load(link.received);
            compiler.tape.op(Op::Add, sum, received)
        })
    }

    fn integrate(&self, draft: &mut Draft, frozen: bool) -> Result<Kernel> {
        let mut compiler = self.compiler(draft);
        let zero = compiler.tape.constant(0);
        let currents = self.receive(&mut compiler, Synapse::Current, zero);
        compiler.bind(CURRENTS, currents);
        let resting = self.ready_at.map_or(zero, |field| {
            let (step, ready_at) = (compiler.tape.load(Slot::Step), compiler.load(field));
            compiler.tape.op(Op::IntLess, step, ready_at)
        });
        let mut updates = Vec::new();
        for (variable, step) in self.variables.iter().zip(&self.steps).filter(|(v, _)| !(frozen && self.is_kept(v))) {
            let (mut value, mut carry) = compiler.advance(variable, step)?;
            if variable.name == "v" {
                value = self.receive(&mut compiler, Synapse::Delta, value);
                if self.settings.refractory == Refractory::Hold {
                    let held = compiler.load(variable.field);
                    value = compiler.tape.select(resting, held, value);
                    carry = compiler.tape.select(resting, zero, carry);
                }
            }
            compiler.store_variable(variable, value, carry);
            updates.push((variable.name, value));
        }
        updates.into_iter().for_each(|(name, value)| compiler.bind(name, value));
        let reached = compiler.lower_condition(&self.threshold)?;
        let crossed = compiler.tape.select(resting, zero, reached);
        compiler.store(self.crossed, crossed);
        Ok(compiler.finish())
    }

    fn fire(&self, draft: &mut Draft, frozen: bool) -> Result<Kernel> {
        let mut compiler = self.compiler(draft);
        let (crossed, fired, zero) =
            (compiler.load(self.crossed), compiler.load(self.fired), compiler.tape.constant(0));
        for statement in &self.reset {
            let moves =
                |variable: &&Variable| variable.name == statement.variable && !(frozen && self.is_kept(variable));
            let Some(variable) = self.variables.iter().find(moves) else { continue };
            let applies = if variable.name == "v" { crossed } else { fired };
            let (new, old) = (compiler.lower(&statement.value)?, compiler.load(variable.field));
            compiler.bind(variable.name, new);
            let value = compiler.tape.select(applies, new, old);
            compiler.store(variable.field, value);
            if let Some(field) = variable.carry.filter(|_| !statement.value.any_name(&|name| name == variable.name)) {
                let carry = compiler.load(field);
                let carry = compiler.tape.select(applies, zero, carry);
                compiler.store(field, carry);
            }
        }
        let step = compiler.tape.load(Slot::Step);
        if let Some(field) = self.ready_at {
            let (period, old) = (compiler.lower_steps("t_ref")?, compiler.load(field));
            let next = compiler.tape.with_bits(Op::IntAdd, step, 1);
            let ready_at = compiler.tape.op(Op::IntAdd, next, period);
            let ready_at = compiler.tape.select(fired, ready_at, old);
            compiler.store(field, ready_at);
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

/// The model's parameters, and its initial values as further ones.
fn parameters(draft: &mut Draft, name: &str, settings: &model::Population, model: &NeuronModel) -> Result<Parameters> {
    let key = format!("populations.{name}");
    let size = settings.size as usize;
    let params = Given { owner: name, key: format!("{key}.params"), values: &settings.params, size };
    let init = Given { owner: name, key: format!("{key}.init"), values: &settings.init, size };
    let variables = || model.state.iter().map(|(variable, _)| *variable);
    params
        .check_names(&format!("`{}` parameter", model.name), model.params.iter().chain(COMMON_PARAMS).map(|p| p.0))?;
    init.check_names("variable", variables())?;
    for kept in &settings.keep {
        if !variables().any(|variable| variable == kept) {
            return Err(Error::unknown(format!("{key}.keep"), "variable", kept, variables()));
        }
        if let Some(phase) = draft.plan.phases.iter().find(|phase| phase.frozen && kept == "v") {
            return Err(Error::at(
                format!("{key}.keep"),
                format!("the frozen phase `{}` would hold `v` still", phase.name),
            )
            .help("do not keep `v`, or stop learning with a rule's `lr` set to 0 instead"));
        }
    }

    let mut parameters = draft.no_parameters(&key);
    draft.define(&mut parameters, &params, model.params)?;
    draft.define(&mut parameters, &params, COMMON_PARAMS)?;
    for &(variable, default) in model.state {
        let first = draft.parameter(&parameters, &init, variable, default)?;
        let first = if settings.keep.iter().any(|kept| kept == variable) {
            draft.variations.swept(&format!("{name}.{variable}")).unwrap_or(first)
        } else {
            draft.vary(name, variable, first)?
        };
        let name = initial(variable);
        parameters.insert(&name, first);
        parameters.require(&name, &Expr::name(&name), in_range, out_of_range)?;
    }
    parameters.require_not_negative("t_ref")?;
    let gap = Expr::name("v_th") - Expr::name("v_reset");
    let blamed = ["v_reset", "v_rest"].into_iter().find(|name| settings.params.contains_key(*name)).unwrap_or("v_th");
    let no_gap = |_| "`v_reset` is not below `v_th`, so a neuron that fires would never stop".into();
    (parameters.require(blamed, &gap, |gap| gap > 0.0, no_gap))
        .map_err(|error| error.help("`v_reset` is `v_rest` unless given, and `v_th` is 1"))?;
    Ok(parameters)
}

/// Each variable's change over a step, by the method asked for or else the most exact one that applies.
fn increments(parameters: &Parameters, method: Option<Method>, dt: f64, model: &NeuronModel) -> Result<Vec<Increment>> {
    let key = format!("{}.method", parameters.key);
    let state: Vec<&str> = model.state.iter().map(|(variable, _)| *variable).collect();
    let equations =
        model.equations.iter().map(|text| parse_derivative(text).map_err(|message| Error::at(&key, message)));
    let equations: Vec<(String, Expr)> = equations.collect::<Result<_>>()?;
    let current = Expr::name("bias") + Expr::name(CURRENTS);
    let solve = |method| -> Option<Vec<Increment>> {
        let solve_one = |(variable, derivative): &(String, Expr)| {
            increment(method, dt, (variable, &derivative.replace("i", &current)), &state, &[CURRENTS])
        };
        equations.iter().map(solve_one).collect()
    };
    let steps = method.map_or_else(|| solve(Method::Exact).or_else(|| solve(Method::Euler)), solve);
    let steps = steps.ok_or_else(|| Error::at(&key, "this method cannot solve the equations").help("use \"euler\""))?;
    for (step, variable) in steps.iter().zip(state) {
        if parameters.largest(&(Expr::from(0.0) - step.own.clone())) >= 2.0 {
            return Err(Error::at(
                key,
                format!("`{variable}` would blow up: `dt` is at least twice its time constant"),
            )
            .help("use \"exact\", or a smaller `dt`"));
        }
    }
    Ok(steps)
}
