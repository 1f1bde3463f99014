//! Takes a plan and its layout, and gives the WGSL that every schedule shares: the kernels of `shaders/`, constants that
//! describe the plan to them, and the plan's tapes as functions.

use super::dispatch::Dispatch;
use super::homes::Homes;
use super::jobs::{Fence, Job, Memory, Sharing, Task};
use super::layout::Layout;
use super::script::{LOOPS_CUT, PROBES_AT, STEPS_DONE};
use super::shards::Shard;
use super::slices::{self, MEMBERS, SLICE};
use super::tape;
use super::wgsl::{self, Region};
use crate::engine::Schedule;
use crate::ir::{
    Access, EpisodePasses, GroupId, Kernel, NORM_BLOCK, Pass, Plan, Purpose, Slot, SynapseSlot, TRIAL, Targets, Walk,
    Wiring,
};

macro_rules! shader {
    ($($name:literal),*) => { concat!($(include_str!(concat!("../../../shaders/", $name, ".wgsl"))),*) };
}

const KERNELS: &str = shader!(
    "context",
    "spikes",
    "inputs",
    "synapses",
    "delivery",
    "convolution",
    "variables",
    "competition",
    "windows",
    "normalise",
    "recording",
    "setup"
);
/// These have a copy for each use.
const ROW_WALKS: &str = shader!("row_walks");
const WALKS: &str = shader!("walks");

/// The most sums that a neuron loads at once.
pub const LOADED_SUMS: usize = 8;
/// The most sparse projections that each get code of their own for delivery.
const MOST_SPECIALISED: usize = 8;

/// A shader module being written.
pub struct Library<'a> {
    pub plan: &'a Plan,
    pub layout: &'a Layout,
    pub passes: &'a EpisodePasses,
    pub homes: &'a Homes,
    /// Whether it has a [fused](slices::is_fused) step.
    pub is_fused: bool,
    /// Whether the sparse projections share one copy of their delivery, and do not each have it with their constants.
    pub shares_one_walk: bool,
    pub text: String,
    /// The names that have been handed out.
    names: usize,
}

impl<'a> Library<'a> {
    /// With `private`, an invocation keeps its lane's state to itself.
    pub fn new(plan: &'a Plan, layout: &'a Layout, passes: &'a EpisodePasses, homes: &'a Homes, private: bool) -> Self {
        let memory = if private { shader!("memory_private") } else { shader!("memory_shared") };
        let sums = if layout.driver.has_wide_atomics { shader!("sums_wide") } else { shader!("sums_narrow") };
        let text = [&Dispatch::declaration(), &wgsl::declarations(), KERNELS, memory, sums].concat();
        let is_fused = layout.schedule == Schedule::Window && slices::is_fused(plan, passes);
        let sparse = plan.projections.iter().filter(|projection| projection.sparse().is_some()).count();
        let shares_one_walk =
            sparse > MOST_SPECIALISED && matches!(layout.schedule, Schedule::Plain | Schedule::Window);
        let mut library = Self { plan, layout, passes, homes, is_fused, shares_one_walk, text, names: 0 };
        library.declare_buffers();
        library.declare_sizes();
        library.declare_network();
        library.instantiate(ROW_WALKS, "delivery");
        library
    }

    pub fn is_sliced(&self, projection: usize) -> bool {
        self.layout.schedule == Schedule::Window && slices::is_sliced(self.plan, self.passes, projection)
    }

    /// Whether the workgroup that fires a spike delivers what arrives of it in the next window.
    pub fn senders_deliver(&self, index: usize) -> bool {
        let projection = &self.plan.projections[index];
        self.is_fused && projection.source >= self.plan.inputs.len() && projection.sparse().is_some()
    }

