//! Takes the whole state out of a driver between two steps, and puts it back, on any engine.

use std::collections::{BTreeMap, HashSet};

use super::driver::Driver;
use super::position::Position;
use crate::engine::{Item, Span, write_parts};
use crate::error::{Error, Result};
use crate::ir::{Plan, Role};

/// All that a run has changed in its driver and engine.
pub struct DriverState<I = BTreeMap<String, Vec<u32>>> {
    pub position: Position,
    /// Whether the episode's reset has run.
    pub has_begun: bool,
    pub is_steered: bool,
    pub items: I,
}

/// An engine's items by name, each with the words of all trials: in memory, or in a checkpoint's file.
pub trait SavedItems {
    /// The length of an item, if it was saved.
    fn words(&self, name: &str) -> Option<usize>;

    fn read(&self, name: &str, first: usize, words: &mut [u32]) -> Result<()>;
}

impl SavedItems for BTreeMap<String, Vec<u32>> {
    fn words(&self, name: &str) -> Option<usize> {
        self.get(name).map(Vec::len)
    }

    fn read(&self, name: &str, first: usize, words: &mut [u32]) -> Result<()> {
        words.copy_from_slice(&self[name][first..][..words.len()]);
        Ok(())
    }
}

impl DriverState {
    pub fn read(driver: &mut Driver) -> Result<Self> {
        let mut items = BTreeMap::new();
        for (name, item) in items_to_save(driver)? {
            items.insert(name, driver.instance.read(item)?);
        }
        let has_begun = driver.current_episode.is_some();
        Ok(Self { position: driver.position, has_begun, is_steered: driver.is_steered, items })
    }
}

impl<I: SavedItems> DriverState<I> {
    pub fn write_to(&self, driver: &mut Driver) -> Result<()> {
        let (plan, Position { phase, episode, step }) = (driver.instance.plan.clone(), self.position);
        driver.current_episode = self.has_begun.then(|| plan.episode(phase, episode));
        if let Some(current) = &driver.current_episode {
            // The reset brings back the settings that are not saved.
            driver.instance.run_unobserved(&Span {
                phase,
                episodes: std::slice::from_ref(current),
                first: 0,
                steps: 0..0,
                begin: true,
                end: false,
                close: false,
                side_by_side: false,
            })?;
        }
        for (name, item) in items(&plan, step) {
            self.write_item(driver, &name, item)?;
        }
        (driver.position, driver.is_steered, driver.has_failed_mid_span) = (self.position, self.is_steered, false);
        Ok(())
    }

    fn write_item(&self, driver: &mut Driver, name: &str, item: Item) -> Result<()> {
        let plan = driver.instance.plan.clone();
        let misfit = || Error::Usage(format!("the saved state has no `{name}` that fits this model"));
        let static_projection = static_weights(&plan, item);
        let Some(saved_words) = self.items.words(name) else {
            return match (static_projection, item) {
                (Some(projection), _) => match driver.original_weights.get(&projection) {
                    Some(original) => driver.instance.write(item, original),
                    None => Ok(()),
                },
                // Older checkpoints lack some tallies and flags, which start as they do in a new run.
                (None, Item::Field(id)) if plan.fields[id].role != Role::Variable => Ok(()),
                (None, _) => Err(misfit()),
            };
        };
        if let Some(projection) = static_projection {
            driver.keep_original_weights(projection)?;
        }
        if saved_words != item.trials(&plan).len() * item.words(&plan) {
            return Err(misfit());
        }
        write_parts(&mut *driver.instance.engine, &plan, item, |first, words| self.items.read(name, first, words))
    }
}

/// Static weights are left out unless a program has replaced them.
pub fn items_to_save(driver: &Driver) -> Result<Vec<(String, Item)>> {
    driver.check_intact()?;
    let plan = &driver.instance.plan;
    let has_changed =
        |item| static_weights(plan, item).is_none_or(|index| driver.original_weights.contains_key(&index));
    Ok(items(plan, driver.position.step).filter(|(_, item)| has_changed(*item)).collect())
}

/// What steps or programs can change, each with a name. The other settings follow from the episode's reset.
fn items(plan: &Plan, step: u32) -> impl Iterator<Item = (String, Item)> + '_ {
    let fields = plan.field_ids().filter(|&id| plan.fields[id].role <= Role::Tally);
    let quanta = plan.projections.iter().flat_map(|projection| [projection.quantum.scale, projection.quantum.largest]);
    let changing = (0..plan.projections.len()).filter(|&index| plan.projections[index].stored_changes() > 0);
    let changes = changing.flat_map(|projection| [false, true].map(|high| Item::Changes { projection, high }));
    let in_flight = plan.sources.iter().enumerate().flat_map(move |(source, planned)| {
        (step.saturating_sub(planned.max_delay)..step).map(move |step| Item::Sent { source, step })
    });
    let (weights, mut taken) = ((0..plan.projections.len()).map(Item::Weights), HashSet::new());
    fields.chain(quanta).map(Item::Field).chain(weights).chain(changes).chain(in_flight).map(move |item| {
        let mut name = match item {
            Item::Field(field) => plan.fields[field].name.clone(),
            Item::Weights(index) => format!("{} weights", plan.projections[index].name),
            Item::Changes { projection, high } => {
                format!("{} changes {}", plan.projections[projection].name, u8::from(high))
            }
            Item::Sent { source, step } => format!("{} sent {step}", plan.sources[source].name),
        };
        // A user's variable may be called what an internal one is.
        while !taken.insert(name.clone()) {
            name.push('+');
        }
        (name, item)
    })
}

/// The projection, if the item is weights that do not learn.
fn static_weights(plan: &Plan, item: Item) -> Option<usize> {
    let Item::Weights(index) = item else { return None };
    plan.projections[index].rule.is_none().then_some(index)
}
