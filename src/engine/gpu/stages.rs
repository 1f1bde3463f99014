//! An episode as stages of tasks. The tasks of a stage are independent; a schedule decides who runs them.

use super::layout::Region;
use super::library::{INTEGRATE_FIRE_RESET, Library};
use super::pieces::Piece;
use crate::ir::{Drive, InitialWeights, ProbeKind, Role, Threshold, WinnerTakeAll};

/// A WGSL function to call for each of some elements of each lane.
pub struct Task {
    pub function: String,
    pub elements: usize,
    /// The most loop iterations in one call, exits included.
    pub loops: usize,
    /// The buffer of weights that it uses.
    pub bank: usize,
    pub scope: Scope,
}

/// What a task of a step depends on, which places it in a window. Each number is a population's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Its own earlier steps.
    Input,
    /// Those and the arrivals.
    Sources,
    /// The arrivals alone.
    Arrivals,
    /// The weights onto a slice, before its neurons' step.
    IntoSlice(usize),
    /// One neuron.
    Neurons(usize),
    /// The weights onto a slice, after its neurons' step.
    OfSlice(usize),
}

pub type Stage = Vec<Task>;

pub struct Stages {
    pub begin: Stage,
    /// Each with its name in a profile.
    pub step: Vec<(&'static str, Stage)>,
    pub end: Stage,
    pub close: Vec<Stage>,
}

impl Task {
    pub fn named(function: String, elements: usize) -> Self {
        Self { function, elements, loops: 0, bank: 0, scope: Scope::Sources }
    }

    pub fn within(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    pub fn looping(self, loops: usize) -> Self {
        Self { loops, ..self }
    }

    pub fn on(self, piece: &Piece) -> Self {
        Self { bank: piece.bank, ..self }
    }
}

impl Library<'_> {
    pub fn task(&mut self, elements: usize, body: &str) -> Task {
        Task::named(self.anonymous(body), elements)
    }

    pub fn stages(&mut self) -> Stages {
        let plan = self.plan;
        let mut begin: Stage =
            plan.resets.iter().map(|k| self.task(plan.groups[k.group].size, &self.tape(k))).collect();
        let window = self.layout.window;
        // All of them, since a restored episode goes on at any step.
        let slots = self.layout.sources.iter().map(|regions| regions.lengths.size).fold(1, usize::max);
        begin.push(self.task(slots, &self.empty_lists("element")));

        let mut step = vec![("inputs", Stage::from_iter((0..plan.inputs.len()).map(|input| self.input(input))))];
        for level in &plan.levels {
            let mut stages: [Stage; 6] = Default::default();
            level.iter().for_each(|&population| self.population(population, &mut stages));
            step.extend(["release", "refresh", "deliver", "integrate", "claim", "fire"].into_iter().zip(stages));
        }
        let contests = plan.populations.iter().enumerate().filter(|(_, p)| p.competes());
        let contests: String = contests.map(|(index, _)| format!("end_contest(population_{index}); ")).collect();
        let mut traces =
            vec![self.task(
                1,
                &format!("count_step(); {contests}{}", self.empty_lists(&format!("step_number + {window}u"))),
            )];
        let [mut learning, mut end, mut weights_close, mut neurons_close]: [Stage; 4] = Default::default();
        for (_, carryover) in plan.carryovers(self.mode) {
            end.push(self.task(plan.size_of(carryover.recent), &self.tape(&carryover.ending)));
            neurons_close.push(self.task(plan.size_of(carryover.recent), &self.tape(&carryover.closing)));
        }
        for (index, ..) in plan.learning(self.mode) {
            traces.extend(self.traces(index));
            learning.extend(self.learning(index));
            weights_close.extend(self.closing(index));
        }
        for (index, probe) in plan.probes.iter().enumerate() {
            let field = self.layout.fields[probe.field];
            let (stage, body) = match probe.kind {
                ProbeKind::Spikes => (&mut traces, format!("record_spike({index}u, {field}, element);")),
                ProbeKind::State => {
                    let places =
                        probe.chosen.as_ref().map_or(Region::default(), |chosen| self.layout.fields[chosen.places]);
                    (
                        &mut traces,
                        format!(
                            "record_state({index}u, {field}, {}u, {places}, {}u, element);",
                            probe.every,
                            probe.width(plan)
                        ),
                    )
                }
                ProbeKind::Counts => (
                    &mut end,
                    format!("record_word({index}u, episode, {}u, element, load({field}, element));", field.size),
                ),
            };
            stage.push(self.task(field.size, &body).within(Scope::Neurons(probe.population)));
        }
        step.extend([("traces and recording", traces), ("learn", learning)]);
        step.retain(|(_, stage)| !stage.is_empty());
        let close = [weights_close, neurons_close].into_iter().filter(|stage| !stage.is_empty()).collect();
        Stages { begin, step, end, close }
    }

