//! The WGSL that every schedule shares: the kernels of `shaders/`, and constants that describe the plan to them.

use super::dispatch::Dispatch;
use super::layout::{Layout, Region};
use super::script::{LOOPS_CUT, STEPS_DONE};
use super::tape;
use super::window::{self, SLICE, SLICE_TEAM};
use crate::engine::Schedule;
use crate::ir::{BATCH_SHARE, Kernel, Mode, NORM_BLOCK, Plan, Slot, TRIAL, Targets, Update, WinnerTakeAll, Wiring};

macro_rules! shader {
    ($($name:literal),*) => { concat!($(include_str!(concat!("../../../shaders/", $name, ".wgsl"))),*) };
}

const KERNELS: &str = shader!(
    "context",
    "spikes",
    "inputs",
    "synapses",
    "delivery",
    "sparse",
    "convolution",
    "changes",
    "competition",
    "stdp",
    "slices",
    "normalise",
    "recording",
    "setup"
);
pub const INTEGRATE_FIRE_RESET: &str = shader!("integrate_fire_reset");
pub const TRACE_DECAY: &str = shader!("trace_decay");

/// A shader module being written.
pub struct Library<'a> {
    pub plan: &'a Plan,
    pub layout: &'a Layout,
    pub mode: &'a Mode,
    pub text: String,
    functions: usize,
}

impl<'a> Library<'a> {
    /// With `private`, an invocation keeps its lane's state to itself.
    pub fn new(plan: &'a Plan, layout: &'a Layout, mode: &'a Mode, private: bool) -> Self {
        let memory = if private { shader!("memory_private") } else { shader!("memory_shared") };
        let mut library =
            Self { plan, layout, mode, text: [&Dispatch::declaration(), KERNELS, memory].concat(), functions: 0 };
        library.declare_buffers();
        library.declare_sizes();
        library.declare_network();
        library
    }

    fn constant(&mut self, name: impl std::fmt::Display, value: impl std::fmt::Display) {
        self.text += &format!("const {name} = {value};\n");
    }

    /// Vulkan lets one invocation see another's write after a barrier only in a buffer that is marked coherent.
    fn declare_buffers(&mut self) {
        let has_barriers = match self.layout.schedule {
            Schedule::Workgroup => true,
            Schedule::Window => self.plan.learning(self.mode).next().is_some(),
            _ => false,
        };
        let mark = if has_barriers && self.layout.driver.has_coherent { "@coherent " } else { "" };
        for (binding, name) in [(1, "state"), (2, "weights")] {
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
            ("EPISODES_AT", script.episodes_at),
            ("EPISODE_WORDS", script.input.episode),
            ("STREAMED_INPUTS", script.streamed.len()),
            ("SCRIPT_COPIES", script.copies(layout.trials)),
            ("LOOPS_CUT", LOOPS_CUT),
            ("STEPS_DONE", STEPS_DONE),
            ("BATCH_SHARE", BATCH_SHARE),
            ("SUMMED", Update::Summed as usize),
            ("ELIGIBLE", Update::Eligible as usize),
            ("NORM_BLOCK", NORM_BLOCK),
            ("SLICE", SLICE),
            ("SLICE_TEAM", SLICE_TEAM),
        ] {
            self.constant(name, format!("{value}u"));
        }
        self.constant("TRIALS_ADJACENT", layout.trials_adjacent());
    }

