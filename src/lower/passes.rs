//! Takes the planned inputs, populations and projections, and gives the order of an episode as lists of passes.

use super::synapses::programs::{Learning, RuleProgram};
use super::synapses::projections::SynapseParts;
use crate::ir::{Action, Contest, EpisodePasses, Firing, Kernel, Mode, Pass, Passes, Plan, Purpose, Scaling};
use crate::model::{Norm, WinnerTakeAll};

/// `synapses` has the parts of each projection.
pub fn order(plan: &Plan, synapses: &[SynapseParts]) -> Passes {
    let (mut modes, mut passes) = (Vec::<&Mode>::new(), Passes::default());
    for mode in plan.phases.iter().map(|phase| &phase.mode) {
        let place = modes.iter().position(|known| *known == mode).unwrap_or(modes.len());
        if place == modes.len() {
            modes.push(mode);
            passes.modes.push(episode(plan, synapses, mode));
        }
        passes.mode_of_phase.push(place);
    }
    let reading = |(index, rule)| Learning::new(index, rule, modes[0]).on_reading();
    Passes { on_reading: rules(synapses).filter_map(reading).collect(), ..passes }
}

fn rules(synapses: &[SynapseParts]) -> impl Iterator<Item = (usize, &RuleProgram)> {
    synapses.iter().enumerate().filter_map(|(index, parts)| Some((index, parts.rule.as_ref()?)))
}

fn episode(plan: &Plan, synapses: &[SynapseParts], mode: &Mode) -> EpisodePasses {
    let list = || List { plan, synapses, mode, passes: Vec::new() };
    let [mut begin, mut step, mut end, mut close] = [(); 4].map(|()| list());
    plan.resets.iter().for_each(|reset| begin.tape(Purpose::Begin, reset));

    (0..plan.inputs.len()).for_each(|input| step.push(Purpose::Inputs, Action::Input(input)));
    for &population in plan.levels.iter().flatten() {
        plan.populations[population].incoming.iter().for_each(|&projection| step.transmit(projection));
        step.integrate_and_fire(population);
    }
    step.learn();
    step.record(true);

    plan.carryovers(mode).for_each(|(_, carryover)| end.tape(Purpose::End, &carryover.ending));
    end.record(false);

    close.apply_waiting_changes();
    plan.carryovers(mode).for_each(|(_, carryover)| close.tape(Purpose::Close, &carryover.closing));
    EpisodePasses { begin: begin.passes, step: step.passes, end: end.passes, close: close.passes }
}

struct List<'a> {
    plan: &'a Plan,
    synapses: &'a [SynapseParts],
    mode: &'a Mode,
    passes: Vec<Pass>,
}

impl<'a> List<'a> {
    fn learning_rules(&self) -> impl Iterator<Item = (usize, &'a RuleProgram)> + use<'a> {
        let mode = self.mode;
        rules(self.synapses).filter(|(index, _)| mode.learns[*index])
    }

    fn push(&mut self, purpose: Purpose, action: Action) {
        self.passes.push(Pass { purpose, action });
    }

    fn tape(&mut self, purpose: Purpose, kernel: &Kernel) {
        self.push(purpose, Action::Tape(kernel.clone()));
    }

    /// All that happens between a spike's arrival and the target's equations.
    fn transmit(&mut self, index: usize) {
        let parts = &self.synapses[index];
        if let Some(rule) = parts.rule.as_ref().filter(|_| self.mode.learns[index])
            && let Some(eligibility) = &rule.eligibility
        {
            self.push(Purpose::Deliver, Action::CountArrivals { projection: index, counts: rule.arrived });
            self.tape(Purpose::Deliver, &eligibility.kernel);
            let walk = Learning::new(index, rule, self.mode).before_delivery(eligibility);
            self.push(Purpose::Deliver, Action::Walk(walk));
        }
        if let Some(release) = &parts.release {
            self.push(Purpose::Deliver, Action::CountArrivals { projection: index, counts: release.arrived });
            self.tape(Purpose::Deliver, &release.kernel);
        }
        self.push(Purpose::Deliver, Action::Deliver(index));
        if let Some(line) = &parts.pulse_endings {
            self.push(Purpose::Deliver, Action::DelayLine(line.clone()));
        }
    }

    fn integrate_and_fire(&mut self, index: usize) {
        let population = &self.plan.populations[index];
        let dynamics = &population.dynamics[usize::from(self.mode.is_frozen[index])];
        let contest = (dynamics.competition != WinnerTakeAll::Off).then_some(Contest {
            resets_all: dynamics.competition == WinnerTakeAll::ResetAll,
            announcement: population.announcement,
        });
        self.tape(Purpose::Integrate, &dynamics.integrate);
        let firing = Firing { population: index, crossed: dynamics.crossed, contest };
        self.push(Purpose::Integrate, Action::Fire { firing, reset: dynamics.fire.clone() });
    }

    fn learn(&mut self) {
        for (index, rule) in self.learning_rules() {
            // The sources come last, so that an engine can update each row as soon as it has that row's factors.
            self.tape(Purpose::Traces, &rule.target.kernel);
            if rule.eligibility.is_none() {
                self.push(Purpose::Traces, Action::CountArrivals { projection: index, counts: rule.arrived });
            }
            self.tape(Purpose::Traces, &rule.source.kernel);
            self.push(Purpose::Learn, Action::Walk(Learning::new(index, rule, self.mode).on_spikes()));
        }
    }

    /// The probes that look after every step, or else those that look after an episode.
    fn record(&mut self, every_step: bool) {
        let probes = (0..self.plan.probes.len()).filter(|&probe| self.plan.probes[probe].every_step() == every_step);
        let purpose = if every_step { Purpose::Record } else { Purpose::End };
        self.passes.extend(probes.map(|probe| Pass { purpose, action: Action::Record(probe) }));
    }

    fn apply_waiting_changes(&mut self) {
        for (projection, rule) in self.learning_rules() {
            if let Some(walk) = Learning::new(projection, rule, self.mode).on_closing() {
                self.push(Purpose::Close, Action::Walk(walk));
            }
            if let Some(how) = &rule.normalization {
                let (squares, sum, factor, only_where) = (how.norm == Norm::L2, how.sum, how.factor, how.only_where);
                let scaling = Scaling { projection, squares, sum, factor, bounds: [rule.low, rule.high], only_where };
                self.push(Purpose::Close, Action::Normalise { scaling, factor: how.kernel.clone() });
            }
        }
    }
}
