// Delivery and learning over sparse wiring. A branch is one source's synapses of one delay.
// Neighbouring invocations take neighbouring synapses of a branch, and add to their targets atomically.

// The wiring of a run of branches. Each `_at` is a place in `commons`.
struct Wires {
    first_branch: u32,
    // Zero for a projection that is not sparse.
    branches: u32,
    // The number of different delays, and their list.
    delays: u32,
    delays_at: u32,
    starts_at: u32,
    targets_at: u32,
    // Two targets share a word.
    narrow: bool,
    // How many invocations split a branch, or a column, between them.
    width: u32,
    // The synapses by target: where each target's start, and a branch and a synapse for each.
    columns_at: u32,
    entries_at: u32,
    // Where each branch's part for each slice of targets starts.
    parts_at: u32,
    slices: u32,
}

fn target_of(wires: Wires, synapse: u32) -> u32 {
    if !wires.narrow { return commons[wires.targets_at + synapse]; }
    return (commons[wires.targets_at + synapse / 2u] >> (synapse % 2u * 16u)) & 0xffffu;
}

// The first synapse of a branch and the one after its last. A branch outside the run has none.
fn branch_span(wires: Wires, branch: u32) -> vec2<u32> {
    let own = branch - wires.first_branch;
    if own >= wires.branches { return vec2(0u); }
    return vec2(commons[wires.starts_at + own], commons[wires.starts_at + own + 1u]);
}

// Delivers, or else learns at, an invocation's part of what arrives: some synapses of a share of one delay's spikes.
fn walk_branches(synapses: Synapses, rule: Rule, learns: bool, element: u32) {
    let team = element / synapses.wires.width;
    let rank = team / synapses.shares;
    let delay = delay_of(synapses, rank);
    let spikes = listed_count(synapses.source, delay);
    for (var position = team % synapses.shares; position < spikes; position += synapses.shares) {
        let branch = listed_neuron(synapses.source, delay, position) * synapses.wires.delays + rank;
        let span = branch_span(synapses.wires, branch);
        walk_span(synapses, rule, learns, branch, span, element % synapses.wires.width, synapses.wires.width);
    }
}

// Every `width`th of a branch's synapses in `span`.
fn walk_span(synapses: Synapses, rule: Rule, learns: bool, branch: u32, span: vec2<u32>, first: u32, width: u32) {
    let count = released(synapses, branch);
    for (var synapse = span.x + first; synapse < span.y; synapse += width) {
        var neuron = synapse % synapses.columns;
        if synapses.wires.branches != 0u { neuron = target_of(synapses.wires, synapse); }
        if learns {
            learn(synapses, rule, synapse, branch, neuron);
        } else {
            deliver_synapse(synapses, synapse, neuron, count);
        }
    }
}

// `collect` follows.
fn deliver_branches(synapses: Synapses, element: u32) {
    walk_branches(synapses, Rule(), false, element);
}

fn learn_branches(synapses: Synapses, rule: Rule, element: u32) {
    walk_branches(synapses, rule, true, element);
}

// Every `width`th synapse onto a target that fired. It leaves out the branches that arrived, which have their own pass.
fn learn_column(synapses: Synapses, rule: Rule, neuron: u32, first: u32, width: u32) {
    let count = fan_in(synapses, neuron);
    for (var index = first; index < count; index += width) {
        let entry = column_entry(synapses, neuron, index);
        if awaits_potentiation(rule, entry.branch) { learn(synapses, rule, entry.synapse, entry.branch, neuron); }
    }
}

// Some synapses of a share of the targets that fired.
fn learn_sparse_columns(synapses: Synapses, rule: Rule, shares: u32, element: u32) {
    let spikes = listed_count(rule.targets, 0u);
    let width = synapses.wires.width;
    for (var position = element / width; position < spikes; position += shares) {
        learn_column(synapses, rule, listed_neuron(rule.targets, 0u, position), element % width, width);
    }
}
