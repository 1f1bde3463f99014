//! Takes a pass over synapses, and gives its jobs: it picks the kernel for the projection's storage and the schedule.

use super::jobs::{Call, Fence, Job, Memory, Sharing, Task};
use super::library::{LOADED_SUMS, Library};
use super::shards::Shard;
use super::slices::{MEMBERS, SLICE, walks_spikes};
use super::teams::{Team, longest_branch};
use super::wgsl::{self, Region};
use crate::engine::Schedule;
use crate::ir::{
    Access, FieldId, Kernel, NORM_BLOCK, OnSpikes, Pass, Projection, Resource, Scaling, Selection, Walk, Wiring,
};

/// For each branch, the place and the target of each of its synapses.
fn by_branch(projection: &Projection) -> Vec<Vec<(usize, usize)>> {
    let mut branches = vec![Vec::new(); projection.branches()];
    projection.in_order().for_each(|(branch, place)| branches[branch].push((place, projection.target_of(place))));
    branches
}

impl Library<'_> {
    /// Whether one thread has a statement for each synapse of the projection.
    fn is_unrolled(&self, projection: &Projection) -> bool {
        self.layout.schedule == Schedule::Thread && walks_spikes(self.plan, projection)
    }

    /// A task for each shard, whose elements are its targets. `call` gives the statements, from the shard's name.
    fn for_targets(&mut self, index: usize, loops: usize, call: impl Fn(&str) -> String) -> Vec<Task> {
        let projection = &self.plan.projections[index];
        let (group, is_whole) = (self.plan.fields[projection.received].group, self.layout.shards[index].len() == 1);
        let shards = self.shards(index);
        let task = |(name, shard): (String, &Shard)| {
            let task = match is_whole {
                true => self.task_for(group, &call(&name)),
                false => self.task(shard.columns, Sharing::Other, &call(&name)),
            };
            task.looping(loops).in_bank(shard.bank)
        };
        shards.map(task).collect()
    }

    /// The same for its columns. `call` is made where the field `only_where` is not zero.
    fn for_columns(&mut self, index: usize, only_where: Option<FieldId>, call: impl Fn(&str) -> String) -> Vec<Task> {
        let projection = &self.plan.projections[index];
        let (fan_in, is_whole) = (projection.largest_fan_in(), self.layout.shards[index].len() == 1);
        let sharing = if is_whole { Sharing::Elements(projection.column_group) } else { Sharing::Other };
        let is_chosen =
            only_where.map_or("true".into(), |field| format!("load({}, neuron) != 0u", self.layout.fields[field]));
        let shards = self.shards(index);
        let task = |(name, shard): (String, &Shard)| {
            let body = format!("let neuron = {name}.first_target + element;\nif {is_chosen} {{ {} }}", call(&name));
            let loops = 2 * fan_in + 3 * fan_in.div_ceil(NORM_BLOCK) + 4;
            self.task(shard.columns, sharing, &body).looping(loops).in_bank(shard.bank)
        };
        shards.map(task).collect()
    }

    /// A task for each shard, whose elements share out the synapses that spikes arrive at.
    fn for_arrivals(&mut self, index: usize, function: &str, sharing: Sharing) -> Vec<Task> {
        let (projection, team) = (&self.plan.projections[index], self.layout.teams[index]);
        let shards = self.shards(index);
        let task = |(name, shard): (String, &Shard)| {
            let task =
                self.task(team.invocations(projection, shard), sharing, &format!("{function}({name}, element);"));
            task.looping(team.loops).in_bank(shard.bank)
        };
        shards.map(task).collect()
    }

    /// The same where each workgroup has a slice of the targets. `walk` names a copy of `row_walks.wgsl`.
    fn for_slice_arrivals(&mut self, index: usize, walk: &str) -> Task {
        let projection = &self.plan.projections[index];
        let team = Team::of_slice(projection);
        let body = format!("walk_slice_{walk}(synapses_{index}_0, {}u, element);", team.width);
        self.task(MEMBERS, Sharing::Slices(projection.column_group), &body).looping(team.loops)
    }

    /// Each target sums its own input where that is quick. Otherwise many invocations add to it, and it then collects.
    pub fn delivery(&mut self, pass: &Pass, index: usize) -> Vec<Job> {
        let Some(scattering) = self.scatter_spikes(index) else {
            let tasks = self.gather_input(index);
            return vec![self.job(pass, tasks)];
        };
        let sums = Access { resource: Memory::Sums(index), writes: true, is_local: false, delay: 0 };
        let collecting = self.collection(pass, index);
        let [mut scatter, mut collect] = [scattering, vec![collecting]].map(|tasks| self.job(pass, tasks));
        scatter.accesses.retain(|access| !access.writes);
        collect.accesses.retain(|access| access.writes);
        scatter.accesses.push(sums);
        collect.accesses.push(sums);
        vec![scatter, collect]
    }

    /// The task in which each target takes its sum.
    fn collection(&mut self, pass: &Pass, index: usize) -> Task {
        let (group, sum) = (self.plan.group_of(pass), format!("sum_of({}, element)", self.layout.sums[index]));
        let collect = |sum: &str| format!("collect(synapses_{index}_0, element, {sum});");
        let incoming = &self.plan.populations[self.plan.projections[index].target].incoming;
        let place = incoming.iter().take(LOADED_SUMS).position(|other| *other == index);
        let Some(place) = place.filter(|_| self.layout.schedule != Schedule::Thread) else {
            return self.task_for(group, &collect(&sum));
        };
        let mut task = self.task_for(group, &collect(&format!("loaded_sums[{place}]")));
        task.calls.insert(0, Call::Early(self.function(&format!("loaded_sums[{place}] = {sum};"))));
        task
    }

    fn scatter_spikes(&mut self, index: usize) -> Option<Vec<Task>> {
        let projection = &self.plan.projections[index];
        if self.is_sliced(index) {
            Some(vec![self.for_slice_arrivals(index, "delivery")])
        } else if self.is_unrolled(projection) {
            let first = format!("synapses_{index}_0");
            let branch = |(branch, synapses): (usize, Vec<(usize, usize)>)| {
                let calls =
                    synapses.iter().map(|(at, to)| format!("visit_delivery({first}, {at}u, {branch}u, {to}u, x); "));
                let calls = String::from_iter(calls);
                format!("{{ let x = released({first}, {branch}u); if bits(x) != 0u {{ {calls}}} }}\n")
            };
            let body: String = by_branch(projection).into_iter().enumerate().map(branch).collect();
            Some(vec![self.task(1, Sharing::Other, &body)])
        } else if self.layout.schedule == Schedule::Thread || !self.layout.has_sums(self.plan, index) {
            None
        } else {
            let function = match projection.wiring {
                Wiring::Sparse(_) if self.shares_one_walk => "choose_branches",
                Wiring::Sparse(_) => "walk_branches_delivery",
                Wiring::Convolution(_) => "scatter_through_kernel",
                _ => "deliver_share",
            };
            let only_chooses = self.shares_one_walk && projection.sparse().is_some();
            let tasks = self.for_arrivals(index, function, Sharing::Arrivals(index));
            Some(tasks.into_iter().map(|task| Task { only_chooses, ..task }).collect())
        }
    }

    fn gather_input(&mut self, index: usize) -> Vec<Task> {
        let projection = &self.plan.projections[index];
        let (is_analog, mut loops) = (self.plan.sources[projection.source].analog, projection.largest_fan_in() + 2);
        let function = match (&projection.wiring, is_analog) {
            (Wiring::Convolution(_), true) => "convolve_values",
            (Wiring::Convolution(_), false) => "convolve_spikes",
            (Wiring::OneToOne, true) => "deliver_values_one_to_one",
            (Wiring::OneToOne, false) => "deliver_spikes_one_to_one",
            (_, true) if self.layout.schedule == Schedule::Thread => return vec![self.unrolled_values(index)],
            (_, true) => "deliver_values",
            (_, false) => {
                loops = self.layout.teams[index].loops;
                "deliver_spikes"
            }
        };
        self.for_targets(index, loops, |shard| format!("{function}({shard}, element);"))
    }

    fn unrolled_values(&mut self, index: usize) -> Task {
        let (projection, first) = (&self.plan.projections[index], format!("synapses_{index}_0"));
        let target = |target: usize| {
            let mut terms = String::new();
            projection.each_onto(target, |branch, place| {
                terms += &format!("sum = add_value({first}, sum, Entry({branch}u, {place}u)); ");
            });
            format!("{{ var sum = guard(0.0); {terms}store({first}.received, {target}u, bits(sum)); }}\n")
        };
        self.task(1, Sharing::Other, &String::from_iter((0..projection.targets).map(target)))
    }

    pub fn walk(&mut self, pass: &Pass, walk: &Walk) -> Job {
        let (index, projection) = (walk.projection, &self.plan.projections[walk.projection]);
        let name = self.add_walk(walk, self.on_spikes(walk));
        let tasks = match walk.over {
            Selection::Spikes(spikes) if self.is_unrolled(projection) => {
                return self.unrolled_walk(pass, walk, &spikes, &name);
            }
            Selection::Spikes(spikes) => self.walk_spikes(index, &spikes, &name),
            Selection::Rows(chosen) => self.walk_rows(index, chosen, &name),
            Selection::All(unchanged) => {
                self.for_columns(index, unchanged.columns, |shard| format!("walk_column_{name}({shard}, element);"))
            }
        };
        let job = self.job(pass, tasks);
        if job.fence == Fence::Always { job } else { Job { fence: self.fence_of(walk, &name), ..job } }
    }

    /// When the synapses that a walk changes pass from one invocation to another.
    fn fence_of(&self, walk: &Walk, name: &str) -> Fence {
        let (index, projection) = (walk.projection, &self.plan.projections[walk.projection]);
        let is_walked_by_rows = |walk: &Walk| walk.projection == index && matches!(walk.over, Selection::Rows(_));
        if self.passes.walks().any(is_walked_by_rows) {
            Fence::Always
        } else if walk.only_adds_to_sums() || !walks_spikes(self.plan, projection) {
            Fence::Never
        } else if self.is_sliced(index) || self.layout.has_sums(self.plan, index) {
            Fence::Always
        } else {
            // One invocation delivers through a column and changes its rows. All help where the column fires.
            Fence::If(format!("listed_count(spikes_{name}.targets, 0u) != 0u"))
        }
    }

    fn on_spikes(&self, walk: &Walk) -> wgsl::OnSpikes {
        let Selection::Spikes(spikes) = walk.over else { return Default::default() };
        let targets = &self.plan.populations[self.plan.projections[walk.projection].target];
        wgsl::OnSpikes {
            targets: self.layout.sources[targets.source],
            arrived: self.layout.fields[spikes.arrived],
            acts_on_arrival: spikes.acts_on_arrival,
            source_factor: spikes.source_factor.map_or(Region::default(), |field| self.layout.fields[field]),
        }
    }

    /// The rows where spikes arrive, and beside them the columns that fired, which leave those rows out.
    fn walk_spikes(&mut self, index: usize, spikes: &OnSpikes, name: &str) -> Vec<Task> {
        let projection = &self.plan.projections[index];
        if !walks_spikes(self.plan, projection) {
            let function = if projection.convolution().is_some() { "walk_window" } else { "walk_one_to_one" };
            return self
                .for_targets(index, projection.rows() + 2, |shard| format!("{function}_{name}({shard}, element);"));
        }
        let (rows, columns) = if self.is_sliced(index) {
            let body = format!("walk_slice_columns_{name}(synapses_{index}_0, element);");
            let loops = SLICE * (projection.largest_fan_in().div_ceil(MEMBERS) + 2) + 1;
            let columns = self.task(MEMBERS, Sharing::Slices(projection.column_group), &body).looping(loops);
            (vec![self.for_slice_arrivals(index, name)], vec![columns])
        } else {
            let function = if projection.sparse().is_some() { "walk_branches" } else { "walk_matrix_rows" };
            (self.for_arrivals(index, &format!("{function}_{name}"), Sharing::Other), self.fired_columns(index, name))
        };
        rows.into_iter().filter(|_| spikes.acts_on_arrival).chain(columns).collect()
    }

    fn fired_columns(&mut self, index: usize, name: &str) -> Vec<Task> {
        let (projection, team) = (&self.plan.projections[index], self.layout.teams[index]);
        let (targets, is_sparse) = (projection.targets, projection.sparse().is_some());
        let (function, width, walk) = match is_sparse {
            true => ("walk_sparse_columns", team.width, projection.largest_fan_in().div_ceil(team.width) + 2),
            false => ("walk_matrix_columns", projection.sources, 1),
        };
        let shares = self.layout.budget.shares(projection, width, targets, walk);
        let shards = self.shards(index);
        let task = |(shard_name, shard): (String, &Shard)| {
            let body = format!("{function}_{name}({shard_name}, {shares}u, element);");
            let loops = targets.div_ceil(shares) * walk + 2;
            self.task(width * shares, Sharing::Other, &body).looping(loops).in_bank(shard.bank)
        };
        shards.map(task).collect()
    }

    fn walk_rows(&mut self, index: usize, chosen: FieldId, name: &str) -> Vec<Task> {
        let (projection, chosen) = (&self.plan.projections[index], self.layout.fields[chosen]);
        let fan_out = projection.capacity / projection.branches();
        let width = if self.layout.schedule == Schedule::Plain { fan_out.next_power_of_two().min(32) } else { 1 };
        let longest = if projection.sparse().is_some() { longest_branch(projection) } else { fan_out };
        let shards = self.shards(index);
        let task = |(shard_name, shard): (String, &Shard)| {
            let body = format!("walk_chosen_row_{name}({shard_name}, {chosen}, {width}u, element);");
            let task = self.task(projection.branches() * width, Sharing::Other, &body);
            task.looping(longest.div_ceil(width) + 2).in_bank(shard.bank)
        };
        shards.map(task).collect()
    }

    /// Its elements are the branches, so that each row follows its own traces at once, and needs few registers.
    fn unrolled_walk(&mut self, pass: &Pass, walk: &Walk, spikes: &OnSpikes, name: &str) -> Job {
        let (index, group) = (walk.projection, self.plan.fields[spikes.arrived].group);
        let fired = |target: &usize| format!(" | load(spikes_{name}.targets.latest, {target}u)");
        let row = |(branch, synapses): (usize, Vec<(usize, usize)>)| {
            let visit =
                |(at, to): &(usize, usize)| format!("visit_{name}(synapses_{index}_0, {at}u, {branch}u, {to}u, 0.0); ");
            let guarded = |synapses: &[(usize, usize)]| {
                let any_fired = String::from_iter(synapses.iter().map(|(_, target)| fired(target)));
                let visits = String::from_iter(synapses.iter().map(visit));
                format!("if (load(spikes_{name}.arrived, {branch}u){any_fired}) != 0u {{ {visits}}}\n")
            };
            // An outer product is zero where nothing spikes, so a whole row can share one test.
            let together = if spikes.outer_product.is_some() { usize::MAX } else { 1 };
            synapses.chunks(together).map(guarded).collect()
        };
        let rows = Vec::from_iter(by_branch(&self.plan.projections[index]).into_iter().enumerate().map(row));
        let (elements, sharing) = (rows.len(), Sharing::Elements(group));
        let mut job = self.job(pass, vec![Task::of(Call::Unrolled(rows), elements, sharing)]);
        for access in &mut job.accesses {
            access.is_local = match access.resource {
                Memory::Planned(Resource::Field(field)) => self.plan.fields[field].group == group,
                _ => false,
            };
        }
        job
    }

    pub fn normalisation(&mut self, pass: &Pass, scaling: &Scaling, factor: &Kernel) -> Job {
        let (tape, squares) = (self.function(&self.tape(factor)), scaling.squares);
        let [sum, factor, low, high] =
            [scaling.sum, scaling.factor, scaling.bounds[0], scaling.bounds[1]].map(|field| self.layout.fields[field]);
        let tasks = self.for_columns(scaling.projection, scaling.only_where, |shard| {
            format!(
                "measure_column({shard}, {squares}, {sum}, element);
                {tape}(neuron);
                rescale_column({shard}, {factor}, {low}, {high}, element);"
            )
        });
        self.job(pass, tasks)
    }
}
