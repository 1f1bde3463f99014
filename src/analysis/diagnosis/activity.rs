//! The checks on how much each neuron fired, and for which samples.

use std::collections::VecDeque;

use super::evidence::{Evidence, Remedy, examined};
use crate::engine::{Engine, Item};
use crate::error::Result;
use crate::ir::{Plan, Population, Projection};
use crate::model::{Classifier, Symptom};

/// One population of a finished run.
#[derive(Clone, Copy)]
pub struct Activity<'a> {
    pub plan: &'a Plan,
    /// Each population's spikes, by trial and neuron.
    pub totals: &'a [Vec<u32>],
    /// Those of [`depths`].
    pub depths: &'a [Option<usize>],
    pub index: usize,
}

/// For each source, the fewest exciting projections that lead to it from an input, if any do.
pub fn depths(plan: &Plan) -> Vec<Option<usize>> {
    let mut excited = vec![Vec::new(); plan.sources.len()];
    for projection in plan.projections.iter().filter(|projection| projection.excites) {
        excited[projection.source].push(plan.populations[projection.target].source);
    }
    let mut depths = vec![None; plan.sources.len()];
    let mut queue = VecDeque::from_iter((0..plan.inputs.len()).map(|input| (input, 0)));
    while let Some((source, depth)) = queue.pop_front() {
        if depths[source].is_none() {
            depths[source] = Some(depth);
            queue.extend(excited[source].iter().map(|target| (*target, depth + 1)));
        }
    }
    depths
}

