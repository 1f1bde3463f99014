// What a walk needs where a workgroup owns a slice of targets and every synapse onto them.
// `element` is the slice's number times SLICE_TEAM, plus the member's.

// A bit for each of the slice's neurons that fired in this step.
var<workgroup> slice_fired: atomic<u32>;

// The first of a branch's synapses onto a slice, and the one after the last.
fn part_span(synapses: Synapses, branch: u32, slice: u32) -> vec2<u32> {
    if synapses.csr.branches == 0u {
        return branch * synapses.columns + min(vec2(slice, slice + 1u) * SLICE, vec2(synapses.columns));
    }
    let at = synapses.csr.parts_at + branch * synapses.csr.slices + slice;
    return vec2(commons[at], commons[at + 1u]);
}

fn note_firing(source: Source, neuron: u32) {
    if load(source.latest, neuron) != 0u { atomicOr(&slice_fired, 1u << (neuron % SLICE)); }
}
