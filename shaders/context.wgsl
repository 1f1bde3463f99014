// The buffers, and which trial, episode and step an invocation is working on. `src/engine/gpu/wgsl.rs` has the structs.
//
// A lane is one copy of the network's state. Each trial has one, and in a frozen phase several replicas, which run
// different episodes over the trial's one set of weights.

@group(0) @binding(0) var<uniform> dispatch: Dispatch;
// `library.rs` declares the next two, since they are coherent only where they cross a barrier:
//   1  `state`, with the potentials, traces, coefficients, and the spikes in flight;
//   2  `weights`.
// Counters to which many invocations add.
@group(0) @binding(3) var<storage, read_write> tallies: array<atomic<u32>>;
// What changes with time in this submission: scheduled coefficients, images and input spikes.
@group(0) @binding(4) var<storage, read> script: array<u32>;
@group(0) @binding(5) var<storage, read_write> output: array<atomic<u32>>;
// Sparse wiring, and the weights that all trials share.
@group(0) @binding(6) var<storage, read_write> commons: array<u32>;
// For each trial, the two further words of its synapses.
@group(0) @binding(7) var<storage, read_write> changes: array<atomic<u32>>;
// `sums_narrow.wgsl` or `sums_wide.wgsl` declares the last:
//   8  `sums`, of the weights that arrive at each target.

var<private> lane: u32;
var<private> trial: u32;
// Counted within the submission.
var<private> episode: u32;
var<private> step_number: u32;
var<private> drawn_source: u32;
var<private> results: array<u32, 2>;

// Returns whether the lane has work.
fn enter(my_lane: u32, first_replica_episode: u32) -> bool {
    // With no replicas, a compiler can see that all lanes share the episode, and so its inputs and branches.
    let replica = select(my_lane / TRIALS, 0u, LANES == TRIALS);
    zero = script[0];
    lane = my_lane;
    trial = my_lane - replica * TRIALS;
    episode = first_replica_episode + replica;
    step_number = dispatch.first_step;
    return trial < dispatch.trials && replica < dispatch.replicas && episode < dispatch.end_episode;
}

// Neighbouring invocations get neighbouring words, whether they are a trial's neurons or many trials.
fn address(region: Region, lanes: u32, own_lane: u32, element: u32) -> u32 {
    let within = select(own_lane * region.size + element, element * lanes + own_lane, TRIALS_ADJACENT);
    return (region.start + step_number % (region.spares + 1u) * region.size) * lanes + within;
}

fn state_at(region: Region, element: u32) -> u32 { return address(region, LANES, lane, element); }
fn weight_at(region: Region, element: u32) -> u32 { return address(region, TRIALS, trial, element); }

// These two copy a word between its buffer and the home that `load` and `store` know it by.
fn fetch_state(field: Region, element: u32) { store(field, element, state[state_at(field, element)]); }
fn keep_state(field: Region, element: u32) { state[state_at(field, element)] = load(field, element); }

// The step's place among all those of the submission.
fn tick() -> u32 { return episode * dispatch.span_steps + step_number - dispatch.span_first_step; }

// Where trials play different samples, each has its own copy of the script's entries.
fn script_copy(entry: u32) -> u32 { return entry * SCRIPT_COPIES + trial % SCRIPT_COPIES; }

fn episode_word(index: u32) -> u32 { return script[EPISODES_AT + script_copy(episode) * EPISODE_WORDS + index]; }

// The host checks this count, since a device can drop work without an error.
fn count_step() {
    if trial == 0u { atomicAdd(&output[STEPS_DONE], 1u); }
}

// Some drivers cap the loop iterations of an invocation, and past the cap run each loop once, in silence.
fn check_loops() {
    var turns = 0u;
    for (var bit = 2u | zero; bit != 0u; bit >>= 1u) { turns += 1u; }
    if turns != 2u { atomicStore(&output[LOOPS_CUT], 1u); }
}
