//! Takes two engines at the same step of one plan, and gives the first word in which they differ.

use super::outcome::Difference;
use crate::engine::Item;
use crate::error::Result;
use crate::ir::{Plan, Role};
use crate::run::{Instance, Position};

/// The fields of some roles, and then the weights. Their waiting changes count as internal.
pub fn items<'a>(plan: &'a Plan, roles: &'a [Role]) -> impl Iterator<Item = Item> + 'a {
    let fields = roles.iter().flat_map(|role| plan.field_ids().filter(|&id| plan.fields[id].role == *role));
    let changing = (0..plan.projections.len())
        .filter(move |&index| plan.projections[index].stored_changes() > 0 && roles.contains(&Role::Internal));
    let changes = changing.flat_map(|projection| [false, true].map(|high| Item::Changes { projection, high }));
    fields.map(Item::Field).chain((0..plan.projections.len()).map(Item::Weights)).chain(changes)
}

/// An item as the reference has it, and as the engine has it.
pub struct Pair {
    item: Item,
    words: [Vec<u32>; 2],
}

impl Pair {
    pub fn read(reference: &mut Instance, engine: &mut Instance, item: Item) -> Result<Self> {
        Ok(Self { item, words: [reference.read(item)?, engine.read(item)?] })
    }

    pub fn first_unequal(&self) -> Option<usize> {
        self.words[0].iter().zip(&self.words[1]).position(|(a, b)| a != b)
    }

    /// The largest error as a share of the largest value, and its place.
    pub fn worst_error(&self) -> (f32, usize) {
        let [expected, found] = self.words.each_ref().map(|words| words.iter().map(|word| f32::from_bits(*word)));
        let largest = expected.clone().fold(f32::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
        let errors = expected.zip(found).map(|(a, b)| ((a - b) / largest).abs());
        errors.zip(0..).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
    }

    pub fn difference(&self, plan: &Plan, position: Position, at: usize) -> Difference {
        let (variable, is_float) = match self.item {
            Item::Field(id) => (plan.fields[id].name.clone(), plan.fields[id].role == Role::Variable),
            Item::Weights(index) => (format!("{}.weights", plan.projections[index].name), true),
            Item::Changes { projection, .. } => {
                (format!("{}.waiting.weights", plan.projections[projection].name), false)
            }
            Item::Sent { source, .. } => (plan.sources[source].name.clone(), true),
        };
        let show = |words: &Vec<u32>| {
            if is_float { format!("{:e}", f32::from_bits(words[at])) } else { format!("{:#x}", words[at]) }
        };
        let size = self.item.words(plan);
        Difference { position, trial: at / size, variable, element: at % size, values: self.words.each_ref().map(show) }
    }
}

/// `position` is that of the step that both have just taken.
pub fn first_difference(
    reference: &mut Instance,
    engine: &mut Instance,
    position: Position,
) -> Result<Option<Difference>> {
    let plan = reference.plan.clone();
    for item in items(&plan, &[Role::Variable, Role::Internal, Role::Tally]) {
        let pair = Pair::read(reference, engine, item)?;
        if let Some(at) = pair.first_unequal() {
            return Ok(Some(pair.difference(&plan, position, at)));
        }
    }
    Ok(None)
}
