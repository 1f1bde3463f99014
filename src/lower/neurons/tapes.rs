//! Takes a population's equations and fields, and gives the kernels that reset, integrate and fire it.

use super::group::NeuronGroup;
use super::survey;
use super::system::{CURRENTS, initial};
use super::winners::KWinners;
use crate::equations::{Arithmetic, Expr, LAG, NEXT_LAG, Op, Step, TIME, TapeBuilder, Value, math};
use crate::error::{Error, Result};
use crate::ir::{Kernel, Slot, Variable};
use crate::lower::allocator::Allocator;
use crate::lower::compiler::Compiler;
use crate::lower::context::Context;
use crate::lower::synapses::arrival;
use crate::lower::synapses::pulses::Pulses;
use crate::model::limits::MAX_MAGNITUDE;

impl NeuronGroup<'_> {
    /// A compiler in which each variable stands for its stored value.
    fn compiler<'c>(&self, context: &'c Context, allocator: &'c mut Allocator) -> Compiler<'c> {
        let mut compiler =
            Compiler::new(context, allocator, self.group, &self.parameters).in_fixed_point(self.overflows);
        for variable in &self.variables {
            let value = compiler.load(variable.field);
            compiler.bind(&variable.name, value);
        }
        compiler
    }

    pub fn reset(&self, context: &Context, allocator: &mut Allocator) -> Result<()> {
        let mut compiler = self.compiler(context, allocator);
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
        compiler.clear([self.count, self.fired].into_iter().chain(self.ready_at).chain(self.lag));
        compiler.clear(self.incoming.iter().flat_map(|connection| &connection.pulses).flat_map(Pulses::state));
        compiler.clear(self.k_winners.iter().flat_map(KWinners::state));
        compiler.finish_reset();
        Ok(())
    }

    /// `start` plus what arrives at a variable.
    fn receive(&self, compiler: &mut Compiler, variable: &str, start: Value) -> Result<Value> {
        let mut connections =
            self.incoming.iter().zip(&self.equations.arrivals).filter(|(_, target)| *target == variable);
        connections.try_fold(start, |sum, (connection, _)| {
            let received = arrival::input(compiler, connection)?;
            Ok(compiler.tape.op(Op::Add, sum, received))
        })
    }

    /// Each variable and its carry after integrating and receiving, with some variables standing still.
    fn advance(&self, compiler: &mut Compiler, is_held: impl Fn(&str) -> bool) -> Result<Vec<[Value; 2]>> {
        let step = self.equations.system.holding(&is_held).step(self.method, compiler.context.dt);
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

    pub fn integrate(&self, context: &Context, allocator: &mut Allocator, frozen: bool) -> Result<Kernel> {
        let mut compiler = self.compiler(context, allocator);
        let (zero, step) = (compiler.tape.constant(0), compiler.tape.load(Slot::Step));
        let currents = self.receive(&mut compiler, CURRENTS, zero)?;
        compiler.bind(CURRENTS, currents);
        let resting = self.ready_at.map_or(zero, |field| {
            let ready_at = compiler.load(field);
            compiler.tape.op(Op::IntLess, step, ready_at)
        });
        let is_frozen = |name: &str| frozen && self.settings.keep.iter().any(|kept| kept == name);
        let lag = self.lag.map_or(zero, |field| compiler.load(field));
        compiler.bind(LAG, lag);
        compiler.checks.bound(lag, 0.0, 1.0);
        compiler.bind(NEXT_LAG, zero);

        let mut next = self.advance(&mut compiler, is_frozen)?;
        let next_lag = compiler.lower(&Expr::name(NEXT_LAG))?;
        self.hold_while_refractory(&mut compiler, &mut next, resting, is_frozen)?;
        let silenced = compiler.table(self.silenced.clone());
        self.store_state(&mut compiler, &mut next, silenced);
        let crossed = self.threshold(&mut compiler, resting, silenced, frozen)?;
        if let Some(field) = self.lag {
            // A `v` that is held makes its lag up when refractoriness ends.
            let waits = if self.is_held("v") { resting } else { zero };
            let left = compiler.tape.op(Op::And, waits, lag);
            let lag = compiler.tape.select(crossed, next_lag, left);
            compiler.store(field, lag);
        }
        self.watch_state(&mut compiler, &next, crossed);
        Ok(compiler.finish())
    }

    /// Whether a variable stands still while its neuron is refractory.
    fn is_held(&self, variable: &str) -> bool {
        self.equations.held.iter().any(|held| held == variable)
    }

    /// Where a neuron is `resting`, replaces its `next` state by the one in which the held variables stand still.
    fn hold_while_refractory(
        &self,
        compiler: &mut Compiler,
        next: &mut [[Value; 2]],
        resting: Value,
        is_frozen: impl Fn(&str) -> bool,
    ) -> Result<()> {
        if self.equations.held.is_empty() || self.ready_at.is_none() {
            return Ok(());
        }
        // The other variables see these stand still. Where that makes no difference, the two tapes merge.
        let held = self.advance(compiler, |name| self.is_held(name) || is_frozen(name))?;
        for (free, held) in next.iter_mut().flatten().zip(held.into_iter().flatten()) {
            *free = compiler.tape.select(resting, held, *free);
        }
        Ok(())
    }

    /// Makes `next` the present state, but for the `v` of a silenced neuron: with no spike to reset it, that could run away.
    fn store_state(&self, compiler: &mut Compiler, next: &mut [[Value; 2]], silenced: Value) {
        if let Some(v) = self.variables.iter().position(|variable| variable.name == "v") {
            let old = compiler.load(self.variables[v].field);
            next[v][0] = compiler.tape.select(silenced, old, next[v][0]);
        }
        for (variable, &[value, carry]) in self.variables.iter().zip(&*next) {
            compiler.store_variable(variable, value, carry);
            compiler.bind(&variable.name, value);
        }
    }

    /// Stores and returns the mask of the neurons that reach threshold and may fire.
    fn threshold(&self, compiler: &mut Compiler, resting: Value, silenced: Value, frozen: bool) -> Result<Value> {
        let zero = compiler.tape.constant(0);
        let mut reached = compiler.lower_condition(&self.equations.threshold)?;
        if let Some(field) = self.above {
            let before = compiler.load(field);
            compiler.store(field, reached);
            reached = compiler.tape.select(before, zero, reached);
        }
        let barred = compiler.tape.op(Op::Or, resting, silenced);
        let beaten = match &self.k_winners {
            Some(k_winners) if !frozen => k_winners.barred(compiler),
            _ => zero,
        };
        let barred = compiler.tape.op(Op::Or, barred, beaten);
        let crossed = compiler.tape.select(barred, zero, reached);
        compiler.store(self.competition(frozen).1, crossed);
        Ok(crossed)
    }

    /// Watches the model's own variables. A synapse's only decay, and add input that is bounded.
    fn watch_state(&self, compiler: &mut Compiler, state: &[[Value; 2]], crossed: Value) {
        let [finite, infinite] = [MAX_MAGNITUDE, f64::INFINITY].map(|limit| compiler.tape.number(limit));
        // A spike's upswing may overflow, since its reset is about to follow.
        let v_limit = if self.above.is_none() { compiler.tape.select(crossed, infinite, finite) } else { finite };
        let limit = |variable: &Variable| if variable.name == "v" { v_limit } else { finite };
        let own = self.variables.iter().zip(state).take(self.own_variables);
        self.watch(compiler, own.map(|(variable, [value, _])| (*value, limit(variable))), None);
    }

    /// Notes where a value passes its limit or an operation has failed: while integrating, or `among` those that reset.
    /// It compares bits, since devices disagree about NaN.
    fn watch(
        &self,
        compiler: &mut Compiler,
        values_and_limits: impl Iterator<Item = (Value, Value)>,
        among: Option<Value>,
    ) {
        let Some(field) = self.watch else { return };
        let mut wild = compiler.checked().take_faults(0);
        for (value, limit) in values_and_limits {
            let size = math::abs(&mut compiler.tape, value);
            let fault = compiler.tape.op(Op::IntLess, limit, size);
            wild = compiler.tape.op(Op::Or, wild, fault);
        }
        let Some(among) = among else { return compiler.count_steps_since(field, wild) };
        // Integration has counted this step already where something failed before.
        let (age, tape) = (compiler.load(field), &mut compiler.tape);
        let (zero, wild) = (tape.constant(0), tape.op(Op::And, wild, among));
        let was_wild = tape.op(Op::IntLess, zero, age);
        let is_first = tape.select(was_wild, zero, wild);
        let age = tape.op(Op::IntSub, age, is_first);
        compiler.store(field, age);
    }

    pub fn fire(&self, context: &Context, allocator: &mut Allocator, frozen: bool) -> Result<Kernel> {
        let mut compiler = self.compiler(context, allocator);
        let (crossed, fired, zero) = (
            compiler.load(self.rivals.filter(|_| self.k_winners.is_none()).unwrap_or(self.fired)),
            compiler.load(self.fired),
            compiler.tape.constant(0),
        );
        let mut written = Vec::new();
        for statement in &self.equations.reset {
            let moves =
                |variable: &&Variable| variable.name == statement.variable && !(frozen && self.is_kept(variable));
            let Some(variable) = self.variables.iter().find(moves) else { continue };
            let applies = if variable.name == "v" { crossed } else { fired };
            let first_fault = compiler.checks.faults.len();
            let (new, old) = (compiler.lower(&statement.value)?, compiler.load(variable.field));
            compiler.checked().confine_faults(first_fault, applies);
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
        if let Some((survey, answers)) = context.survey.as_ref().zip(self.answers) {
            survey::note(survey, &mut compiler, answers, fired, self.count);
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
