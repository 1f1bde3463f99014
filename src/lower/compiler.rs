//! Takes expressions, and gives a kernel. Whatever holds parameters only becomes a constant, a field or a timed word.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::allocator::Allocator;
use super::context::Context;
use super::expressions::is_noise;
use super::fixed_point::FixedPointRewrite;
use super::parameters::{Parameter, Parameters};
use crate::equations::{
    Arithmetic, Binary, Checked, Checks, Expr, Increment, Key, Method, Op, System, TIME, TRUE, TapeBuilder, Unary,
    Value, math, random, word,
};
use crate::error::{Error, Result};
use crate::ir::{EPISODE_KEY, FieldId, GroupId, Kernel, Moment, Role, Slot, TRIAL, Table, Variable};
use crate::model::limits::{MAX_MAGNITUDE, in_range, whole_steps};

/// A variable that changes by less than this share in a step would have its time constant rounded away.
const SLOW: f64 = 1.0 / 4096.0;

pub struct Compiler<'a> {
    pub context: &'a Context<'a>,
    pub allocator: &'a mut Allocator,
    pub tape: TapeBuilder<Slot>,
    group: GroupId,
    parameters: Arc<Parameters>,
    /// The names that are not parameters.
    live: HashMap<String, Value>,
    pub checks: Checks,
    /// Present where the tape is to run in fixed point.
    rewrite: Option<FixedPointRewrite>,
}

impl<'a> Compiler<'a> {
    pub fn new(
        context: &'a Context,
        allocator: &'a mut Allocator,
        group: GroupId,
        parameters: &Arc<Parameters>,
    ) -> Self {
        Self {
            context,
            allocator,
            tape: TapeBuilder::default(),
            group,
            parameters: parameters.clone(),
            live: HashMap::new(),
            checks: Checks::new(MAX_MAGNITUDE),
            rewrite: None,
        }
    }

    /// Makes the tape run in the model's fixed point, if it has one, and count its saturations in `overflows`.
    pub fn in_fixed_point(mut self, overflows: Option<FieldId>) -> Self {
        let settings = self.context.fixed_point.zip(overflows);
        self.rewrite =
            settings.map(|(format, overflows)| FixedPointRewrite { format, overflows, exempt: HashSet::new() });
        self
    }

    fn kernel(&mut self) -> Kernel {
        let tape = std::mem::take(&mut self.tape);
        let rewritten = self.rewrite.as_ref().map(|rewrite| rewrite.rewrite(&self.allocator.fields, tape.so_far()));
        Kernel { group: self.group, tape: rewritten.unwrap_or_else(|| tape.finish()) }
    }

    pub fn finish(mut self) -> Kernel {
        self.kernel()
    }

    /// Finishes a tape that runs before each episode.
    pub fn finish_reset(mut self) {
        let reset = self.kernel();
        self.allocator.resets.push(reset);
    }

    /// Marks a number that depends on no state, so that fixed point rounds it only when it is complete.
    pub fn exempt(&mut self, value: Value) -> Value {
        self.rewrite.iter_mut().for_each(|rewrite| _ = rewrite.exempt.insert(value));
        value
    }

    pub fn bind(&mut self, name: &str, value: Value) {
        self.checks.trust(value);
        self.live.insert(name.into(), value);
    }

