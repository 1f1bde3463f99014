//! What each pass reads and writes. From that, the fast engines work out which passes may share a kernel, where they
//! must wait for each other, and how far a slice of the neurons can run alone.

use super::fields::GroupKind;
use super::ids::{FieldId, GroupId};
use super::kernel::{Kernel, Slot};
use super::passes::{Action, Firing, Pass, Scaling};
use super::plan::Plan;
use super::source::{Drive, Threshold};
use super::synapse_program::{Selection, SynapseSlot, Walk};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Resource {
    Field(FieldId),
    /// What this source sends.
    Spikes(usize),
    /// Those of this projection.
    Weights(usize),
    /// The further words of this projection's synapses.
    Variables(usize),
}

/// `R` lets an engine add resources of its own.
#[derive(Clone, Copy)]
pub struct Access<R = Resource> {
    pub resource: R,
    pub writes: bool,
    /// Whether each element of the pass touches only its own part: its word, its spike or the synapses onto it.
    pub is_local: bool,
    /// For spikes, the fewest steps since they were sent.
    pub delay: u32,
}

/// A pass's accesses as they are listed.
struct Accesses<'a> {
    plan: &'a Plan,
    group: GroupId,
    list: Vec<Access>,
}

impl Plan {
    /// The elements among which a pass's work can be shared out.
    pub fn group_of(&self, pass: &Pass) -> GroupId {
        let targets = |projection: usize| self.fields[self.projections[projection].received].group;
        match &pass.action {
            Action::Input(input) => self.sources[*input].group,
            Action::Tape(kernel) | Action::Fire { reset: kernel, .. } => kernel.group,
            Action::Normalise { factor, .. } => factor.group,
            Action::CountArrivals { counts, .. } => self.fields[*counts].group,
            Action::Deliver(projection) => targets(*projection),
            Action::DelayLine(line) => self.fields[line.output].group,
            Action::Walk(walk) => match walk.over {
                Selection::Spikes(_) => targets(walk.projection),
                Selection::Rows(chosen) => self.fields[chosen].group,
                Selection::All(_) => self.projections[walk.projection].column_group,
            },
            Action::Record(probe) => self.fields[self.probes[*probe].field].group,
        }
    }

    pub fn accesses(&self, pass: &Pass) -> Vec<Access> {
        let mut accesses = Accesses { plan: self, group: self.group_of(pass), list: Vec::new() };
        accesses.action(&pass.action);
        accesses.list
    }

    /// The steps for which a slice of each population can run with no word from the other slices. It is zero if
    /// neurons compete, or see each other's spikes at once.
    pub fn independent_steps(&self) -> u32 {
        let wait = |access: Access| match access.resource {
            Resource::Spikes(source) if source >= self.inputs.len() => access.delay,
            Resource::Field(field) if self.groups[self.fields[field].group].kind == GroupKind::Population => 0,
            _ => u32::MAX,
        };
        let accesses = self.passes.in_steps().flat_map(|pass| self.accesses(pass));
        accesses.filter(|access| !access.is_local).map(wait).fold(u32::MAX, u32::min)
    }

    /// The operations of a pass's tapes in one trial, leaving out those at synapses.
    pub fn operations(&self, pass: &Pass) -> usize {
        let for_each = match &pass.action {
            Action::Input(input) => {
                let drive = &self.inputs[*input];
                let comparisons = if let Drive::Poisson(poisson) = drive { poisson.thresholds.len() } else { 1 };
                comparisons + drive.kernel().map_or(0, |kernel| kernel.tape.nodes.len())
            }
            Action::Tape(kernel) | Action::Fire { reset: kernel, .. } | Action::Normalise { factor: kernel, .. } => {
                kernel.tape.nodes.len()
            }
            _ => 0,
        };
        for_each * self.groups[self.group_of(pass)].size
    }

    /// The most visits to synapses that a pass can make in one trial, which is when every neuron fires.
    pub fn most_visits(&self, pass: &Pass) -> usize {
        let connections = |index: usize| self.projections[index].rows() * self.projections[index].targets;
        match &pass.action {
            Action::Walk(Walk { projection, over: Selection::All(_), .. }) => {
                self.projections[*projection].stored_weights()
            }
            Action::Deliver(projection) | Action::Walk(Walk { projection, .. }) => connections(*projection),
            Action::Normalise { scaling, .. } => 2 * self.projections[scaling.projection].stored_weights(),
            _ => 0,
        }
    }
}

