//! Writes expressions on a tape. Whatever holds parameters only is worked out on the host and becomes a constant,
//! a field or a timed word.

use std::collections::HashMap;
use std::sync::Arc;

use super::build::Draft;
use super::draws::Key;
use super::limits::{in_range, whole_steps};
use super::parameters::Parameters;
use super::table::Table;
use super::{FieldId, GroupId, Kernel, Moment, Role, Slot, TRIAL, Variable};
use crate::equations::{Arithmetic, Binary, Expr, Increment, Op, TapeBuilder, Unary, Value, word};
use crate::error::{Error, Result};

/// A variable that changes by less than this share in a step would have its time constant rounded away.
const SLOW: f64 = 1.0 / 4096.0;

pub(super) struct Compiler<'a, 'm> {
    pub draft: &'a mut Draft<'m>,
    pub tape: TapeBuilder<Slot>,
    group: GroupId,
    parameters: Arc<Parameters>,
    /// The names that are not parameters.
    live: HashMap<&'static str, Value>,
}

impl<'a, 'm> Compiler<'a, 'm> {
    pub fn new(draft: &'a mut Draft<'m>, group: GroupId, parameters: &Arc<Parameters>) -> Self {
        Self { draft, tape: TapeBuilder::default(), group, parameters: parameters.clone(), live: HashMap::new() }
    }

    pub fn finish(self) -> Kernel {
        Kernel { group: self.group, tape: self.tape.finish() }
    }

    /// Finishes a tape that runs before each episode.
    pub fn finish_reset(self) {
        let reset = Kernel { group: self.group, tape: self.tape.finish() };
        self.draft.plan.resets.push(reset);
    }

    pub fn bind(&mut self, name: &'static str, value: Value) {
        self.live.insert(name, value);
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
        if self.is_for_host(expr) {
            let too_large = |x| format!("the parameters give a coefficient of {x:e}, which cannot be simulated in f32");
            self.parameters
                .require("", expr, in_range, too_large)
                .map_err(|e| e.help("check their sizes and units"))?;
            return Ok(self.on_host(expr, word));
        }
        Ok(match expr {
            Expr::Number(x) => self.tape.number(*x),
            Expr::Name(name) => match self.live.get(&**name) {
                Some(value) => *value,
                None => self.scheduled_parameter(name)?,
            },
            Expr::Unary(op, x) => {
                let x = self.lower(x)?;
                op.emit(&mut self.tape, x)
            }
            Expr::Binary(Binary::Div, x, y) if self.is_for_host(y) => {
                self.lower(&((**x).clone() * (Expr::from(1.0) / (**y).clone())))?
            }
            Expr::Binary(op, x, y) => {
                let (x, y) = (self.lower(x)?, self.lower(y)?);
                op.emit(&mut self.tape, x, y)
            }
        })
    }

    /// The mask of a comparison.
    pub fn lower_condition(&mut self, expr: &Expr) -> Result<Value> {
        if let Expr::Binary(op, x, y) = expr
            && let Some(op) = op.comparison()
        {
            let (x, y) = (self.lower(x)?, self.lower(y)?);
            return Ok(self.tape.op(op, x, y));
        }
        Err(Error::at(&self.parameters.key, "the threshold must be a comparison"))
    }

    /// A parameter that is a length of time, in whole steps.
    pub fn lower_steps(&mut self, name: &str) -> Result<Value> {
        let (expr, dt) = (Expr::name(name), self.draft.plan.dt);
        match self.parameters.get(name).and_then(|parameter| parameter.changed_at.as_ref()) {
            Some(key) if !self.is_for_host(&expr) => Err(Error::at(
                key,
                format!("a phase cannot change `{name}` while it differs between trials or neurons"),
            )),
            _ => Ok(self.on_host(&expr, move |time| whole_steps(time, dt))),
        }
    }

