// Delivery and learning where a workgroup owns a slice of targets and every synapse onto them.
// `element` is the slice's number times SLICE_TEAM, plus the member's.

// A bit for each of the slice's neurons that fired in this step.
var<workgroup> slice_fired: atomic<u32>;

// The first of a branch's synapses onto a slice, and the one after the last.
fn part_span(synapses: Synapses, branch: u32, slice: u32) -> vec2<u32> {
    if synapses.wires.branches == 0u {
        return branch * synapses.columns + min(vec2(slice, slice + 1u) * SLICE, vec2(synapses.columns));
    }
    let at = synapses.wires.parts_at + branch * synapses.wires.slices + slice;
    return vec2(commons[at], commons[at + 1u]);
}

// Delivers, or else learns at, a member's share of the synapses that spikes reach. `width` members take each spike.
fn walk_slice(synapses: Synapses, rule: Rule, learns: bool, width: u32, element: u32) {
    let delays = max(synapses.wires.delays, 1u);
    for (var rank = 0u; rank < delays; rank++) {
        let delay = delay_of(synapses, rank);
        let spikes = listed_count(synapses.source, delay);
        for (var position = element % SLICE_TEAM / width; position < spikes; position += SLICE_TEAM / width) {
            let branch = listed_neuron(synapses.source, delay, position) * delays + rank;
            let span = part_span(synapses, branch, element / SLICE_TEAM);
            walk_span(synapses, rule, learns, branch, span, element % width, width);
        }
    }
}

fn note_firing(source: Source, neuron: u32) {
    if load(source.latest, neuron) != 0u { atomicOr(&slice_fired, 1u << (neuron % SLICE)); }
}

// The whole team takes each neuron that fired.
fn learn_slice_columns(synapses: Synapses, rule: Rule, element: u32) {
    for (var fired = atomicLoad(&slice_fired); fired != 0u; fired &= fired - 1u) {
        let neuron = element / SLICE_TEAM * SLICE + firstTrailingBit(fired);
        learn_column(synapses, rule, neuron, element % SLICE_TEAM, SLICE_TEAM);
    }
}