impl Accesses<'_> {
    fn add(&mut self, resource: Resource, writes: bool, is_local: bool) {
        self.list.push(Access { resource, writes, is_local, delay: 0 });
    }

    fn field(&mut self, field: FieldId, writes: bool) {
        self.add(Resource::Field(field), writes, self.plan.fields[field].group == self.group);
    }

    fn read(&mut self, fields: impl IntoIterator<Item = FieldId>) {
        fields.into_iter().for_each(|field| self.field(field, false));
    }

    fn write(&mut self, fields: impl IntoIterator<Item = FieldId>) {
        fields.into_iter().for_each(|field| self.field(field, true));
    }

    fn arrivals(&mut self, projection: usize) {
        let projection = &self.plan.projections[projection];
        let (resource, delay) = (Resource::Spikes(projection.source), projection.delays[0]);
        self.list.push(Access { resource, writes: false, is_local: false, delay });
    }

    /// `resource` makes one from the projection's number.
    fn synapses(&mut self, resource: fn(usize) -> Resource, projection: usize, writes: bool) {
        let is_by_column = self.plan.projections[projection].column_group == self.group;
        self.add(resource(projection), writes, is_by_column);
    }

    fn action(&mut self, action: &Action) {
        match action {
            Action::Input(input) => self.input(*input),
            Action::Tape(kernel) => self.tape(kernel),
            Action::CountArrivals { projection, counts } => {
                self.arrivals(*projection);
                self.write([*counts]);
            }
            Action::Deliver(index) => {
                let projection = &self.plan.projections[*index];
                self.arrivals(*index);
                self.synapses(Resource::Weights, *index, false);
                self.read(projection.amounts.into_iter().chain([projection.quantum.scale]));
                self.write([projection.received]);
            }
            Action::DelayLine(line) => {
                self.read([line.input]);
                self.write(line.ring.iter().copied().chain([line.output]));
            }
            Action::Fire { firing, reset } => {
                self.firing(firing);
                self.tape(reset);
            }
            Action::Walk(walk) => self.walk(walk),
            Action::Normalise { scaling: Scaling { projection, sum, bounds, only_where, .. }, factor } => {
                self.synapses(Resource::Weights, *projection, true);
                self.read(bounds.iter().chain(only_where).copied());
                self.write([*sum]);
                self.tape(factor);
            }
            Action::Record(probe) => self.read([self.plan.probes[*probe].field]),
        }
    }

    fn tape(&mut self, kernel: &Kernel) {
        let loads = kernel.tape.loads().map(|slot| (slot, false));
        for (slot, writes) in loads.chain(kernel.tape.stores.iter().map(|(slot, _)| (*slot, true))) {
            match slot {
                Slot::Field(field) => self.field(field, writes),
                Slot::Sent(source) => self.add(Resource::Spikes(source), false, false),
                _ => {}
            }
        }
    }

    fn input(&mut self, input: usize) {
        let drive = &self.plan.inputs[input];
        drive.kernel().into_iter().for_each(|kernel| self.tape(kernel));
        match drive {
            Drive::Fed(field) => self.write([*field]),
            Drive::Poisson(poisson) => self.read(poisson.thresholds.iter().filter_map(|threshold| match threshold {
                Threshold::Field(field) => Some(*field),
                Threshold::Constant(_) => None,
            })),
            Drive::Spikes | Drive::Computed(_) => {}
        }
        self.add(Resource::Spikes(input), true, true);
    }

    fn firing(&mut self, firing: &Firing) {
        let population = &self.plan.populations[firing.population];
        self.read([firing.crossed]);
        if let Some(contest) = firing.contest {
            self.add(Resource::Field(population.v), false, false);
            self.write([firing.crossed, population.fired]);
            self.write(contest.announcement.map(|announcement| announcement.winner));
        }
        self.add(Resource::Spikes(population.source), true, true);
    }

    fn walk(&mut self, walk: &Walk) {
        match walk.over {
            Selection::Spikes(spikes) => {
                let target = &self.plan.populations[self.plan.projections[walk.projection].target];
                self.arrivals(walk.projection);
                self.add(Resource::Spikes(target.source), false, true);
                self.read(spikes.target_factors.into_iter().chain(spikes.source_factor).chain([spikes.arrived]));
            }
            Selection::Rows(chosen) => self.read([chosen]),
            Selection::All(unchanged) => self.read(unchanged.columns),
        }
        let loads = walk.tape.loads().map(|slot| (slot, false));
        for (slot, writes) in loads.chain(walk.tape.stores.iter().map(|(slot, _)| (*slot, true))) {
            match slot {
                SynapseSlot::Weight => self.synapses(Resource::Weights, walk.projection, writes),
                SynapseSlot::Variable(_) | SynapseSlot::Sum | SynapseSlot::AddToSum => {
                    self.synapses(Resource::Variables, walk.projection, writes);
                }
                SynapseSlot::Source(field) | SynapseSlot::Target(field) | SynapseSlot::Trial(field) => {
                    self.read([field]);
                }
                SynapseSlot::Timed(_) => {}
            }
        }
    }
}
