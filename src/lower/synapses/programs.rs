//! Takes a planned rule, and gives the walks that change its synapses. This is all the arithmetic on weights.

use super::factors::Factors;
use super::normalization::Normalization;
use super::reward::Eligibility;
use crate::equations::{Arithmetic, Node, Op, TapeBuilder, Value, math};
use crate::ir::SynapseSlot::{AddToSum, Source, Sum, Target, Timed, Trial, Variable, Weight};
use crate::ir::{BATCH_SHARE, FieldId, Mode, OnSpikes, OuterProduct, Selection, Slot, SynapseSlot, Unchanged, Walk};

/// The largest number that may join a sum.
const LARGEST_SUMMAND: f64 = (1 << 30) as f64;
/// Its inverse is still accurate.
const HIGHEST_LOAD: f64 = 1e18;
/// The bits of a power of two and those of its inverse add up to this.
const INVERSE_POWER: u32 = 0x7f00_0000;

/// Where either end spikes, the change is `up[source] * up[target] - down[source] * down[target]`. With soft bounds, the
/// products are first multiplied by `high - w` and by `w - low`.
pub struct RuleProgram {
    /// Each branch's spike count on arrival.
    pub arrived: FieldId,
    pub source: Factors,
    pub target: Factors,
    /// False if only the target's spike changes anything.
    pub acts_on_arrival: bool,
    /// True unless `up` needs the target's spike, and `down` an arrival.
    pub is_crossed: bool,
    pub is_soft: bool,
    pub low: FieldId,
    pub high: FieldId,
    pub eligibility: Option<Eligibility>,
    /// A power of two, if the changes are ever summed.
    pub change_scale: Option<FieldId>,
    /// How strongly a synapse's changes so far in an episode shrink its next one.
    pub saturation: Option<FieldId>,
    /// Whether changes are summed outside mini-batches too.
    pub is_always_summed: bool,
    /// A trial's reward when an episode closes.
    pub verdict: FieldId,
    /// No column has a change to apply where this field is zero.
    pub changed_where: Option<FieldId>,
    pub normalization: Option<Normalization>,
}

/// What becomes of the change that a spike makes.
#[derive(Clone, Copy)]
enum Update<'a> {
    /// It is added to the weight.
    Direct,
    /// It is first divided by one more than the synapse's load, which then grows by this much of its size.
    Saturating(FieldId),
    /// It is multiplied by this scale and summed, until the episode or its batch closes.
    Summed(FieldId),
    /// It joins the synapse's eligibility, which a reward turns into weight.
    Eligible(&'a Eligibility),
}

/// A rule as it acts in one mode.
pub struct Learning<'a> {
    projection: usize,
    rule: &'a RuleProgram,
    update: Update<'a>,
}

impl<'a> Learning<'a> {
    pub fn new(projection: usize, rule: &'a RuleProgram, mode: &Mode) -> Self {
        let update = match (&rule.eligibility, rule.change_scale) {
            (Some(eligibility), _) => Update::Eligible(eligibility),
            (None, Some(scale)) if rule.is_always_summed || mode.is_batched => Update::Summed(scale),
            (None, _) => rule.saturation.map_or(Update::Direct, Update::Saturating),
        };
        Self { projection, rule, update }
    }

    /// Before delivery, the branches that are due pay out what their eligibility has earned.
    pub fn before_delivery(&self, eligibility: &Eligibility) -> Walk {
        let mut tape = TapeBuilder::default();
        self.pay(&mut tape, eligibility.old_owed);
        let [trace, decay] = [Variable(0), Source(eligibility.old_decay)].map(|slot| tape.load(slot));
        let decayed = tape.op(Op::Mul, trace, decay);
        tape.store(Variable(0), decayed);
        self.walk(Selection::Rows(eligibility.due), tape)
    }

    /// Turns a stored weight into the one that users see, if it lags behind.
    pub fn on_reading(&self) -> Option<Walk> {
        let (mut tape, eligibility) = (TapeBuilder::default(), self.rule.eligibility.as_ref()?);
        self.pay(&mut tape, eligibility.owed);
        Some(self.walk(Selection::All(Unchanged { columns: None, with_no_sum: false }), tape))
    }

