//! The judge: one step as the manual states it, in plain scalar code. It is never optimised.

mod learning;

use std::ops::Range;
use std::sync::Arc;

use super::{Engine, Item, Observations, Schedule, Span, Volley};
use crate::equations::{FALSE, TRUE, mul};
use crate::error::Result;
use crate::ir::{
    Drive, Dynamics, Episode, FieldId, InitialWeights, Kernel, Plan, Population, ProbeKind, Projection, Slot, TRIAL,
    Threshold, WinnerTakeAll, sum_to_f32,
};

pub struct Reference {
    plan: Arc<Plan>,
    trials: Vec<Trial>,
}

#[derive(Clone)]
struct Trial {
    fields: Vec<Vec<u32>>,
    /// Trials point to the same weights until one of them writes.
    weights: Vec<Arc<Vec<f32>>>,
    /// For each projection, the low and the high words.
    changes: Vec<[Vec<u32>; 2]>,
    /// For each source, a ring of what it sent in the last steps.
    sent: Vec<Vec<Vec<f32>>>,
}

impl Reference {
    /// The memory that it takes.
    pub fn bytes(plan: &Plan) -> f64 {
        /// What a list takes besides its contents.
        const LIST_WORDS: usize = 12;
        let fields = plan.field_ids().map(|field| plan.size_of(field) + LIST_WORDS);
        let rings = plan.sources.iter().map(|source| (source.size + LIST_WORDS) * (source.max_delay as usize + 1));
        let changes = plan.projections.iter().map(|projection| 2 * projection.stored_changes());
        let copies = |projection: &Projection| if projection.shared { 1.0 } else { plan.trials as f64 };
        let weights = plan.projections.iter().map(|projection| projection.stored_weights() as f64 * copies(projection));
        let own = fields.chain(rings).chain(changes).map(|words| words as f64 * plan.trials as f64);
        4.0 * own.chain(weights).sum::<f64>()
    }

    pub fn new(plan: Arc<Plan>) -> Result<Self> {
        plan.check_engine_memory(Self::bytes(&plan))?;
        let trial = Trial {
            fields: plan.field_ids().map(|field| vec![0; plan.size_of(field)]).collect(),
            weights: plan.projections.iter().map(|projection| vec![0.0; projection.stored_weights()].into()).collect(),
            changes: plan
                .projections
                .iter()
                .map(|projection| [(); 2].map(|()| vec![0; projection.stored_changes()]))
                .collect(),
            sent: plan.sources.iter().map(|s| vec![vec![0.0; s.size]; s.max_delay as usize + 1]).collect(),
        };
        Ok(Self { trials: vec![trial; plan.trials], plan })
    }

    /// Gives every trial the first one's shared weights.
    fn share(&mut self) {
        for index in (0..self.plan.projections.len()).filter(|&index| self.plan.projections[index].shared) {
            let weights = self.trials[0].weights[index].clone();
            self.trials.iter_mut().for_each(|trial| trial.weights[index] = weights.clone());
        }
    }
}

impl Trial {
    fn item(&mut self, item: Item) -> &mut [u32] {
        match item {
            Item::Field(field) => &mut self.fields[field],
            Item::Weights(projection) => bytemuck::cast_slice_mut(self.weights_mut(projection)),
            Item::Changes { projection, high } => &mut self.changes[projection][usize::from(high)],
            Item::Sent { source, step } => bytemuck::cast_slice_mut(self.sent(source, step)),
        }
    }

    fn weights_mut(&mut self, projection: usize) -> &mut [f32] {
        Arc::make_mut(&mut self.weights[projection]).as_mut_slice()
    }

    fn sent(&mut self, source: usize, step: u32) -> &mut Vec<f32> {
        let slots = self.sent[source].len();
        &mut self.sent[source][step as usize % slots]
    }

    fn real(&self, field: FieldId, element: usize) -> f32 {
        f32::from_bits(self.fields[field][element])
    }
}

impl Engine for Reference {
    fn time_kernels(&mut self, _: super::Profile) -> Result<()> {
        Err(crate::Error::Usage("the `reference` engine has no kernels to time; profile `cpu` or `gpu`".into()))
    }

    fn draw_weights(&mut self) -> Result<()> {
        let (plan, episode) = (&*self.plan, self.plan.episode(0, 0));
        for (number, trial) in self.trials.iter_mut().enumerate() {
            let mut now = Now {
                plan,
                trial,
                number,
                phase: 0,
                episode: &episode,
                step: 0,
                source: 0,
                data: vec![Vec::new(); plan.inputs.len()],
            };
            for (index, projection) in plan.projections.iter().enumerate().filter(|(_, p)| number == 0 || !p.shared) {
                let InitialWeights::Drawn(kernel) = &projection.weights else { continue };
                let row = |source| {
                    now.source = source as u32;
                    now.run(kernel).into_iter().map(|[weight, _]| f32::from_bits(weight))
                };
                let weights = (0..projection.rows()).flat_map(row).take(projection.stored_weights());
                now.trial.weights[index] = Arc::new(weights.collect());
            }
        }
        self.share();
        Ok(())
    }

