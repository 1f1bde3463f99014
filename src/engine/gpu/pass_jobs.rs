//! Takes the passes of an episode, and gives their jobs. It writes the WGSL of each into the library.

use super::jobs::{Job, Memory, Sharing, Task};
use super::library::Library;
use super::wgsl::{self, Region};
use crate::engine::Schedule;
use crate::ir::{
    Access, Action, Contest, DelayLine, Drive, EpisodeParts, Firing, InitialWeights, Kernel, Pass, ProbeKind, Purpose,
    Resource, Role, TRIAL, Threshold,
};

impl Library<'_> {
    pub fn episode_jobs(&mut self) -> EpisodeParts<Vec<Job>> {
        let passes = self.passes.as_ref();
        let mut jobs = passes.map(|passes| Vec::from_iter(passes.iter().flat_map(|pass| self.jobs(pass))));
        // All of them, since a restored episode goes on at any step.
        let slots = self.layout.sources.iter().map(|source| source.lengths.size).fold(1, usize::max);
        let emptying = self.task(slots, Sharing::Other, &self.empty_lists("element"));
        jobs.begin.push(self.custom_job(Purpose::Begin, Vec::new(), vec![emptying]));
        let upkeep = format!("count_step(); {}", self.empty_lists(&format!("step_number + {}u", self.layout.window)));
        let upkeep = self.task_for(TRIAL, &upkeep);
        jobs.step.push(self.custom_job(Purpose::Record, Vec::new(), vec![upkeep]));
        jobs
    }

    fn empty_lists(&self, step: &str) -> String {
        let listed = self.layout.sources.iter().enumerate().filter(|(_, source)| source.lists.size > 0);
        listed.map(|(source, _)| format!("empty_list(source_{source}, {step}); ")).collect()
    }

    fn jobs(&mut self, pass: &Pass) -> Vec<Job> {
        let group = self.plan.group_of(pass);
        let task = match &pass.action {
            Action::Input(input) => self.input(*input),
            Action::Tape(kernel) => self.task_for(group, &self.tape(kernel)),
            Action::CountArrivals { projection, counts } => {
                let body =
                    format!("count_arrivals(synapses_{projection}_0, {}, element);", self.layout.fields[*counts]);
                self.task_for(group, &body).in_bank(self.layout.shards[*projection][0].bank)
            }
            Action::DelayLine(line) => self.task_for(group, &self.delay_line(line)),
            Action::Record(probe) => self.task_for(group, &self.record(*probe)),
            Action::Fire { firing, reset } => return self.firing(pass, firing, reset),
            Action::Deliver(projection) => return self.delivery(pass, *projection),
            Action::Walk(walk) => return vec![self.walk(pass, walk)],
            Action::Normalise { scaling, factor } => return vec![self.normalisation(pass, scaling, factor)],
        };
        vec![self.job(pass, vec![task])]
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
        self.task_for(source.group, &body).looping(loops)
    }

    fn delay_line(&self, line: &DelayLine) -> String {
        let [input, first, output] = [line.input, line.ring[0], line.output].map(|field| self.layout.fields[field]);
        let (call, length) =
            (|turn: &str| format!("delay_line({input}, {first}, {turn}, {output}, element); "), line.ring.len());
        if self.layout.schedule != Schedule::Thread {
            return call(&format!("step_number % {length}u"));
        }
        // One thread's state stays in registers only if every index is a constant.
        (0..length).map(|k| format!("if step_number % {length}u == {k}u {{ {}}}\n", call(&format!("{k}u")))).collect()
    }

    fn record(&self, index: usize) -> String {
        let probe = &self.plan.probes[index];
        let field = self.layout.fields[probe.field];
        match probe.kind {
            ProbeKind::Spikes => format!("record_spike({index}u, {field}, element);"),
            ProbeKind::State => {
                let places =
                    probe.chosen.as_ref().map_or(Region::default(), |chosen| self.layout.fields[chosen.places]);
                let (every, width) = (probe.every, probe.width(self.plan));
                format!("record_state({index}u, {field}, {every}u, {places}, {width}u, element);")
            }
            ProbeKind::Counts => {
                format!("record_word({index}u, episode, {}u, element, load({field}, element));", field.size)
            }
        }
    }

    fn firing(&mut self, pass: &Pass, firing: &Firing, reset: &Kernel) -> Vec<Job> {
        let population = &self.plan.populations[firing.population];
        let [crossed, fired] = [firing.crossed, population.fired].map(|field| self.layout.fields[field]);
        let (reset_function, source) = (self.function(&self.tape(reset)), population.source);
        let mut body = format!(
            "if load({crossed}, element) != 0u {{ {reset_function}(element); }}
            send(source_{source}, element, select(0.0, 1.0, load({fired}, element) != 0u));"
        );
        if population.incoming.iter().any(|&projection| self.is_sliced(projection)) {
            body += &format!("note_firing(source_{source}, element);");
        }
        if self.is_fused {
            body += &format!("note_sending(source_{source}, element);");
        }
        match firing.contest {
            Some(contest) => self.contest(pass, firing, contest, &body),
            None => {
                let task = self.task_for(reset.group, &body);
                vec![self.job(pass, vec![task])]
            }
        }
    }

    /// The neurons bid, the highest bidders claim the spike, and the one with the lowest index `fires`.
    fn contest(&mut self, pass: &Pass, firing: &Firing, contest: Contest, fires: &str) -> Vec<Job> {
        let (population, fields) = (&self.plan.populations[firing.population], &self.layout.fields);
        let announced = contest.announcement.map(|announcement| [announcement.tags, announcement.winner]);
        let [tags, winner] = announced.map_or_else(Default::default, |ids| ids.map(|id| fields[id]));
        let contest = wgsl::Contest {
            v: fields[population.v],
            crossed: fields[firing.crossed],
            fired: fields[population.fired],
            best: self.layout.contests[firing.population],
            resets_all: contest.resets_all,
            tags,
            winner,
        };
        let best = |writes| Access { resource: Memory::BestBid(firing.population), writes, is_local: false, delay: 0 };
        let own = |field| Access { resource: Resource::Field(field), writes: false, is_local: true, delay: 0 }.into();
        let group = self.plan.group_of(pass);
        let mut job = |group, body: String, accesses| {
            let task = self.task_for(group, &body);
            self.custom_job(pass.purpose, accesses, vec![task])
        };
        let bidding = || vec![own(population.v), own(firing.crossed), best(true)];
        let bid = job(group, format!("bid({contest}, element);"), bidding());
        let claim = job(group, format!("claim({contest}, element);"), bidding());
        let mut award = job(group, format!("award({contest}, element);\n{fires}"), vec![best(false)]);
        let clear = job(TRIAL, format!("end_contest({contest});"), vec![best(true)]);
        // The bids have told each neuron all that it needs of the others' potentials.
        let is_of_rivals = |access: &Access| access.resource == Resource::Field(population.v) && !access.is_local;
        award
            .accesses
            .extend(self.plan.accesses(pass).into_iter().filter(|a| !is_of_rivals(a)).map(Access::<Memory>::from));
        vec![bid, claim, award, clear]
    }

    /// The tasks that draw the weights, those that make the replicas, and those that merge them.
    pub fn setup_tasks(&mut self) -> [Vec<Task>; 3] {
        let [mut draw, mut fork, mut join]: [Vec<Task>; 3] = Default::default();
        for (index, projection) in self.plan.projections.iter().enumerate() {
            let InitialWeights::Drawn(kernel) = &projection.weights else { continue };
            let tape = self.function(&self.tape(kernel));
            for (name, shard) in self.shards(index) {
                let body =
                    format!("if draws({name}) {{ {tape}(aim_draw({name}, element)); store_draw({name}, element); }}");
                draw.push(self.task(shard.matrix.size, Sharing::Other, &body).in_bank(shard.bank));
            }
        }
        for (field, region) in self.plan.fields.iter().zip(&self.layout.fields).filter(|_| self.layout.replicas > 1) {
            let is_tally = field.role == Role::Tally;
            if field.role != Role::Scratch {
                fork.push(self.task_for(field.group, &format!("fork({region}, {is_tally}, element);")));
            }
            if is_tally {
                join.push(self.task_for(field.group, &format!("join({region}, element);")));
            }
        }
        [draw, fork, join]
    }
}