    pub fn checked(&mut self) -> Checked<'_, Slot> {
        self.checks.on(&mut self.tape)
    }

    /// Counts in `watch` the steps since `fault` first held, that one included.
    pub fn count_steps_since(&mut self, watch: FieldId, fault: Value) {
        let (age, zero) = (self.load(watch), self.tape.constant(0));
        let has_failed = self.tape.op(Op::IntLess, zero, age);
        let ages = self.tape.op(Op::Or, has_failed, fault);
        let age = self.tape.op(Op::IntSub, age, ages);
        self.store(watch, age);
    }

    pub fn load(&mut self, field: FieldId) -> Value {
        self.tape.load(Slot::Field(field))
    }

    pub fn store(&mut self, field: FieldId, value: Value) {
        self.tape.store(Slot::Field(field), value);
    }

    pub fn clear(&mut self, fields: impl IntoIterator<Item = FieldId>) {
        let zero = self.tape.constant(0);
        fields.into_iter().for_each(|field| self.store(field, zero));
    }

    pub fn lower(&mut self, expr: &Expr) -> Result<Value> {
        let Some(format) = self.rewrite.as_ref().map(|rewrite| rewrite.format) else {
            return self.lower_real(expr);
        };
        if !expr.any_name(&|name| self.live.contains_key(name)) {
            if !self.is_live(expr) {
                let unfit = |x| format!("a parameter or coefficient of {}", format.does_not_hold(x));
                self.parameters.require("", expr, |x| format.holds(x), unfit).map_err(|error| {
                    error.help(
                        "a coefficient such as `bias*r*dt/tau_m` counts too; use smaller units or more whole bits",
                    )
                })?;
            }
            let rewrite = self.rewrite.take();
            let value = self.lower_real(expr);
            self.rewrite = rewrite;
            return Ok(self.exempt(value?));
        }
        let needs_floats = match expr {
            Expr::Unary(op, _) => *op != Unary::Abs,
            Expr::Binary(Binary::Div, _, y) => self.is_live(y) || self.is_timed(y),
            Expr::Binary(Binary::Pow, _, y) => !matches!(**y, Expr::Number(y) if y == f64::from(y as u8 % 16)),
            _ => false,
        };
        if needs_floats {
            return Err(Error::at(
                &self.parameters.key,
                "fixed point cannot divide by a variable, or take a function of one",
            )
            .help("use a linear model; with conductances, set `method = \"euler\"`"));
        }
        self.emit(expr, Self::lower)
    }

    fn lower_real(&mut self, expr: &Expr) -> Result<Value> {
        if self.is_live(expr) {
            return self.emit(expr, Self::lower);
        }
        let too_large = |x| format!("the parameters give a coefficient of {x:e}, which cannot be simulated in f32");
        self.parameters.require("", expr, in_range, too_large).map_err(|e| e.help("check their sizes and units"))?;
        let value = self.coefficient(expr)?;
        // What is the same for all trials and neurons is worked out once for each episode, by that very tape.
        let tape = self.tape.excerpt(Slot::Result(0), value);
        if tape.nodes.len() == 1 || !tape.loads().all(|slot| matches!(slot, Slot::Timed(_))) {
            return Ok(value);
        }
        let word = self.timed(move |_, earlier| {
            let mut words = Vec::new();
            tape.evaluate(&mut words, |slot| if let Slot::Timed(index) = slot { earlier[index] } else { 0 });
            words[tape.stores[0].1.0]
        });
        let largest = self.parameters.largest(&expr.clone().unary(Unary::Abs));
        self.checks.bound(word, -largest, largest);
        Ok(word)
    }

    /// The host cannot list a value for every neuron in every episode, so what phases change is left to the tape.
    fn coefficient(&mut self, expr: &Expr) -> Result<Value> {
        if self.is_timed(expr) {
            return self.emit(expr, Self::coefficient);
        }
        let numbers = self.parameters.evaluate(expr, 0);
        let value = self.table(numbers.map(word));
        self.checked().coefficient(value, numbers.values());
        Ok(value)
    }

    /// Writes the outermost operation, and leaves its operands to `part`.
    fn emit(&mut self, expr: &Expr, part: fn(&mut Self, &Expr) -> Result<Value>) -> Result<Value> {
        Ok(match expr {
            Expr::Number(x) => self.tape.number(*x),
            Expr::Name(name) => match self.live.get(&**name) {
                Some(value) => *value,
                None if **name == *TIME => self.time(),
                None if is_noise(name) => self.noise(name),
                None => self.scheduled_parameter(name)?,
            },
            Expr::MatrixExprel(..) => {
                let key = format!("{}.method", self.parameters.key);
                return Err(Error::at(
                    key,
                    "\"exact\" cannot follow a phase that changes how the variables act on each other",
                )
                .help("leave it out, or use \"splitting\" or \"rk4\""));
            }
            Expr::Where(parts) => {
                let (condition, zero) = (part(self, &parts[0])?, self.tape.constant(0));
                let masks =
                    [self.tape.op(Op::IntLess, zero, condition), self.tape.with_bits(Op::IntLess, condition, 1)];
                let mut values = [zero; 2];
                for side in 0..2 {
                    let first = self.checks.faults.len();
                    values[side] = part(self, &parts[1 + side])?;
                    // The side that is not taken need have no value.
                    self.checked().confine_faults(first, masks[side]);
                }
                self.checked().select(masks[0], values[0], values[1])
            }
            Expr::Unary(op, x) => {
                let x = part(self, x)?;
                self.checked().unary(*op, x)
            }
            Expr::Binary(Binary::Div, x, y) if !self.is_live(y) && !self.is_timed(y) => {
                self.emit(&((**x).clone() * (Expr::from(1.0) / (**y).clone())), part)?
            }
            Expr::Binary(Binary::Pow, x, y) => {
                // Only a written number counts as a whole exponent, so that sweeping a parameter changes no arithmetic.
                let is_written = !y.any_name(&|_| true);
                let (x, y) = (part(self, x)?, part(self, y)?);
                match self.tape.as_constant(y).map(f32::from_bits) {
                    Some(y) if is_written && y == f32::from(y as i8) => self.checked().whole_power(x, y as i8),
                    _ => self.checked().binary(Binary::Pow, x, y),
                }
            }
            Expr::Binary(op, x, y) => {
                let (x, y) = (part(self, x)?, part(self, y)?);
                self.checked().binary(*op, x, y)
            }
        })
    }

    /// The mask of where an expression is not 0.
    pub fn lower_condition(&mut self, expr: &Expr) -> Result<Value> {
        if let Expr::Binary(op, x, y) = expr
            && let Some(primitive) = op.comparison()
        {
            let (x, y) = (self.lower(x)?, self.lower(y)?);
            self.checked().check_comparison(*op, x, y);
            return Ok(self.tape.op(primitive, x, y));
        }
        self.lower_condition(&expr.clone().truth())
    }

    fn time(&mut self) -> Value {
        let step = self.tape.load(Slot::Step);
        math::multiple(&mut self.tape, step, self.context.dt)
    }

    /// White noise, held for the step.
    fn noise(&mut self, name: &str) -> Value {
        let step = self.tape.load(Slot::Step);
        let bits = self.random_words(&format!("{}.{name}", self.parameters.key), step);
        random::normal(&mut self.tape, bits, 0.0, self.context.dt.sqrt().recip())
    }

    /// Two words that differ for every stream, trial, episode, element and `count`.
    pub fn random_words(&mut self, stream: &str, count: Value) -> [Value; 2] {
        self.allocator.has_noise = true;
        let (trial_key, episode_key) = (self.key(&self.context.draws.keys(stream, false)), self.noise_key());
        let key = [0, 1].map(|half| self.tape.op(Op::Xor, trial_key[half], episode_key[half]));
        let element = self.tape.load(Slot::Index);
        random::threefry(&mut self.tape, key, [element, count])
    }

    /// A parameter that is a length of time, in whole steps.
    pub fn lower_steps(&mut self, name: &str) -> Result<Value> {
        let (expr, dt, parameters) = (Expr::name(name), self.context.dt, self.parameters.clone());
        let first = parameters.evaluate(&expr, 0);
        match parameters.get(name).and_then(|parameter| parameter.changed_at.as_ref()) {
            None => Ok(self.table(first.map(|time| whole_steps(time, dt)))),
            Some(key) if first.values().len() > 1 => Err(Error::at(
                key,
                format!("a phase cannot change `{name}` while it differs between trials or neurons"),
            )),
            Some(_) => {
                Ok(self.timed(move |moment, _| whole_steps(parameters.evaluate(&expr, moment.number).get(0, 0), dt)))
            }
        }
    }

    /// It is a field even if all trials share it, so that the seed changes no tape, and a GPU compiles nothing anew.
    pub fn key(&mut self, keys: &Table<Key>) -> [Value; 2] {
        [0, 1].map(|half| {
            let field = self.allocator.coefficient(TRIAL, keys.map(|key| key[half]));
            self.load(field)
        })
    }

    /// The episode's key, but one for all episodes whose noise is frozen.
    fn noise_key(&mut self) -> [Value; 2] {
        let is_frozen = Vec::from_iter(self.context.model.phases.iter().map(|phase| phase.frozen_noise));
        if !is_frozen.contains(&true) {
            return self.episode_key();
        }
        [0, 1].map(|half| {
            let is_frozen = is_frozen.clone();
            self.timed(
                move |moment, earlier| if is_frozen[moment.phase as usize] { 0 } else { earlier[EPISODE_KEY[half]] },
            )
        })
    }

    /// Words that differ for every phase and episode.
    pub fn episode_key(&mut self) -> [Value; 2] {
        [0, 1].map(|half| self.tape.load(Slot::Timed(EPISODE_KEY[half])))
    }

    pub fn table(&mut self, words: Table<u32>) -> Value {
        if let Some(bits) = words.as_uniform() {
            return self.tape.constant(bits);
        }
        let field = self.allocator.coefficient(if words.varies_by_element() { self.group } else { TRIAL }, words);
        self.load(field)
    }

    /// Makes the field of a variable that decays by the share `decay` in a step, and its carry if it is slow anywhere.
    pub fn variable(&mut self, owner: &str, name: &str, decay: &Expr) -> Result<Variable> {
        let slow = self.lower(&self.is_slow(name, decay))?;
        let field = self.allocator.field(format!("{owner}.{name}"), self.group, Role::Variable);
        let carry = (self.tape.as_constant(slow) != Some(0) && self.rewrite.is_none())
            .then(|| self.allocator.field(format!("{owner}.{name}.carry"), self.group, Role::Internal));
        Ok(Variable { name: name.into(), field, carry })
    }

    /// A decay of 0 counts too: the parameters then say nothing of how small the variable's steps are.
    fn is_slow(&self, variable: &str, decay: &Expr) -> Expr {
        let mut share = decay.clone().unary(Unary::Abs);
        let is_fixed = |name: &str| self.parameters.get(name).is_some_and(|parameter| parameter.is_constant());
        // A potential from -60 to -50 spends most of its digits on the offset.
        if variable == "v" && is_fixed("v_th") && is_fixed("v_reset") {
            let [top, bottom] = ["v_th", "v_reset"].map(Expr::name);
            let range = (top.clone() - bottom.clone()).unary(Unary::Abs);
            let size = top.unary(Unary::Abs).binary(Binary::Max, bottom.unary(Unary::Abs));
            share = share * (range / size.binary(Binary::Max, 1e-30)).binary(Binary::Min, 1.0);
        }
        share.binary(Binary::Less, SLOW)
    }

    /// The value of a variable and of its carry after one step.
    ///
    /// A fast variable is multiplied by its decay. A slow one adds its small change, and carries what that addition
    /// rounds away. One formula covers both, so that a neuron's bits do not depend on what else is in the batch.
    pub fn advance(&mut self, variable: &Variable, step: &Increment) -> Result<(Value, Value)> {
        let slow = if variable.carry.is_some() { self.is_slow(&variable.name, &step.decay) } else { 0.0.into() };
        let decay = self.lower(&(step.own.clone() * (Expr::from(1.0) - slow.clone()) + 1.0))?;
        let share = self.lower(&(step.own.clone() * slow.clone()))?;
        let (slow, drive, old) = (self.lower(&slow)?, self.lower(&step.drive)?, self.load(variable.field));
        let carry = match variable.carry {
            Some(field) => self.load(field),
            None => self.tape.constant(0),
        };
        let tape = &mut self.tape;
        let (kept, lost) = (tape.op(Op::Mul, old, decay), tape.op(Op::Mul, old, share));
        let change = tape.op(Op::Add, lost, drive);
        let change = tape.op(Op::Add, change, carry);
        let new = tape.op(Op::Add, kept, change);
        let applied = tape.op(Op::Sub, new, old);
        let missed = tape.op(Op::Sub, change, applied);
        Ok((new, tape.op(Op::Mul, missed, slow)))
    }

    /// Makes a variable that decays to 0 with the time constant `tau`, and is 0 when an episode starts.
    /// Returns it with its value and carry after this step's decay.
    pub fn trace(&mut self, owner: &str, name: &str, tau: Expr) -> Result<(Variable, Value, Value)> {
        let equations = vec![(name.into(), (Expr::from(0.0) - Expr::name(name)) / tau)];
        let step = System { equations, ..System::default() }.step(Method::Exact, self.context.dt);
        let decay = step.and_then(|mut step| step.increments.pop()).expect("a decay is linear");
        let trace = self.variable(owner, name, &decay.decay)?;
        let mut reset = Compiler::new(self.context, self.allocator, self.group, &self.parameters);
        reset.clear(trace.carry.into_iter().chain([trace.field]));
        reset.finish_reset();
        self.advance(&trace, &decay).map(|(value, carry)| (trace, value, carry))
    }

    pub fn store_variable(&mut self, variable: &Variable, value: Value, carry: Value) {
        self.store(variable.field, value);
        variable.carry.into_iter().for_each(|field| self.store(field, carry));
    }

    fn is_live(&self, expr: &Expr) -> bool {
        expr.any_name(&|name| self.parameters.get(name).is_none())
    }

    fn is_timed(&self, expr: &Expr) -> bool {
        self.parameters.changed_at(expr).is_some()
    }

    pub fn timed(&mut self, word: impl Fn(Moment, &[u32]) -> u32 + Send + Sync + 'static) -> Value {
        let slot = self.allocator.timed_word(Box::new(word));
        self.tape.load(slot)
    }

    fn scheduled_parameter(&mut self, name: &str) -> Result<Value> {
        let unknown = || Error::at(&self.parameters.key, format!("the equations use the unknown name `{name}`"));
        let parameter = self.parameters.get(name).ok_or_else(unknown)?;
        let is_moderate = |x: f64| in_range(x) && (!name.starts_with("tau_") || in_range(1.0 / x));
        let extreme = |x| format!("{x:e} is too extreme for a parameter that a phase changes");
        self.parameters.require(name, &Expr::name(name), is_moderate, extreme)?;
        let Parameter { base, schedule, formula, .. } = parameter.clone();
        let followed = formula.filter(|formula| self.is_timed(formula));
        let followed = followed.map(|formula| self.coefficient(&formula)).transpose()?;
        let Some(start) = schedule.start() else { return Ok(followed.expect("a phase changes it or its formula")) };
        let (base, same_schedule) = (self.table(base.map(word)), schedule.clone());
        let scale = self.timed(move |moment, _| word(schedule.at(moment.number).scale));
        let offset = self.timed(move |moment, _| word(same_schedule.at(moment.number).offset));
        let scaled = self.tape.op(Op::Mul, base, scale);
        let own = self.tape.op(Op::Add, scaled, offset);
        let Some(followed) = followed else { return Ok(own) };
        let follows = self.timed(move |moment, _| if moment.number < start { TRUE } else { 0 });
        Ok(self.tape.select(follows, followed, own))
    }
}
