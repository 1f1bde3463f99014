//! An episode as stages of tasks. The tasks of a stage are independent; a schedule decides who runs them.

use super::layout::{Piece, walks_spikes};
use super::library::{INTEGRATE_FIRE_RESET, Library, TRACE_DECAY};
use crate::engine::Schedule;
use crate::model::{Norm, WinnerTakeAll};
use crate::plan::{Drive, InitialWeights, NORM_BLOCK, ProbeKind, Role, Threshold};

/// A WGSL function to call for each of some elements of each lane.
pub struct Task {
    pub function: String,
    pub elements: usize,
    /// The most loop iterations in one call, exits included.
    pub loops: usize,
    /// The buffer of weights that it uses.
    pub bank: usize,
}

pub type Stage = Vec<Task>;

pub struct Stages {
    pub begin: Stage,
    pub step: Vec<Stage>,
    pub end: Stage,
}

impl Task {
    fn named(function: String, elements: usize) -> Self {
        Self { function, elements, loops: 0, bank: 0 }
    }

    fn looping(self, loops: usize) -> Self {
        Self { loops, ..self }
    }

    fn on(self, piece: &Piece) -> Self {
        Self { bank: piece.bank, ..self }
    }
}

impl<'a> Library<'a> {
    fn task(&mut self, elements: usize, body: &str) -> Task {
        Task::named(self.anonymous(body), elements)
    }