    fn empty_lists(&self, step: &str) -> String {
        let listed = self.layout.sources.iter().enumerate().filter(|(_, regions)| regions.lists.size > 0);
        listed.map(|(source, _)| format!("empty_list(source_{source}, {step}); ")).collect()
    }

    fn input(&mut self, input: usize) -> Task {
        let (source, fields) = (&self.plan.sources[input], &self.layout.fields);
        let stream = self.stream(input);
        let send = |x: &str| format!("send(source_{input}, element, {x});");
        let (body, loops) = match &self.plan.inputs[input] {
            Drive::Spikes => (send(&format!("table_count({stream}u, element)")), source.size.ilog2() as usize + 3),
            Drive::Computed(kernel) => (self.tape(kernel) + &send("real(results[0])"), 0),
            Drive::Fed(field) => (send(&format!("take_fed({}, element, {})", fields[*field], source.analog)), 0),
            Drive::Poisson(poisson) => {
                let mut below = poisson.thresholds.iter().map(|threshold| match *threshold {
                    Threshold::Constant(bits) => format!("(word < {bits}u)"),
                    Threshold::Field(field) => format!("(word < load({}, element))", fields[field]),
                });
                let fires = below.next().unwrap_or_default();
                let more: String = below.map(|below| format!("count += i32{below}; ")).collect();
                let count = format!("let word = random_word(); var count = 0;\nif {fires} {{ count = 1; {more}}}\n");
                (self.tape(&poisson.draw) + &count + &send("f32(count)"), 0)
            }
        };
        self.task(source.size, &body).looping(loops).within(Scope::Input)
    }

    /// Adds to the stages that release, refresh, deliver, integrate, find the winner and let it fire.
    fn population(&mut self, index: usize, [release, refresh, deliver, integrate, claim, fire]: &mut [Stage; 6]) {
        let population = &self.plan.populations[index];
        let (size, dynamics) =
            (self.plan.size_of(population.v), &population.dynamics[usize::from(self.mode.is_frozen[index])]);
        let (mut receive, mut loops) = (String::new(), 0);
        for &projection in &population.incoming {
            release.extend(self.release(projection));
            self.refresh(projection, release, refresh);
            let (call, walk) = self.delivery(projection, deliver);
            receive += &call;
            loops += walk;
        }
        self.function(&format!("receive_{index}"), &receive);
        self.function(&format!("integrate_{index}"), &self.tape(&dynamics.integrate));
        self.function(&format!("reset_{index}"), &self.tape(&dynamics.fire));
        self.instantiate(INTEGRATE_FIRE_RESET, index);
        if dynamics.competition == WinnerTakeAll::Off {
            let task = Task::named(format!("integrate_fire_reset_{index}"), size);
            return integrate.push(task.looping(loops).within(Scope::Neurons(index)));
        }
        integrate.push(Task::named(format!("integrate_and_bid_{index}"), size).looping(loops));
        claim.push(self.task(size, &format!("claim(population_{index}, element);")));
        fire.push(Task::named(format!("fire_winner_{index}"), size));
    }

    /// The stages that draw the weights, make the replicas and merge them.
    pub fn setup(&mut self) -> [Stage; 3] {
        let [mut draw, mut fork, mut join]: [Stage; 3] = Default::default();
        for (index, projection) in self.plan.projections.iter().enumerate() {
            let InitialWeights::Drawn(kernel) = &projection.weights else { continue };
            let tape = self.anonymous(&self.tape(kernel));
            for (name, piece) in self.pieces(index) {
                let body =
                    format!("if draws({name}) {{ {tape}(aim_draw({name}, element)); store_draw({name}, element); }}");
                draw.push(self.task(piece.matrix.size, &body).on(piece));
            }
        }
        for (field, region) in self.plan.fields.iter().zip(&self.layout.fields).filter(|_| self.layout.replicas > 1) {
            let is_tally = field.role == Role::Tally;
            if field.role != Role::Scratch {
                fork.push(self.task(region.size, &format!("fork({region}, {is_tally}, element);")));
            }
            if is_tally {
                join.push(self.task(region.size, &format!("join({region}, element);")));
            }
        }
        [draw, fork, join]
    }
}