    /// A projection's shards, each with the name of its constant.
    pub fn shards(&self, projection: usize) -> impl Iterator<Item = (String, &'a Shard)> + use<'a> {
        let shards = self.layout.shards[projection].iter().enumerate();
        shards.map(move |(number, shard)| (format!("synapses_{projection}_{number}"), shard))
    }

    fn constant(&mut self, name: impl std::fmt::Display, value: impl std::fmt::Display) {
        self.text += &format!("const {name} = {value};\n");
    }

    /// Vulkan lets one invocation see another's write after a barrier only in a buffer that is marked coherent.
    fn declare_buffers(&mut self) {
        let weights_cross = match self.layout.schedule {
            Schedule::Workgroup => true,
            Schedule::Window => self.passes.walks().next().is_some(),
            _ => false,
        };
        for (binding, name, crosses) in [(1, "state", self.homes.overflows), (2, "weights", weights_cross)] {
            let mark = if crosses && self.layout.driver.has_coherent { "@coherent " } else { "" };
            self.text += &format!("@group(0) @binding({binding}) {mark}var<storage, read_write> {name}: array<u32>;\n");
        }
    }

    fn declare_sizes(&mut self) {
        let (layout, script) = (self.layout, &self.layout.script);
        for (name, value) in [
            ("TRIALS", layout.trials),
            ("LANES", layout.lanes()),
            ("OWN_STATE", layout.own_state),
            ("OWN_WEIGHTS", layout.banks[0].own.words.max(1)),
            ("OWN_TALLIES", layout.tallies.words.max(1)),
            ("OWN_SUMS", layout.all_sums.words.max(1)),
            ("HELD_WORDS", self.homes.held_words),
            ("NEARBY_WORDS", self.homes.nearby_words),
            ("NEARBY_TALLIES", self.homes.nearby_tallies),
            ("LOADED_SUMS", LOADED_SUMS),
            ("WINDOW", layout.window),
            ("PROBES_AT", PROBES_AT),
            ("EPISODES_AT", script.episodes_at),
            ("EPISODE_WORDS", script.input.episode),
            ("STREAMED_INPUTS", script.streamed.len()),
            ("SCRIPT_COPIES", script.copies(layout.trials)),
            ("LOOPS_CUT", LOOPS_CUT),
            ("STEPS_DONE", STEPS_DONE),
            ("NORM_BLOCK", NORM_BLOCK),
            ("SLICE", SLICE),
            ("MEMBERS", MEMBERS),
        ] {
            self.constant(name, format!("{value}u"));
        }
        self.constant("TRIALS_ADJACENT", layout.trials_adjacent());
    }

    fn declare_network(&mut self) {
        for (index, source) in self.layout.sources.iter().enumerate() {
            self.constant(format!("source_{index}"), source);
        }
        for index in 0..self.plan.projections.len() {
            for (name, shard) in self.shards(index) {
                self.constant(name, self.synapses(index, shard));
            }
        }
    }

    fn synapses(&self, index: usize, shard: &Shard) -> wgsl::Synapses {
        let (projection, layout, team) = (&self.plan.projections[index], self.layout, self.layout.teams[index]);
        let convolution = projection.convolution().map(|convolution| wgsl::Convolution {
            height: convolution.source[0],
            width: convolution.source[1],
            channels: convolution.source[2],
            target_height: convolution.target[0],
            target_width: convolution.target[1],
            kernel: convolution.kernel,
            stride: convolution.stride,
            padding: convolution.padding,
        });
        let csr = shard.csr.as_ref().map(|csr| wgsl::Csr {
            first_branch: csr.branches.start,
            branches: csr.branches.len(),
            delays: csr.delays.size,
            delays_at: csr.delays.start,
            short_delays: slices::short_delays(projection, layout.window),
            starts_at: csr.starts.start,
            targets_at: csr.targets.start,
            narrow: projection.sparse().is_some_and(|sparse| matches!(sparse.targets, Targets::Narrow(_))),
            width: team.width,
            columns_at: csr.columns.start,
            entries_at: csr.entries.start,
            parts_at: csr.parts.start,
            slices: slices::count(projection),
        });
        wgsl::Synapses {
            source: layout.sources[projection.source],
            delay: projection.delays[0] as usize,
            first_target: shard.first_target,
            columns: shard.columns,
            first_synapse: shard.csr.as_ref().map_or(0, |csr| csr.synapses.start),
            lateral: projection.is_lateral(),
            is_diagonal: matches!(projection.wiring, Wiring::OneToOne),
            matrix: shard.matrix,
            low_words: shard.changes[0],
            high_words: shard.changes[1],
            convolution: convolution.unwrap_or_default(),
            is_common: projection.shared,
            csr: csr.unwrap_or_default(),
            senders_deliver: self.senders_deliver(index),
            shares: team.shares,
            amounts: projection.amounts.map_or(Region::default(), |field| layout.fields[field]),
            scale: layout.fields[projection.quantum.scale],
            sums: layout.sums[index],
            received: layout.fields[projection.received],
        }
    }

    fn instantiate(&mut self, template: &str, name: &str) {
        self.text += &template.replace("_ID", &format!("_{name}"));
    }

    fn new_name(&mut self) -> String {
        self.names += 1;
        self.names.to_string()
    }

    /// Adds a function of `element`, and returns its name.
    pub fn function(&mut self, body: &str) -> String {
        let name = format!("task_{}", self.new_name());
        self.text += &format!("fn {name}(element: u32) {{\n{body}\n}}\n");
        name
    }

    pub fn task(&mut self, elements: usize, sharing: Sharing, body: &str) -> Task {
        Task::new(self.function(body), elements, sharing)
    }

    /// A task for each element of a group.
    pub fn task_for(&mut self, group: GroupId, body: &str) -> Task {
        self.task(self.plan.groups[group].size, Sharing::Elements(group), body)
    }

    /// A job that reads and writes all that the pass does.
    pub fn job(&self, pass: &Pass, tasks: Vec<Task>) -> Job {
        let accesses = self.plan.accesses(pass).into_iter().map(Into::into).collect();
        self.custom_job(pass.purpose, accesses, tasks)
    }

    pub fn custom_job(&self, purpose: Purpose, accesses: Vec<Access<Memory>>, tasks: Vec<Task>) -> Job {
        Job { purpose, accesses, tasks, fence: if self.homes.overflows { Fence::Always } else { Fence::Never } }
    }

    /// Adds a walk's tape, and copies of the kernels that call it. Returns the name that theirs end in.
    pub fn add_walk(&mut self, walk: &Walk, spikes: wgsl::OnSpikes) -> String {
        let (name, fields) = (self.new_name(), &self.layout.fields);
        let words = |word: usize| ["synapses.low_words", "synapses.high_words"][word];
        let load = |slot| match slot {
            SynapseSlot::Weight => "bits(own_weight(synapses.matrix, synapse))".into(),
            SynapseSlot::Variable(word) => format!("variable({}, synapse)", words(word)),
            SynapseSlot::Sum => "bits(synapse_sum(synapses, synapse))".into(),
            SynapseSlot::Source(field) => format!("load({}, branch)", fields[field]),
            SynapseSlot::Target(field) => format!("load({}, neuron)", fields[field]),
            SynapseSlot::Trial(field) => format!("load({}, 0u)", fields[field]),
            SynapseSlot::Timed(index) => format!("episode_word({index}u)"),
            SynapseSlot::AddToSum => unreachable!("it is only stored to"),
        };
        let body = tape::statements(&walk.tape, load, |slot, result| match slot {
            SynapseSlot::Weight => format!("set_weight(synapses.matrix, synapse, real({result}))"),
            SynapseSlot::Variable(word) => format!("set_variable({}, synapse, {result})", words(word)),
            SynapseSlot::AddToSum => format!("add_to_synapse_sum(synapses, synapse, real({result}))"),
            _ => unreachable!("a synapse writes only its own words"),
        });
        self.text +=
            &format!("fn tape_{name}(synapses: Synapses, synapse: u32, branch: u32, neuron: u32) {{\n{body}}}\n");
        self.constant(format!("spikes_{name}"), spikes);
        [ROW_WALKS, WALKS].into_iter().for_each(|template| self.instantiate(template, &name));
        name
    }

    /// An input's place among those whose steps the script holds.
    pub fn stream(&self, input: usize) -> usize {
        self.layout.script.streamed.partition_point(|streamed| *streamed < input)
    }

    /// The statements that run a tape for `element`.
    pub fn tape(&self, kernel: &Kernel) -> String {
        let fields = &self.layout.fields;
        let load = |slot| match slot {
            Slot::Field(id) if self.plan.fields[id].group == TRIAL => format!("load({}, 0u)", fields[id]),
            Slot::Field(id) => format!("load({}, element)", fields[id]),
            Slot::Timed(index) => format!("episode_word({index}u)"),
            Slot::Pixel(input) => format!("episode_word({}u + element)", self.layout.script.pixels_at[input]),
            Slot::Frame(input) => {
                let is_shared = self.plan.sources[input].stimulus.frames[0].width == 1;
                format!("frame_word({}u, {})", self.stream(input), if is_shared { "0u" } else { "element" })
            }
            Slot::Sent(source) => format!("load(source_{source}.latest, 0u)"),
            Slot::Index => "element".into(),
            Slot::Step => "step_number".into(),
            Slot::Source => "drawn_source".into(),
            Slot::Result(index) => format!("results[{index}]"),
        };
        tape::statements(&kernel.tape, load, |slot, word| match slot {
            Slot::Field(id) => format!("store({}, element, {word})", fields[id]),
            _ => format!("{} = {word}", load(slot)),
        })
    }
}