    fn run(&mut self, span: &Span, seen: &mut Observations) -> Result<()> {
        let (plan, phase) = (&*self.plan, span.phase);
        for (number, trial) in self.trials.iter_mut().enumerate() {
            for (index, episode) in (span.first..).zip(span.episodes) {
                let mut now = Now {
                    plan,
                    trial,
                    number,
                    phase,
                    episode,
                    step: 0,
                    source: 0,
                    data: vec![Vec::new(); plan.inputs.len()],
                };
                now.show_images();
                if span.begin {
                    now.reset();
                }
                for step in span.steps.clone() {
                    now.step(step);
                    now.observe(seen, number, index, Some(step));
                }
                if span.end {
                    plan.carryovers(&plan.phases[phase].mode).for_each(|(_, carryover)| _ = now.run(&carryover.ending));
                    now.observe(seen, number, index, None);
                }
                if span.close {
                    now.close();
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, item: Item, trials: Range<usize>) -> Result<Vec<u32>> {
        let words = |trial: &mut Trial| match item {
            Item::Weights(projection) => bytemuck::cast_slice(&trial.weights[projection]).to_vec(),
            _ => trial.item(item).to_vec(),
        };
        Ok(self.trials[trials].iter_mut().flat_map(words).collect())
    }

    fn write(&mut self, item: Item, trials: Range<usize>, words: &[u32]) -> Result<()> {
        for (trial, words) in self.trials[trials].iter_mut().zip(words.chunks(item.words(&self.plan).max(1))) {
            trial.item(item).copy_from_slice(words);
        }
        self.share();
        Ok(())
    }

    fn host_bytes(&self) -> f64 {
        Self::bytes(&self.plan)
    }

    fn schedule(&self) -> Option<Schedule> {
        None
    }
}

/// One trial at one moment.
struct Now<'a> {
    plan: &'a Plan,
    trial: &'a mut Trial,
    number: usize,
    phase: usize,
    episode: &'a Episode,
    step: u32,
    source: u32,
    /// Each input's image or frame.
    data: Vec<Vec<u32>>,
}

impl Now<'_> {
    /// Runs a tape for every element, and returns each one's results.
    fn run(&mut self, kernel: &Kernel) -> Vec<[u32; 2]> {
        let mut results = vec![[0; 2]; self.plan.groups[kernel.group].size];
        let mut words = Vec::new();
        for (element, result) in results.iter_mut().enumerate() {
            kernel.tape.evaluate(&mut words, |slot| match slot {
                Slot::Field(field) if self.plan.fields[field].group == TRIAL => self.trial.fields[field][0],
                Slot::Field(field) => self.trial.fields[field][element],
                Slot::Timed(index) => self.episode.timed[index],
                Slot::Pixel(input) | Slot::Frame(input) => self.data[input][element % self.data[input].len()],
                Slot::Sent(source) => {
                    self.trial.sent[source][self.step as usize % self.trial.sent[source].len()][0].to_bits()
                }
                Slot::Index => element as u32,
                Slot::Step => self.step,
                Slot::Source => self.source,
                Slot::Result(index) => result[index],
            });
            for &(slot, value) in &kernel.tape.stores {
                match slot {
                    Slot::Field(field) => self.trial.fields[field][element] = words[value.0],
                    Slot::Result(index) => result[index] = words[value.0],
                    _ => unreachable!("tapes store only fields and results"),
                }
            }
        }
        results
    }

    fn show_images(&mut self) {
        for (input, source) in self.plan.sources.iter().enumerate() {
            if let Some(images) = source.stimulus.images.get(self.phase) {
                self.data[input] = images.pixels(self.plan.sample(input, self.episode, self.number)).collect();
            }
        }
    }

    fn reset(&mut self) {
        for kernel in &self.plan.resets {
            self.run(kernel);
        }
    }

    fn step(&mut self, step: u32) {
        let (plan, mode) = (self.plan, &self.plan.phases[self.phase].mode);
        self.step = step;
        for input in 0..plan.inputs.len() {
            *self.trial.sent(input, step) = self.input(input);
        }
        for &index in plan.levels.iter().flatten() {
            let population = &plan.populations[index];
            let dynamics = &population.dynamics[usize::from(mode.is_frozen[index])];
            for &projection in &population.incoming {
                if mode.learns[projection] {
                    self.refresh(projection);
                }
                self.deliver(projection);
            }
            self.run(&dynamics.integrate);
            self.compete(population, dynamics);
            self.run(&dynamics.fire);
            let spikes = self.trial.fields[population.fired].iter().map(|&fired| f32::from(fired == TRUE)).collect();
            *self.trial.sent(population.source, step) = spikes;
        }
        self.learn();
    }

    fn input(&mut self, input: usize) -> Vec<f32> {
        let source = &self.plan.sources[input];
        let mut sent = vec![0.0; source.size];
        let sample = self.plan.sample(input, self.episode, self.number);
        if let Some(frames) = source.stimulus.frames.get(self.phase) {
            self.data[input].clear();
            frames.append(sample, self.step, &mut self.data[input]);
        }
        match &self.plan.inputs[input] {
            Drive::Spikes => {
                for event in source.stimulus.spikes[self.phase].at(sample, self.step) {
                    sent[event.neuron as usize] = event.count;
                }
            }
            Drive::Computed(kernel) => sent = self.run(kernel).into_iter().map(|[x, _]| f32::from_bits(x)).collect(),
            Drive::Poisson(poisson) => {
                for (neuron, words) in self.run(&poisson.draw).into_iter().enumerate() {
                    let thresholds = poisson.thresholds.iter().map(|threshold| match *threshold {
                        Threshold::Constant(bits) => bits,
                        Threshold::Field(field) => self.trial.fields[field][neuron],
                    });
                    sent[neuron] = thresholds.filter(|&above| words[self.step as usize % 2] < above).count() as f32;
                }
            }
            Drive::Fed(field) => {
                sent.copy_from_slice(bytemuck::cast_slice(&self.trial.fields[*field]));
                if !source.analog {
                    self.trial.fields[*field].fill(0);
                }
            }
        }
        sent
    }

    /// What arrives at each branch.
    fn arrivals(&mut self, projection: usize) -> Vec<f32> {
        let projection = &self.plan.projections[projection];
        let branches = (0..projection.sources).flat_map(|source| projection.delays.iter().map(move |d| (source, *d)));
        let arrival = |(source, delay)| {
            self.step.checked_sub(delay).map_or(0.0, |step| self.trial.sent(projection.source, step)[source])
        };
        branches.map(arrival).collect()
    }

    /// The branch and the place of each synapse onto one target, by delay and then source.
    fn synapses(&self, projection: usize, target: usize) -> Vec<(usize, usize)> {
        let mut synapses = Vec::new();
        self.plan.projections[projection].each_onto(target, |branch, place| synapses.push((branch, place)));
        synapses
    }

    fn deliver(&mut self, index: usize) {
        let (projection, mut x) = (&self.plan.projections[index], self.arrivals(index));
        if let Some(release) = &projection.release {
            self.trial.fields[release.arrived].copy_from_slice(bytemuck::cast_slice(&x));
            self.run(&release.kernel);
            x.copy_from_slice(bytemuck::cast_slice(&self.trial.fields[release.amount]));
        }
        let scale = self.trial.real(projection.quantum.scale, 0);
        for target in 0..projection.targets {
            let inputs =
                self.synapses(index, target).into_iter().map(|(source, at)| (x[source], self.trial.weights[index][at]));
            let received = if self.plan.sources[projection.source].analog {
                inputs.fold(0.0, |sum, (x, weight)| sum + mul(x, weight))
            } else {
                let sum = inputs.map(|(x, weight)| x as i64 * mul(weight, scale).round_ties_even() as i64).sum();
                mul(sum_to_f32(sum), 1.0 / scale)
            };
            self.trial.fields[projection.received][target] = received.to_bits();
        }
        if let Some(echo) = &projection.echo {
            let (fields, slot) = (&mut self.trial.fields, echo.ring[self.step as usize % echo.ring.len()]);
            (fields[echo.heard], fields[slot]) = (fields[slot].clone(), fields[projection.received].clone());
        }
    }

    fn compete(&mut self, population: &Population, dynamics: &Dynamics) {
        if dynamics.competition == WinnerTakeAll::Off {
            return;
        }
        let trial = &mut *self.trial;
        let rivals = (0..trial.fields[population.v].len()).filter(|&n| trial.fields[dynamics.crossed][n] == TRUE);
        let winner = rivals
            .reduce(|best, n| if trial.real(population.v, n) > trial.real(population.v, best) { n } else { best });
        trial.fields[population.fired].fill(FALSE);
        if let Some(announcement) = population.announcement {
            trial.fields[announcement.winner][0] = winner.map_or(0, |winner| trial.fields[announcement.tags][winner]);
        }
        if let Some(winner) = winner {
            trial.fields[population.fired][winner] = TRUE;
            if dynamics.competition == WinnerTakeAll::ResetAll {
                trial.fields[dynamics.crossed].fill(TRUE);
            }
        }
    }

    fn observe(&self, seen: &mut Observations, trial: usize, episode: usize, step: Option<u32>) {
        for &index in &self.plan.phases[self.phase].probes {
            let probe = &self.plan.probes[index];
            let words = &self.trial.fields[probe.field];
            match (probe.kind, &probe.chosen) {
                _ if !probe.is_due(step) => {}
                (ProbeKind::Spikes, _) => {
                    for neuron in (0..words.len()).filter(|&neuron| words[neuron] == TRUE) {
                        Volley::note(&mut seen.volleys_mut(index)[trial], episode, self.step, neuron as u32);
                    }
                }
                (_, Some(chosen)) => {
                    let row = seen.row_mut(index, trial, episode, step);
                    row.iter_mut().zip(&chosen.neurons).for_each(|(word, neuron)| *word = words[*neuron as usize]);
                }
                (_, None) => seen.row_mut(index, trial, episode, step).copy_from_slice(words),
            }
        }
    }
}