    /// A projection's pieces, each with the name of its constant.
    fn pieces(&self, projection: usize) -> impl Iterator<Item = (String, &'a Piece)> + use<'a> {
        let pieces = self.layout.pieces[projection].iter().enumerate();
        pieces.map(move |(number, piece)| (format!("synapses_{projection}_{number}"), piece))
    }

    fn is_unrolled(&self) -> bool {
        self.layout.schedule == Schedule::Thread
    }

    pub fn stages(&mut self, frozen: bool) -> Stages {
        let plan = self.plan;
        let mut begin: Stage =
            plan.resets.iter().map(|k| self.task(plan.groups[k.group].size, &self.tape(k))).collect();
        begin.push(self.task(1, &self.empty_lists("0u")));

        let mut step = vec![(0..plan.inputs.len()).map(|input| self.input(input)).collect()];
        for level in &plan.levels {
            let mut stages: [Stage; 4] = Default::default();
            level.iter().for_each(|&population| self.population(population, frozen, &mut stages));
            step.extend(stages);
        }
        let contests = plan.populations.iter().enumerate().filter(|(_, p)| p.competition != WinnerTakeAll::Off);
        let contests: String = contests.map(|(index, _)| format!("end_contest(population_{index}); ")).collect();
        let mut traces =
            vec![self.task(1, &format!("count_step(); {contests}{}", self.empty_lists("step_number + 1u")))];
        let (mut learning, mut end) = (Vec::new(), Vec::new());
        for (index, ..) in plan.rules().filter(|_| !frozen) {
            traces.extend(self.traces(index));
            learning.extend(self.learning(index));
            end.extend(self.normalisation(index));
        }
        for (index, probe) in plan.probes.iter().enumerate() {
            let field = self.layout.fields[probe.field];
            let (stage, body) = match probe.kind {
                ProbeKind::Spikes => (&mut traces, format!("record_spike({index}u, {field}, element);")),
                ProbeKind::State => (&mut traces, format!("record_word({index}u, {field}, tick(), element);")),
                ProbeKind::Counts => (&mut end, format!("record_word({index}u, {field}, episode, element);")),
            };
            stage.push(self.task(field.size, &body));
        }
        step.extend([traces, learning]);
        step.retain(|stage: &Stage| !stage.is_empty());
        Stages { begin, step, end }
    }

    fn empty_lists(&self, step: &str) -> String {
        let listed = self.layout.sources.iter().enumerate().filter(|(_, regions)| regions.lists.size > 0);
        listed.map(|(source, _)| format!("empty_list(source_{source}, {step}); ")).collect()
    }

    fn input(&mut self, input: usize) -> Task {
        let (source, fields) = (&self.plan.sources[input], &self.layout.fields);
        let stream = self.layout.script.streamed.partition_point(|streamed| *streamed < input);
        let send = |x: &str| format!("send(source_{input}, element, {x});");
        let (body, loops) = match &self.plan.inputs[input] {
            Drive::Spikes(_) => (send(&format!("table_count({stream}u, element)")), source.size.ilog2() as usize + 3),
            Drive::Values(_) => (send(&format!("analog_value({stream}u, element)")), 0),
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
        self.task(source.size, &body).looping(loops)
    }

    /// Adds to the stages that deliver, integrate, find the winner and let it fire.
    fn population(&mut self, index: usize, frozen: bool, [deliver, integrate, claim, fire]: &mut [Stage; 4]) {
        let population = &self.plan.populations[index];
        let (size, dynamics) = (self.plan.size_of(population.v), &population.dynamics[usize::from(frozen)]);
        let (mut receive, mut loops) = (String::new(), 0);
        for &projection in &population.incoming {
            let (call, walk) = self.delivery(projection, deliver);
            receive += &call;
            loops += walk;
        }
        self.function(&format!("receive_{index}"), &receive);
        self.function(&format!("integrate_{index}"), &self.tape(&dynamics.integrate));
        self.function(&format!("reset_{index}"), &self.tape(&dynamics.fire));
        self.instantiate(INTEGRATE_FIRE_RESET, index);
        if population.competition == WinnerTakeAll::Off {
            return integrate.push(Task::named(format!("integrate_fire_reset_{index}"), size).looping(loops));
        }
        integrate.push(Task::named(format!("integrate_and_bid_{index}"), size).looping(loops));
        claim.push(self.task(size, &format!("claim(population_{index}, element);")));
        fire.push(Task::named(format!("fire_winner_{index}"), size));
    }

    /// Adds the work that must come before integration to `stage`. Returns what is left for each target to do, which
    /// is all of it where that saves the stage, and the loop iterations in that.
    fn delivery(&mut self, index: usize, stage: &mut Stage) -> (String, usize) {
        let (projection, first) = (&self.plan.projections[index], format!("synapses_{index}_0"));
        let (walks, shares) =
            (walks_spikes(self.plan, projection), self.layout.shares(projection.targets, projection.sources));
        let collect = (format!("collect({first}, element); "), 0);
        if walks && self.is_unrolled() {
            let row = |row| {
                let synapses: String =
                    (0..projection.targets).map(|c| format!("deliver_synapse({first}, {row}u, {c}u, x); ")).collect();
                format!(
                    "{{ let x = arrival({first}.source, {first}.delay, {row}u); if bits(x) != 0u {{ {synapses}}} }}\n"
                )
            };
            stage.push(self.task(1, &(0..projection.sources).map(row).collect::<String>()));
            return collect;
        }
        let (function, shares, loops) =
            match (walks, projection.is_dense(), self.plan.sources[projection.source].analog) {
                (true, ..) if shares > 1 => ("deliver_share", shares, projection.sources.div_ceil(shares) + 2),
                (true, ..) => ("deliver_spikes", 1, projection.sources + 2),
                (_, true, _) => ("deliver_values", 1, projection.sources + 2),
                (.., true) => ("deliver_values_one_to_one", 1, 0),
                _ => ("deliver_spikes_one_to_one", 1, 0),
            };
        if shares == 1 && self.layout.banks.len() == 1 {
            return (format!("{function}({first}, element); "), loops);
        }
        for (name, piece) in self.pieces(index) {
            stage.push(
                self.task(piece.columns * shares, &format!("{function}({name}, element);")).looping(loops).on(piece),
            );
        }
        if shares > 1 { collect } else { Default::default() }
    }

    fn traces(&mut self, index: usize) -> Stage {
        let projection = &self.plan.projections[index];
        let Some(rule) = &projection.rule else { return Vec::new() };
        self.function(&format!("source_factors_{index}"), &self.tape(&rule.source.kernel));
        self.function(&format!("target_factors_{index}"), &self.tape(&rule.target.kernel));
        self.instantiate(TRACE_DECAY, index);
        // One thread decays each source just before it updates that row, so that the factors need few registers.
        let with_rows = self.is_unrolled() && projection.is_dense();
        let sources = (!with_rows).then(|| Task::named(format!("decay_source_traces_{index}"), projection.sources));
        sources.into_iter().chain([Task::named(format!("decay_target_traces_{index}"), projection.targets)]).collect()
    }

    fn learning(&mut self, index: usize) -> Stage {
        let projection = &self.plan.projections[index];
        let (sources, targets) = (projection.sources, projection.targets);
        let depresses = projection.rule.as_ref().is_some_and(|rule| rule.depresses);
        let mut stage = Vec::new();
        for (name, piece) in self.pieces(index) {
            let call = |function: &str, rest: &str| format!("{function}({name}, rule_{index}, {rest}); ");
            if !projection.is_dense() {
                stage.push(self.task(piece.columns, &call("learn_one_to_one", "element")).on(piece));
            } else if self.is_unrolled() {
                let fired: String =
                    (0..targets).map(|c| format!("fired |= load(rule_{index}.targets.latest, {c}u); ")).collect();
                let row = |row| {
                    let synapses: String =
                        (0..targets).map(|c| call("learn_synapse", &format!("{row}u, {c}u"))).collect();
                    format!(
                        "decay_source_traces_{index}({row}u);
                        if (fired | load(rule_{index}.arrived, {row}u)) != 0u {{ {synapses}}}\n"
                    )
                };
                stage.push(
                    self.task(1, &format!("var fired = 0u; {fired}\n{}", (0..sources).map(row).collect::<String>())),
                );
            } else {
                if depresses {
                    let shares = self.layout.shares(targets, sources);
                    let rows = self.task(piece.columns * shares, &call("learn_rows", "element"));
                    stage.push(rows.looping(sources.div_ceil(shares) + 2).on(piece));
                }
                let shares = self.layout.shares(sources, targets);
                let columns = self.task(sources * shares, &call("learn_columns", &format!("{shares}u, element")));
                stage.push(columns.looping(targets.div_ceil(shares) + 2).on(piece));
            }
        }
        stage
    }

    fn normalisation(&mut self, index: usize) -> Stage {
        let (projection, fields) = (&self.plan.projections[index], &self.layout.fields);
        let Some(how) = projection.rule.as_ref().and_then(|rule| rule.normalization.as_ref()) else {
            return Vec::new();
        };
        let (tape, squares) = (self.anonymous(&self.tape(&how.kernel)), how.norm == Norm::L2);
        let (sum, factor) = (fields[how.sum], fields[how.factor]);
        let chosen = how.only_where.map_or("true".into(), |field| format!("load({}, neuron) != 0u", fields[field]));
        let loops = 2 * projection.sources + 3 * projection.sources.div_ceil(NORM_BLOCK) + 4;
        let pieces = self.pieces(index);
        let task = |(name, piece): (String, &Piece)| {
            let body = format!(
                "let neuron = {name}.first_target + element;
                if {chosen} {{
                    measure_column({name}, {squares}, {sum}, element);
                    {tape}(neuron);
                    rescale_column({name}, rule_{index}, {factor}, element);
                }}"
            );
            self.task(piece.columns, &body).looping(loops).on(piece)
        };
        pieces.map(task).collect()
    }

    /// The stages that draw the weights, make the replicas and merge them.
    pub fn setup(&mut self) -> [Stage; 3] {
        let [mut draw, mut fork, mut join]: [Stage; 3] = Default::default();
        for (index, projection) in self.plan.projections.iter().enumerate() {
            let InitialWeights::Drawn(kernel) = &projection.weights else { continue };
            let tape = self.anonymous(&self.tape(kernel));
            for (name, piece) in self.pieces(index) {
                let body = format!("{tape}(aim_draw({name}, element)); store_draw({name}, element);");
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