    pub fn key(&mut self, keys: &Table<Key>) -> [Value; 2] {
        [0, 1].map(|half| self.table(keys.map(|key| key[half])))
    }

    /// Words that differ for every phase and episode.
    pub fn episode_key(&mut self) -> [Value; 2] {
        [0, 1].map(|half| self.tape.load(Slot::Timed(half)))
    }

    pub fn table(&mut self, words: Table<u32>) -> Value {
        if let Some(bits) = words.as_uniform() {
            return self.tape.constant(bits);
        }
        let field = self.draft.coefficient(if words.varies_by_element() { self.group } else { TRIAL }, words);
        self.load(field)
    }

    /// Makes the field of a variable that decays by the share `own` in a step, and its carry if it is slow anywhere.
    pub fn variable(&mut self, owner: &str, name: &'static str, own: &Expr) -> Result<Variable> {
        let slow = self.lower(&is_slow(own))?;
        let field = self.draft.field(format!("{owner}.{name}"), self.group, Role::Variable);
        let carry = (self.tape.as_constant(slow) != Some(0))
            .then(|| self.draft.field(format!("{owner}.{name}.carry"), self.group, Role::Internal));
        Ok(Variable { name, field, carry })
    }

    /// The value of a variable and of its carry after one step.
    ///
    /// A fast variable is multiplied by its decay. A slow one adds its small change, and carries what that addition
    /// rounds away. One formula covers both, so that a neuron's bits do not depend on what else is in the batch.
    pub fn advance(&mut self, variable: &Variable, step: &Increment) -> Result<(Value, Value)> {
        let slow = is_slow(&step.own);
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

    pub fn store_variable(&mut self, variable: &Variable, value: Value, carry: Value) {
        self.store(variable.field, value);
        variable.carry.into_iter().for_each(|field| self.store(field, carry));
    }

    /// The host cannot list a value for every neuron in every episode, so what varies both ways is left to the tape.
    fn is_for_host(&self, expr: &Expr) -> bool {
        let varied = self.parameters.any_in(expr, |parameter| parameter.base.values().len() > 1);
        !(expr.any_name(&|name| self.parameters.get(name).is_none()) || (varied && self.is_timed(expr)))
    }

    fn is_timed(&self, expr: &Expr) -> bool {
        self.parameters.any_in(expr, |parameter| !parameter.course.is_level())
    }

    fn on_host(&mut self, expr: &Expr, to_word: impl Fn(f64) -> u32 + Send + Sync + 'static) -> Value {
        if !self.is_timed(expr) {
            return self.table(self.parameters.evaluate(expr, 0).map(to_word));
        }
        let (parameters, expr) = (self.parameters.clone(), expr.clone());
        self.timed(move |moment| to_word(parameters.evaluate(&expr, moment.number).get(0, 0)))
    }

    fn timed(&mut self, word: impl Fn(Moment) -> u32 + Send + Sync + 'static) -> Value {
        self.draft.plan.timed.push(Box::new(word));
        self.tape.load(Slot::Timed(self.draft.plan.timed.len() - 1))
    }

    fn scheduled_parameter(&mut self, name: &str) -> Result<Value> {
        let unknown = || Error::at(&self.parameters.key, format!("the equations use the unknown name `{name}`"));
        let parameter = self.parameters.get(name).ok_or_else(unknown)?;
        let (base, course, same_course) =
            (parameter.base.map(word), parameter.course.clone(), parameter.course.clone());
        let base = self.table(base);
        let scale = self.timed(move |moment| word(course.at(moment.number).scale));
        let offset = self.timed(move |moment| word(same_course.at(moment.number).offset));
        let scaled = self.tape.op(Op::Mul, base, scale);
        Ok(self.tape.op(Op::Add, scaled, offset))
    }
}

fn is_slow(own: &Expr) -> Expr {
    let size = own.clone().unary(Unary::Abs);
    size.clone().binary(Binary::Less, SLOW) * Expr::from(0.0).binary(Binary::Less, size)
}
