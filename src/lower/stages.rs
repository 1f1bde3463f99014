//! Makes a plan from a model, part by part.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::builder::Draft;
use super::draws::Draws;
use super::memory::check_memory;
use super::variations::Variations;
use super::{effects, recordings, times};
use crate::data::{Legend, Loader};
use crate::equations::random::threefry;
use crate::equations::{Direct, TRUE, word};
use crate::error::{Error, Result};
use crate::ir::{Format, Group, GroupKind, Moment, Plan, Survey, TimedWord};
use crate::lower::inputs::{drives, stimuli};
use crate::lower::loading::learned::Learned;
use crate::lower::neurons::populations;
use crate::lower::phases::outline::Outline;
use crate::lower::phases::{classes, episodes, readout};
use crate::lower::synapses::{connections, projections};
use crate::model::Model;
use crate::model::limits::{check_name, positive};

/// `free_memory` is in bytes. With a `part`, the plan has those of the model's trials only.
pub fn plan(model: &Model, part: Option<Range<usize>>, loader: &dyn Loader, free_memory: u64) -> Result<Plan> {
    check_outline(model)?;
    let part = part.unwrap_or(0..model.total_trials());
    if part.is_empty() || part.end > model.total_trials() {
        return Err(Error::Usage(format!("{part:?} is no part of the model's {} trials", model.total_trials())));
    }
    let outlines = Outline::all(model)?;
    model.question(|| times::check_waves(model))?;
    let longest = outlines.iter().map(|outline| outline.steps).max().unwrap_or(1);
    let spare_memory = check_memory(model, part.len(), longest, free_memory)?;
    let (repeats, first_trial, trials) = (model.trials.unwrap_or(1) as usize, part.start, part.len());
    let draws = Draws { seed: model.seed, first_trial, trials, repeats };

    let (learned, mut legend) = (Learned::new(model, loader)?, Legend::default());
    let earlier = learned.legend();
    let stimuli = stimuli::load(&learned, &outlines, &earlier, &mut legend)?;
    let samples = |phase| stimuli.iter().map(|stimulus| stimulus.samples(phase)).max().unwrap_or(1);
    let samples = Vec::from_iter((0..outlines.len()).map(samples));
    let mut phases = episodes::plan(model, &outlines, &samples, draws)?;
    let readout = readout::plan(&learned, &outlines, &phases)?;
    legend.classes = classes::label(&learned, earlier.classes, &outlines, &samples, &mut phases)?;
    let batches: Arc<[_]> =
        outlines.iter().zip(&phases).map(|(outline, phase)| (outline.phase.batch, phase.episodes)).collect();
    let variations = Variations::new(&learned, part, &outlines, &phases)?;
    let episode_key = |half: usize| -> TimedWord {
        Box::new(move |moment: Moment, _: &[u32]| threefry(&mut Direct, [0, 0], [moment.phase, moment.episode])[half])
    };
    let plan = Plan {
        dt: model.dt,
        seed: model.seed,
        trials,
        first_trial,
        repeats,
        sweep: variations.sweep.clone(),
        groups: vec![Group { size: 1, kind: GroupKind::Trial }],
        fields: Vec::new(),
        initial: Vec::new(),
        resets: Vec::new(),
        sources: Vec::new(),
        inputs: Vec::new(),
        populations: Vec::new(),
        levels: Vec::new(),
        projections: Vec::new(),
        survey: Survey::new(&phases),
        expected: model.expect.clone(),
        sweep_probes: Vec::new(),
        files: Vec::new(),
        has_noise: false,
        phases,
        readout,
        legend,
        probes: Vec::new(),
        recordings: Vec::new(),
        recorded_weights: Vec::new(),
        fixed_point: model.fixed_point.as_ref().map(Format::new).transpose()?,
        time_constants: Vec::new(),
        dead_bands: Vec::new(),
        // `Compiler::episode_key` reads the first two.
        timed: vec![
            episode_key(0),
            episode_key(1),
            Box::new({
                let batches = batches.clone();
                move |moment, _| if batches[moment.phase as usize].0.is_some() { TRUE } else { 0 }
            }),
            Box::new(move |moment, _| word(episodes::batch_share(batches[moment.phase as usize], moment.episode))),
        ],
        free_memory: free_memory as f64,
        spare_memory,
    };

    let mut draft = Draft {
        model,
        loader,
        learned,
        draws,
        variations,
        plan,
        exciting_reversals: Vec::new(),
        weight_effects: BTreeMap::new(),
        coefficients: Vec::new(),
    };
    draft.add_sources();
    drives::add(&mut draft, stimuli)?;
    let links = connections::link(&mut draft, longest)?;
    populations::add(&mut draft, &links)?;
    projections::add(&mut draft, links)?;
    draft.variations.check_targets()?;
    recordings::add(&mut draft)?;
    model.question(|| effects::check(&draft))?;
    draft.variations.finish(&mut draft.plan.legend);
    draft.learned.finish(&mut draft.plan.legend)?;
    Ok(Plan { files: loader.files(), ..draft.plan })
}

/// Checks the numbers and names that everything else builds on.
fn check_outline(model: &Model) -> Result<()> {
    positive("dt", model.dt)?;
    if model.trials == Some(0) {
        return Err(Error::at("trials", "must be at least 1"));
    }
    if let Some((target, _)) = model.sweep.iter().find(|(_, values)| values.is_empty()) {
        return Err(Error::at(format!("sweep.{target:?}"), "the list of values is empty"));
    }
    if model.populations.is_empty() {
        return Err(Error::at("populations", "the model has no neurons").help("add `[populations.NAME]` with a `size`"));
    }
    let inputs = model.inputs.iter().map(|(name, input)| ("inputs", name, input.size));
    let populations = model.populations.iter().map(|(name, population)| ("populations", name, population.size));
    let projections = model.projections.keys().map(|name| ("projections", name, 1));
    let shapes = model.inputs.iter().map(|(name, input)| ("inputs", name, input.size, input.shape));
    for (table, name, size, shape) in
        shapes.chain(model.populations.iter().map(|(name, p)| ("populations", name, p.size, p.shape)))
    {
        if let Some(made) =
            shape.map(|shape| shape.map(u128::from).iter().product::<u128>()).filter(|made| *made != size.into())
        {
            return Err(Error::at(format!("{table}.{name}.size"), format!("the `shape` makes {made}, not {size}")));
        }
    }
    let mut taken = BTreeMap::new();
    for (table, name, size) in inputs.chain(populations).chain(projections) {
        check_name(&format!("{table}.{name:?}"), name)?;
        let key = format!("{table}.{name}");
        if size == 0 {
            return Err(Error::at(format!("{key}.size"), "must be at least 1"));
        }
        if let Some(other) = taken.insert(name, key.clone()) {
            return Err(Error::at(key, format!("the name is taken by `{other}`")).help("rename one of them"));
        }
    }
    Ok(())
}