    pub fn on_spikes(&self) -> Walk {
        let mut tape = TapeBuilder::default();
        let change = self.change(&mut tape);
        match self.update {
            Update::Direct => self.add_to_weight(&mut tape, change),
            Update::Saturating(strength) => {
                let [load, strength] = [Variable(0), Trial(strength)].map(|slot| tape.load(slot));
                let divisor = tape.with_number(Op::Add, load, 1.0);
                let change = math::divide(&mut tape, change, divisor);
                self.add_to_weight(&mut tape, change);
                let size = math::abs(&mut tape, change);
                let growth = tape.op(Op::Mul, strength, size);
                let load = tape.op(Op::Add, load, growth);
                let load = tape.with_number(Op::Min, load, HIGHEST_LOAD);
                tape.store(Variable(0), load);
            }
            Update::Summed(scale) => {
                let scale = tape.load(Trial(scale));
                let scaled = tape.op(Op::Mul, change, scale);
                let raised = tape.with_number(Op::Max, scaled, -LARGEST_SUMMAND);
                let summand = tape.with_number(Op::Min, raised, LARGEST_SUMMAND);
                tape.store(AddToSum, summand);
            }
            Update::Eligible(eligibility) => {
                // The change has not earned the reward that the branch is owed so far, so that is taken off.
                let [weight, trace, owed] = [Weight, Variable(0), Source(eligibility.old_owed)].map(|at| tape.load(at));
                let unearned = tape.op(Op::Mul, change, owed);
                let (weight, trace) = (tape.op(Op::Sub, weight, unearned), tape.op(Op::Add, trace, change));
                tape.store(Weight, weight);
                tape.store(Variable(0), trace);
            }
        }
        let rule = self.rule;
        let (source, target) = ([rule.source.up, rule.source.down], [rule.target.up, rule.target.down]);
        let product = OuterProduct { source, target, bounds: [rule.low, rule.high], is_soft: rule.is_soft };
        let spikes = OnSpikes {
            arrived: rule.arrived,
            acts_on_arrival: rule.acts_on_arrival,
            source_factor: (!rule.is_crossed).then_some(rule.source.up),
            target_factors: target,
            outer_product: (matches!(self.update, Update::Direct) && !rule.is_crossed).then_some(product),
        };
        self.walk(Selection::Spikes(spikes), tape)
    }

    /// Applies the changes that have waited, and clears the synapse's variables.
    pub fn on_closing(&self) -> Option<Walk> {
        let mut tape = TapeBuilder::default();
        let (reward, zero) = (tape.load(Trial(self.rule.verdict)), tape.constant(0));
        let change = match self.update {
            Update::Direct => return None,
            Update::Saturating(_) => zero,
            Update::Summed(scale) => {
                let [sum, scale, share] = [Sum, Trial(scale), Timed(BATCH_SHARE)].map(|slot| tape.load(slot));
                let inverse_power = tape.constant(INVERSE_POWER);
                let quantum = tape.op(Op::IntSub, inverse_power, scale);
                let (total, gain) = (tape.op(Op::Mul, sum, quantum), tape.op(Op::Mul, share, reward));
                tape.store(Variable(1), zero);
                tape.op(Op::Mul, total, gain)
            }
            Update::Eligible(eligibility) => {
                let [trace, owed, decay] =
                    [Variable(0), Source(eligibility.owed), Source(eligibility.decay)].map(|slot| tape.load(slot));
                let last_reward = tape.op(Op::Mul, reward, decay);
                let all_owed = tape.op(Op::Add, owed, last_reward);
                tape.op(Op::Mul, trace, all_owed)
            }
        };
        tape.store(Variable(0), zero);
        self.add_to_weight(&mut tape, change);
        let with_no_sum = matches!(self.update, Update::Summed(_));
        Some(self.walk(Selection::All(Unchanged { columns: self.rule.changed_where, with_no_sum }), tape))
    }

    fn walk(&self, over: Selection, tape: TapeBuilder<SynapseSlot>) -> Walk {
        Walk { projection: self.projection, over, tape: tape.finish() }
    }

    /// Potentiation less depression.
    fn change(&self, tape: &mut TapeBuilder<SynapseSlot>) -> Value {
        let RuleProgram { source, target, .. } = self.rule;
        let [mut up, mut down] = [(source.up, target.up), (source.down, target.down)].map(|(of_source, of_target)| {
            let of_source = if is_zero(source, of_source) { tape.constant(0) } else { tape.load(Source(of_source)) };
            let of_target = tape.load(Target(of_target));
            tape.op(Op::Mul, of_source, of_target)
        });
        if self.rule.is_soft {
            let [weight, low, high] = [Weight, Trial(self.rule.low), Trial(self.rule.high)].map(|slot| tape.load(slot));
            let (room_above, room_below) = (tape.op(Op::Sub, high, weight), tape.op(Op::Sub, weight, low));
            (up, down) = (tape.op(Op::Mul, up, room_above), tape.op(Op::Mul, down, room_below));
        }
        tape.op(Op::Sub, up, down)
    }

    /// Adds the eligibility times the reward that its branch is `owed`.
    fn pay(&self, tape: &mut TapeBuilder<SynapseSlot>, owed: FieldId) {
        let [trace, owed] = [Variable(0), Source(owed)].map(|slot| tape.load(slot));
        let earned = tape.op(Op::Mul, trace, owed);
        self.add_to_weight(tape, earned);
    }

    /// Keeps the weight within its bounds.
    fn add_to_weight(&self, tape: &mut TapeBuilder<SynapseSlot>, change: Value) {
        let [weight, low, high] = [Weight, Trial(self.rule.low), Trial(self.rule.high)].map(|slot| tape.load(slot));
        let changed = tape.op(Op::Add, weight, change);
        let raised = tape.op(Op::Max, changed, low);
        let bounded = tape.op(Op::Min, raised, high);
        tape.store(Weight, bounded);
    }
}

/// Whether the tape of one end always gives zero for this factor.
fn is_zero(factors: &Factors, factor: FieldId) -> bool {
    let tape = &factors.kernel.tape;
    tape.stores.iter().any(|(slot, value)| *slot == Slot::Field(factor) && tape.nodes[value.0] == Node::Constant(0))
}
