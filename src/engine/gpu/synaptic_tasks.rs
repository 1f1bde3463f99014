//! The tasks of a projection: delivery, learning and closing.

use super::layout::walks_spikes;
use super::library::{Library, TRACE_DECAY};
use super::pieces::Piece;
use super::stages::{Scope, Stage, Task};
use super::teams::Team;
use super::window::{SLICE, SLICE_TEAM};
use crate::engine::Schedule;
use crate::ir::{FieldId, NORM_BLOCK, Norm, Projection, Update, Wiring};

/// Each branch, with the place and the target of each of its synapses.
fn by_branch(projection: &Projection) -> Vec<(usize, Vec<(usize, usize)>)> {
    let mut branches: Vec<_> = (0..projection.branches()).map(|branch| (branch, Vec::new())).collect();
    projection.in_order().for_each(|(branch, place)| branches[branch].1.push((place, projection.target_of(place))));
    branches
}

fn targets_of(projection: &Projection, piece: &Piece) -> usize {
    projection.convolution().map_or(piece.columns, |_| projection.targets)
}

impl<'a> Library<'a> {
    /// A projection's pieces, each with the name of its constant.
    pub fn pieces(&self, projection: usize) -> impl Iterator<Item = (String, &'a Piece)> + use<'a> {
        let pieces = self.layout.pieces[projection].iter().enumerate();
        pieces.map(move |(number, piece)| (format!("synapses_{projection}_{number}"), piece))
    }

    /// Whether one thread has a statement for each synapse of the projection.
    fn is_unrolled(&self, projection: &Projection) -> bool {
        self.layout.schedule == Schedule::Thread && walks_spikes(self.plan, projection)
    }

    /// The task that delivers, or else learns at, the arrivals of each slice, if the projection needs slices.
    fn slice_walk(&mut self, index: usize, learns: bool) -> Option<Task> {
        let projection = &self.plan.projections[index];
        let is_sliced = self.layout.window > 1 && projection.rule.is_some() && self.mode.learns[index];
        let team = (is_sliced && walks_spikes(self.plan, projection)).then(|| Team::of_slice(projection))?;
        let body = format!("walk_slice(synapses_{index}_0, rule_{index}, {learns}, {}u, element);", team.width);
        let scope = if learns { Scope::OfSlice } else { Scope::IntoSlice };
        Some(self.task(SLICE_TEAM, &body).looping(team.loops).within(scope(projection.target)))
    }

    pub fn release(&mut self, index: usize) -> Option<Task> {
        let (projection, piece) = (&self.plan.projections[index], &self.layout.pieces[index][0]);
        let release = projection.release.as_ref()?;
        let arrive = format!("note_arrival(synapses_{index}_0, {}, element);\n", self.layout.fields[release.arrived]);
        Some(self.task(projection.branches(), &(arrive + &self.tape(&release.kernel))).on(piece))
    }

    /// Adds the tape that finds the branches which are due to the `first` stage, and their refresh to the `second`.
    pub fn refresh(&mut self, index: usize, first: &mut Stage, second: &mut Stage) {
        let (projection, pieces) = (&self.plan.projections[index], &self.layout.pieces[index]);
        let learning = projection.rule.as_ref().filter(|_| self.mode.learns[index]);
        let Some(eligibility) = learning.and_then(|rule| rule.eligibility.as_ref()) else { return };
        let arrive = format!("note_arrival(synapses_{index}_0, rule_{index}.arrived, element);\n");
        first.push(self.task(projection.branches(), &(arrive + &self.tape(&eligibility.kernel))).on(&pieces[0]));
        let fan_out = projection.stored_weights() / projection.branches();
        let width = if self.layout.schedule == Schedule::Plain { fan_out.next_power_of_two().min(32) } else { 1 };
        let longest = projection
            .sparse()
            .map_or(fan_out, |sparse| (0..sparse.branches()).map(|b| sparse.branch(b).len()).fold(0, usize::max));
        for (name, piece) in self.pieces(index) {
            let task =
                self.task(projection.branches() * width, &format!("refresh({name}, rule_{index}, {width}u, element);"));
            second.push(task.looping(longest.div_ceil(width) + 2).on(piece));
        }
    }

    /// Adds the work that must come before integration to `stage`. Returns what is left for each target to do, which
    /// is all of it where that saves the stage, and the loop iterations in that.
    pub fn delivery(&mut self, index: usize, stage: &mut Stage) -> (String, usize) {
        let (projection, fields) = (&self.plan.projections[index], &self.layout.fields);
        let (mut rest, loops) = self.summation(index, stage);
        if let Some(echo) = &projection.echo {
            let (first, length, heard) = (fields[echo.ring[0]], echo.ring.len(), fields[echo.heard]);
            let call = |slot: &str| format!("echo(synapses_{index}_0, {first}, {slot}, {heard}, element); ");
            rest += &match self.layout.schedule {
                Schedule::Thread => (0..length)
                    .map(|k| format!("if step_number % {length}u == {k}u {{ {}}}\n", call(&format!("{k}u"))))
                    .collect(),
                _ => call(&format!("step_number % {length}u")),
            };
        }
        (rest, loops)
    }

    fn summation(&mut self, index: usize, stage: &mut Stage) -> (String, usize) {
        let (projection, first) = (&self.plan.projections[index], format!("synapses_{index}_0"));
        let (walks, team) = (walks_spikes(self.plan, projection), self.layout.teams[index]);
        let collect = (format!("collect({first}, element); "), 0);
        if let Some(task) = self.slice_walk(index, false) {
            stage.push(task);
            return collect;
        } else if self.is_unrolled(projection) {
            let branch = |(branch, synapses): (usize, Vec<(usize, usize)>)| {
                let calls = synapses.iter().map(|(at, to)| format!("deliver_synapse({first}, {at}u, {to}u, x); "));
                format!(
                    "{{ let x = released({first}, {branch}u); if bits(x) != 0u {{ {}}} }}\n",
                    String::from_iter(calls)
                )
            };
            stage.push(self.task(1, &by_branch(projection).into_iter().map(branch).collect::<String>()));
            return collect;
        }
        let is_analog = self.plan.sources[projection.source].analog;
        if self.layout.schedule == Schedule::Thread
            && !matches!(projection.wiring, Wiring::OneToOne | Wiring::Convolution(_))
        {
            let (mut branches, mut sums) = (by_branch(projection), vec![String::new(); projection.targets]);
            branches.sort_by_key(|(branch, _)| branch % projection.delays.len());
            for (branch, (at, to)) in
                branches.iter().flat_map(|(branch, own)| own.iter().map(move |synapse| (branch, synapse)))
            {
                sums[*to] += &format!("sum = add_value({first}, sum, Entry({branch}u, {at}u)); ");
            }
            let target =
                |(to, sum)| format!("{{ var sum = guard(0.0); {sum}store({first}.received, {to}u, bits(sum)); }}\n");
            stage.push(self.task(1, &sums.iter().enumerate().map(target).collect::<String>()));
            return Default::default();
        }
        let (function, is_split) = match (walks, projection.sparse().is_some(), projection.is_dense()) {
            (true, true, _) => ("deliver_branches", true),
            (true, ..) if team.shares > 1 => ("deliver_share", true),
            (true, ..) => ("deliver_spikes", false),
            _ if projection.convolution().is_some() => {
                (if is_analog { "convolve_values" } else { "convolve_spikes" }, false)
            }
            (_, false, false) if is_analog => ("deliver_values_one_to_one", false),
            (_, false, false) => ("deliver_spikes_one_to_one", false),
            _ => ("deliver_values", false),
        };
        let loops = if walks { team.loops } else { projection.largest_fan_in() + 2 };
        if !is_split && self.layout.banks.len() == 1 {
            return (format!("{function}({first}, element); "), loops);
        }
        for (name, piece) in self.pieces(index) {
            let elements = if walks { team.invocations(projection, piece) } else { targets_of(projection, piece) };
            let task = self.task(elements, &format!("{function}({name}, element);"));
            stage.push(task.looping(loops).on(piece).within(Scope::Arrivals));
        }
        if is_split { collect } else { Default::default() }
    }

    pub fn traces(&mut self, index: usize) -> Stage {
        let projection = &self.plan.projections[index];
        let Some(rule) = &projection.rule else { return Vec::new() };
        self.function(&format!("source_factors_{index}"), &self.tape(&rule.source.kernel));
        self.function(&format!("target_factors_{index}"), &self.tape(&rule.target.kernel));
        self.instantiate(TRACE_DECAY, index);
        let sources = Task::named(format!("decay_source_traces_{index}"), projection.branches());
        // One thread decays each source just before it updates that row, so that the factors need few registers.
        let sources = (!self.is_unrolled(projection)).then(|| sources.on(&self.layout.pieces[index][0]));
        let targets = Task::named(format!("decay_target_traces_{index}"), projection.targets);
        sources.into_iter().chain([targets.within(Scope::Neurons(projection.target))]).collect()
    }

    pub fn learning(&mut self, index: usize) -> Stage {
        let (projection, team) = (&self.plan.projections[index], self.layout.teams[index]);
        let (sources, targets) = (projection.sources, projection.targets);
        let acts_on_arrival = projection.rule.as_ref().is_some_and(|rule| rule.acts_on_arrival);
        if let Some(rows) = self.slice_walk(index, true) {
            let columns =
                self.task(SLICE_TEAM, &format!("learn_slice_columns(synapses_{index}_0, rule_{index}, element);"));
            let loops = SLICE * (projection.largest_fan_in().div_ceil(SLICE_TEAM) + 2) + 1;
            let columns = columns.looping(loops).within(rows.scope);
            return acts_on_arrival.then_some(rows).into_iter().chain([columns]).collect();
        }
        let mut stage = Vec::new();
        for (name, piece) in self.pieces(index) {
            let call = |function: &str, rest: &str| format!("{function}({name}, rule_{index}, {rest}); ");
            if !walks_spikes(self.plan, projection) {
                let function = if projection.convolution().is_some() { "learn_window" } else { "learn_one_to_one" };
                stage.push(
                    self.task(targets_of(projection, piece), &call(function, "element"))
                        .looping(projection.rows() + 2)
                        .on(piece)
                        .within(Scope::Neurons(projection.target)),
                );
                continue;
            }
            if self.is_unrolled(projection) {
                let fired: String =
                    (0..targets).map(|c| format!("fired |= load(rule_{index}.targets.latest, {c}u); ")).collect();
                let branch = |(branch, synapses): (usize, Vec<(usize, usize)>)| {
                    let calls = synapses.iter().map(|(at, to)| call("learn", &format!("{at}u, {branch}u, {to}u")));
                    format!(
                        "decay_source_traces_{index}({branch}u);
                        if (fired | load(rule_{index}.arrived, {branch}u)) != 0u {{ {}}}\n",
                        String::from_iter(calls)
                    )
                };
                let branches: String = by_branch(projection).into_iter().map(branch).collect();
                stage.push(self.task(1, &format!("var fired = 0u; {fired}\n{branches}")));
                continue;
            }
            let is_sparse = piece.wires.is_some();
            if acts_on_arrival {
                let body = call(if is_sparse { "learn_branches" } else { "learn_rows" }, "element");
                stage.push(self.task(team.invocations(projection, piece), &body).looping(team.loops).on(piece));
            }
            let (function, width, walk) = match is_sparse {
                true => ("learn_sparse_columns", team.width, projection.largest_fan_in().div_ceil(team.width) + 2),
                false => ("learn_columns", sources, 1),
            };
            let shares = self.layout.budget.shares(width, targets, walk, is_sparse);
            let columns = self.task(width * shares, &call(function, &format!("{shares}u, element")));
            stage.push(columns.looping(targets.div_ceil(shares) * walk + 2).on(piece));
        }
        stage
    }

    /// A column applies its waiting changes, and is then normalised.
    pub fn closing(&mut self, index: usize) -> Stage {
        let (projection, fields) = (&self.plan.projections[index], &self.layout.fields);
        let Some(rule) = &projection.rule else { return Vec::new() };
        let only = |field: Option<FieldId>| {
            field.map_or("true".into(), |field| format!("load({}, neuron) != 0u", fields[field]))
        };
        let mut body = String::new();
        if rule.update(self.mode) != Update::Direct {
            body += &format!("if {} {{ close_column(PIECE, rule_{index}, element); }}\n", only(rule.changed_where));
        }
        if let Some(how) = &rule.normalization {
            let (tape, squares) = (self.anonymous(&self.tape(&how.kernel)), how.norm == Norm::L2);
            let (sum, factor, chosen) = (fields[how.sum], fields[how.factor], only(how.only_where));
            body += &format!(
                "if {chosen} {{
                    measure_column(PIECE, {squares}, {sum}, element);
                    {tape}(neuron);
                    rescale_column(PIECE, rule_{index}, {factor}, element);
                }}"
            );
        }
        let pieces = self.pieces(index).filter(|_| !body.is_empty());
        let task = |(name, piece): (String, &Piece)| {
            let (body, fan_in) =
                (format!("let neuron = PIECE.first_target + element;\n{body}"), projection.largest_fan_in());
            let loops = 3 * fan_in + 3 * fan_in.div_ceil(NORM_BLOCK) + 6;
            self.task(piece.columns, &body.replace("PIECE", &name)).looping(loops).on(piece)
        };
        pieces.map(task).collect()
    }
}