    fn declare_network(&mut self) {
        let (plan, layout, field) = (self.plan, self.layout, &self.layout.fields);
        for (index, (source, at)) in plan.sources.iter().zip(&layout.sources).enumerate() {
            let value =
                format!("Source({}u, {}, {}, {}, {})", source.size, at.latest, at.history, at.lists, at.lengths);
            self.constant(format!("source_{index}"), value);
        }
        for (index, population) in plan.populations.iter().enumerate() {
            let dynamics = &population.dynamics[usize::from(self.mode.is_frozen[index])];
            let [v, crossed, fired] = [population.v, dynamics.crossed, population.fired].map(|id| field[id]);
            let (contest, resets_all) = (layout.contests[index], dynamics.competition == WinnerTakeAll::ResetAll);
            let [tags, winner] =
                population.announcement.map_or_else(Default::default, |a| [field[a.tags], field[a.winner]]);
            let value = format!(
                "Population(source_{}, {v}, {crossed}, {fired}, {contest}, {resets_all}, {tags}, {winner})",
                population.source
            );
            self.constant(format!("population_{index}"), value);
        }
        for (index, projection) in plan.projections.iter().enumerate() {
            let (source, delay, team) = (projection.source, projection.delays[0], layout.teams[index]);
            let (lateral, is_common, shares) = (projection.is_lateral(), projection.shared, team.shares);
            let (scale, sums, received) =
                (field[projection.quantum.scale], layout.sums[index], field[projection.received]);
            let amounts = projection.release.as_ref().map_or(Region::default(), |release| field[release.amount]);
            let narrow = projection.sparse().is_some_and(|sparse| matches!(sparse.targets, Targets::Narrow(_)));
            let window = projection.convolution().map_or(String::new(), |c| {
                [c.source[0], c.source[1], c.source[2], c.target[1], c.kernel, c.stride, c.padding]
                    .map(|n| format!("{n}u"))
                    .join(", ")
            });
            let is_diagonal = matches!(projection.wiring, Wiring::OneToOne);
            for (number, piece) in layout.pieces[index].iter().enumerate() {
                let (first, columns, matrix, [low, high]) =
                    (piece.first_target, piece.columns, piece.matrix, piece.changes);
                let (first_synapse, wires) = piece.wires.as_ref().map_or((0, String::new()), |wires| {
                    let (branches, delays) = (&wires.branches, wires.delays);
                    let (starts, targets, width) = (wires.starts.start, wires.targets.start, team.width);
                    let by_source = format!(
                        "{}u, {}u, {}u, {}u, {starts}u, {targets}u, {narrow}, {width}u",
                        branches.start,
                        branches.len(),
                        delays.size,
                        delays.start
                    );
                    let by_target =
                        [wires.columns.start, wires.entries.start, wires.parts.start, window::slices(projection)];
                    (wires.synapses.start, by_source + &by_target.map(|word| format!(", {word}u")).concat())
                });
                let value = format!(
                    "Synapses(source_{source}, {delay}u, {first}u, {columns}u, {first_synapse}u, {lateral}, {is_diagonal}, \
                     {matrix}, {low}, {high}, Window({window}), \
                     {is_common}, Wires({wires}), {shares}u, {amounts}, {scale}, {sums}, {received})"
                );
                self.constant(format!("synapses_{index}_{number}"), value);
            }
        }
        for (index, projection, rule) in plan.rules() {
            let (source, target, update) = (&rule.source, &rule.target, rule.update(self.mode) as u32);
            let always =
                [rule.arrived, source.up, source.down, target.up, target.down, rule.low, rule.high, rule.verdict];
            let eligibility = rule
                .eligibility
                .as_ref()
                .map_or([None; 5], |e| [e.due, e.decay, e.owed, e.old_decay, e.old_owed].map(Some));
            let ids = always.map(Some).into_iter().chain([rule.change_scale]).chain(eligibility);
            let fields: String = ids.map(|id| format!("{}, ", id.map_or(Region::default(), |id| field[id]))).collect();
            let targets = plan.populations[projection.target].source;
            let flags = format!("{}, {}, {}", rule.acts_on_arrival, rule.is_crossed, rule.is_soft);
            self.constant(format!("rule_{index}"), format!("Rule(source_{targets}, {fields}{flags}, {update}u)"));
        }
    }

    /// Adds a copy of a template for one population or projection.
    pub fn instantiate(&mut self, template: &str, index: usize) {
        self.text += &template.replace("_ID", &format!("_{index}"));
    }

    /// Adds a function of `element`.
    pub fn function(&mut self, name: &str, body: &str) {
        self.text += &format!("fn {name}(element: u32) {{\n{body}\n}}\n");
    }

    /// The same under a name of the library's choosing, which it returns.
    pub fn anonymous(&mut self, body: &str) -> String {
        self.functions += 1;
        let name = format!("task_{}", self.functions);
        self.function(&name, body);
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