impl<'a> Activity<'a> {
    fn population(self) -> &'a Population {
        &self.plan.populations[self.index]
    }

    fn name(self) -> &'a str {
        self.plan.population_name(self.index)
    }

    fn size(self) -> usize {
        self.plan.size_of(self.population().v)
    }

    /// Those of the neurons that may fire.
    fn spikes(self, trial: usize) -> impl Iterator<Item = f64> + Clone + 'a {
        let all = self.totals[self.index][trial * self.size()..][..self.size()].iter().enumerate();
        all.filter(move |(neuron, _)| !self.population().mute.get(trial, *neuron)).map(|(_, n)| f64::from(*n))
    }

    /// NaN if none can fire.
    pub fn rate(self, trial: usize) -> f64 {
        self.spikes(trial).sum::<f64>() / self.spikes(trial).count() as f64 / self.plan.seconds()
    }

    fn exciting(self) -> impl Iterator<Item = &'a Projection> + Clone {
        self.population().incoming.iter().map(move |&index| &self.plan.projections[index]).filter(|p| p.excites)
    }

    /// The last projection on the shortest way from an input.
    fn input_path(self) -> Option<&'a Projection> {
        let reached = self.exciting().filter(|projection| self.depths[projection.source].is_some());
        reached.min_by_key(|projection| self.depths[projection.source])
    }

    fn is_biased(self) -> bool {
        self.population().parameter("bias").is_some_and(|bias| bias.values().iter().any(|x| *x > 0.0))
    }

    fn key(self, key: &str) -> String {
        format!("populations.{}.{key}", self.name())
    }

    fn remedy(self, through: Option<&Projection>, [by_scale, by_bias]: [&'static str; 2]) -> Remedy {
        through.map_or((self.key("params.bias"), by_bias), |p| (format!("projections.{}.scale", p.name), by_scale))
    }

    /// The projection that should make it fire.
    fn feeder(self) -> Option<&'a Projection> {
        let from_elsewhere = || self.exciting().find(|projection| projection.source != self.population().source);
        self.input_path().or_else(|| from_elsewhere().filter(|_| !self.is_biased()))
    }

    fn more_drive(self) -> Remedy {
        self.remedy(self.feeder(), ["Raise KEY, which multiplies its weights; try four times as much", "Raise KEY"])
    }

    /// What shares the spikes out among the neurons.
    fn homeostasis(self) -> Remedy {
        let is_kept = !self.population().kept.is_empty() || self.plan.phases.iter().all(|phase| phase.episodes == 1);
        match self.population().parameter("theta_plus") {
            Some(_) if is_kept => (
                self.key("params.theta_plus"),
                "Raise KEY and `tau_theta`, so that a busy neuron's threshold rises more",
            ),
            Some(_) => (
                self.key("keep"),
                "Set KEY to [\"theta\"] and raise `tau_theta`, so that a busy neuron's threshold stays up",
            ),
            None => (
                self.key("model"),
                "Set KEY to \"alif\", with `keep = [\"theta\"]` and a long `tau_theta`, so that a busy neuron's threshold rises",
            ),
        }
    }

    fn add(
        self,
        evidence: &mut Evidence,
        symptom: Symptom,
        message: &str,
        remedy: Remedy,
        check: impl Fn(usize) -> Option<f64>,
    ) {
        let message = message.replace("NAME", &format!("`{}`", self.name()));
        evidence.add(self.plan, symptom, self.name(), message, remedy, examined(self.plan).map(check));
    }

    pub fn check_rates(self, evidence: &mut Evidence) {
        self.check_silence(evidence);
        self.check_saturation(evidence);
        self.check_shares(evidence);
    }

    /// Whether it fires too little, or not at all.
    fn check_silence(self, evidence: &mut Evidence) {
        let (plan, population) = (self.plan, self.population());
        let sender = self.feeder().and_then(|feeder| feeder.source.checked_sub(plan.inputs.len()));
        let sender = sender.map(|index| Self { index, ..self });
        if let Some(sender) = sender {
            let message = format!("NAME fires at #% of the rate of `{}`, which drives it", sender.name());
            // A layer of a `shape` often fires sparsely by design.
            let least = if plan.sources[population.source].shape.is_some() { 0.0 } else { 0.001 };
            self.add(evidence, Symptom::DiesOut, &message, self.more_drive(), |trial| {
                Some(self.rate(trial) / sender.rate(trial)).filter(|share| *share <= least)
            });
        }
        // Only the first silent layer is to blame.
        let is_reached = self.input_path().is_some() || self.is_biased();
        self.add(evidence, Symptom::Silent, "NAME never fired (# Hz)", self.more_drive(), |trial| {
            let is_blamed = sender.is_none_or(|sender| !is_reached && sender.rate(trial) == 0.0);
            Some(self.rate(trial)).filter(|rate| *rate == 0.0 && is_blamed)
        });
    }

    fn check_saturation(self, evidence: &mut Evidence) {
        let (plan, population) = (self.plan, self.population());
        let recurrent = self.exciting().find(|projection| projection.source == population.source);
        let less = ["Lower KEY, which multiplies its weights; try a quarter", "Lower KEY"];
        let less_drive = self.remedy(recurrent.or(self.feeder()), less);
        self.add(
            evidence,
            Symptom::Saturated,
            "NAME fires at # Hz, about as fast as `dt` and `t_ref` allow",
            less_drive,
            |trial| {
                let t_ref = population.parameter("t_ref").map_or(0.0, |t_ref| t_ref.get(trial, 0));
                Some(self.rate(trial)).filter(|rate| *rate > (0.7 * 1000.0 / (t_ref + plan.dt)).max(100.0))
            },
        );
    }

    /// Whether few neurons fire nearly all of its spikes.
    fn check_shares(self, evidence: &mut Evidence) {
        let (plan, population) = (self.plan, self.population());
        let share_of_winner = |trial| {
            let (spikes, limit) = (self.spikes(trial), if self.size() < 10 { 0.9 } else { 0.5 });
            let (all, most) = (spikes.clone().sum::<f64>(), spikes.clone().fold(0.0, f64::max));
            Some(most / all).filter(|share| *share > limit && all >= 50.0 && spikes.count() > 1)
        };
        let is_shared_out =
            population.competes() || population.incoming.iter().any(|&p| plan.projections[p].rule.is_some());
        if is_shared_out {
            self.add(
                evidence,
                Symptom::OneWinner,
                "one neuron of NAME fired #% of its spikes",
                self.homeostasis(),
                share_of_winner,
            );
        }
        let remedy = if is_shared_out { self.homeostasis() } else { self.more_drive() };
        self.add(
            evidence,
            Symptom::DeadNeurons,
            "#% of the neurons of NAME never fired, while the others fired often",
            remedy,
            |trial| {
                let spikes = self.spikes(trial);
                let (size, alive) = (spikes.clone().count() as f64, spikes.clone().filter(|n| *n > 0.0).count() as f64);
                let is_explained = plan.sources[population.source].shape.is_some()
                    || is_shared_out && share_of_winner(trial).is_some();
                Some((size - alive) / size)
                    .filter(|dead| *dead > 0.3 && size >= 10.0 && spikes.sum::<f64>() / alive >= 20.0 && !is_explained)
            },
        );
    }

    pub fn check_answers(self, engine: &mut dyn Engine, evidence: &mut Evidence) -> Result<()> {
        let plan = self.plan;
        let Some((survey, fields)) = plan.survey.as_ref().zip(self.population().answers) else { return Ok(()) };
        let [low, high] = fields.map(|field| engine.read(Item::Field(field), 0..plan.trials));
        let answers =
            Vec::from_iter(low?.into_iter().zip(high?).map(|(low, high)| u64::from(high) << 32 | u64::from(low)));
        let answering =
            |trial: usize| answers[trial * self.size()..][..self.size()].iter().copied().filter(|bits| *bits != 0);
        let answered = |trial| f64::from(answering(trial).fold(0, |any, bits| any | bits).count_ones());
        let shown = format!("the last {} samples of `{}`", survey.episodes.len(), plan.phases[survey.phase].name);

        self.add(
            evidence,
            Symptom::Unanswered,
            &format!("#% of {shown} evoked no spike in NAME"),
            self.more_drive(),
            |trial| {
                Some(1.0 - answered(trial) / survey.episodes.len() as f64)
                    .filter(|share| *share > 0.2 && self.rate(trial) > 0.0)
            },
        );
        let remedy = match self.population().competes() {
            true => (
                self.key("winner_take_all"),
                "Set KEY to \"reset_all\" and weaken the input, so that few neurons get to fire",
            ),
            false => (
                self.key("winner_take_all"),
                "Set KEY to \"reset_all\", and let thresholds adapt (`alif`, `theta_plus`), so that the neurons share out the samples",
            ),
        };
        // A classifier can still tell samples apart by how often each neuron fires.
        let is_counted = plan
            .readout
            .as_ref()
            .is_some_and(|readout| readout.population == self.index && readout.classifier != Classifier::Vote);
        let message = format!(
            "the neurons of NAME answer the same samples: each fired for #% of those that any did, among {shown}"
        );
        self.add(evidence, Symptom::SameAnswers, &message, remedy, |trial| {
            let (neurons, answers) = (answering(trial).count(), answering(trial).map(u64::count_ones).sum::<u32>());
            Some(f64::from(answers) / neurons as f64 / answered(trial))
                .filter(|share| *share > 0.9 && neurons > 1 && !is_counted)
        });
        Ok(())
    }
}
