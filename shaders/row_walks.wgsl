// Walks along the rows at which spikes arrive. Neighbouring invocations take neighbouring synapses of a branch.
// Delivery has a copy, and so has each walk of the plan, with its name for ID. `visit_ID` is what it does at a synapse.

// Every `width`th of a branch's synapses in `span`.
fn walk_span_ID(synapses: Synapses, branch: u32, span: vec2<u32>, first: u32, width: u32) {
    let count = released_by_spike(synapses, branch);
    for (var synapse = span.x + first; synapse < span.y; synapse += width) {
        visit_ID(synapses, synapse, branch, target_of(synapses, synapse), count);
    }
}

// An invocation's part of what arrives at sparse wiring: some synapses of a share of one delay's spikes.
fn walk_branches_ID(synapses: Synapses, element: u32) {
    let team = element / synapses.csr.width;
    let rank = team / synapses.shares;
    let delay = delay_of(synapses, rank);
    // The spikes that this very dispatch fires are delivered by their senders.
    if synapses.senders_deliver && step_number - delay >= dispatch.first_step { return; }
    let spikes = listed_count(synapses.source, delay);
    for (var position = team % synapses.shares; position < spikes; position += synapses.shares) {
        let branch = listed_neuron(synapses.source, delay, position) * synapses.csr.delays + rank;
        let span = branch_span(synapses.csr, branch);
        walk_span_ID(synapses, branch, span, element % synapses.csr.width, synapses.csr.width);
    }
}

// A member's share of the synapses that spikes reach in its workgroup's slice. `width` members take each spike.
fn walk_slice_ID(synapses: Synapses, width: u32, element: u32) {
    let delays = max(synapses.csr.delays, 1u);
    for (var rank = 0u; rank < delays; rank++) {
        let delay = delay_of(synapses, rank);
        let spikes = listed_count(synapses.source, delay);
        for (var position = element % MEMBERS / width; position < spikes; position += MEMBERS / width) {
            let branch = listed_neuron(synapses.source, delay, position) * delays + rank;
            walk_span_ID(synapses, branch, part_span(synapses, branch, element / MEMBERS), element % width, width);
        }
    }
}
