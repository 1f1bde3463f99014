//! Takes a list of passes, and does each in turn to one trial.

use super::trial::Now;
use crate::engine::{Observations, Volley};
use crate::equations::{FALSE, TRUE};
use crate::ir::{Action, Contest, Drive, Firing, Kernel, Pass, ProbeKind, Threshold};

impl Now<'_> {
    pub fn show_images(&mut self) {
        for (input, source) in self.plan.sources.iter().enumerate() {
            if let Some(images) = source.stimulus.images.get(self.phase) {
                self.data[input] = images.pixels(self.plan.sample(input, self.episode, self.number)).collect();
            }
        }
    }

    /// `episode` is the episode's place in the observations.
    pub fn perform(&mut self, passes: &[Pass], seen: &mut Observations, episode: usize) {
        for pass in passes {
            match &pass.action {
                Action::Input(input) => *self.trial.sent(*input, self.step) = self.input(*input),
                Action::Tape(kernel) => _ = self.run(kernel),
                Action::CountArrivals { projection, counts } => {
                    self.trial.fields[*counts] = bytemuck::cast_vec(self.arrivals(*projection));
                }
                Action::Deliver(projection) => self.deliver(*projection),
                Action::DelayLine(line) => {
                    let (fields, slot) = (&mut self.trial.fields, line.ring[self.step as usize % line.ring.len()]);
                    (fields[line.output], fields[slot]) = (fields[slot].clone(), fields[line.input].clone());
                }
                Action::Fire { firing, reset } => self.fire(firing, reset),
                Action::Walk(walk) => self.walk(walk),
                Action::Normalise { scaling, factor } => self.normalise(scaling, factor),
                Action::Record(probe) => self.record(*probe, seen, episode),
            }
        }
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

    fn fire(&mut self, firing: &Firing, reset: &Kernel) {
        let population = &self.plan.populations[firing.population];
        if let Some(contest) = firing.contest {
            self.compete(firing, contest);
        }
        self.run(reset);
        let spikes = self.trial.fields[population.fired].iter().map(|&fired| f32::from(fired == TRUE)).collect();
        *self.trial.sent(population.source, self.step) = spikes;
    }

    fn compete(&mut self, firing: &Firing, contest: Contest) {
        let (population, trial) = (&self.plan.populations[firing.population], &mut *self.trial);
        let rivals = (0..trial.fields[population.v].len()).filter(|&n| trial.fields[firing.crossed][n] == TRUE);
        let winner = rivals
            .reduce(|best, n| if trial.real(population.v, n) > trial.real(population.v, best) { n } else { best });
        trial.fields[population.fired].fill(FALSE);
        if let Some(announcement) = contest.announcement {
            trial.fields[announcement.winner][0] = winner.map_or(0, |winner| trial.fields[announcement.tags][winner]);
        }
        if let Some(winner) = winner {
            trial.fields[population.fired][winner] = TRUE;
            if contest.resets_all {
                trial.fields[firing.crossed].fill(TRUE);
            }
        }
    }

    fn record(&self, index: usize, seen: &mut Observations, episode: usize) {
        let (probe, trial) = (&self.plan.probes[index], self.number);
        let (words, step) = (&self.trial.fields[probe.field], probe.every_step().then_some(self.step));
        if !self.plan.phases[self.phase].reads(index) || !probe.is_due(step) {
            return;
        }
        match (probe.kind, &probe.chosen) {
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
