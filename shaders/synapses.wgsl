// Finds a projection's weights, and what arrives at them.

// A piece of a projection: a matrix onto a run of targets, or a run of sparse branches.
// `column` counts from its first target, and `synapse` from its first weight.
struct Synapses {
    source: Source,
    // The shortest.
    delay: u32,
    first_target: u32,
    columns: u32,
    first_synapse: u32,
    // There is no synapse from a neuron to itself.
    lateral: bool,
    // Source i has one synapse, onto target i.
    is_diagonal: bool,
    matrix: Region,
    low_changes: Region,
    high_changes: Region,
    window: Window,
    // All trials share the weights.
    is_common: bool,
    wires: Wires,
    // How many invocations split a list of spikes between them.
    shares: u32,
    // What each branch releases; empty if that is just its spikes.
    amounts: Region,
    // The power of two that turns a weight into a whole number.
    scale: Region,
    // Two words for each target.
    sums: Region,
    received: Region,
}

fn weight(synapses: Synapses, synapse: u32) -> f32 {
    if synapses.is_common { return real(commons[synapses.matrix.start + synapse]); }
    return own_weight(synapses.matrix, synapse);
}

fn delay_of(synapses: Synapses, rank: u32) -> u32 {
    if synapses.wires.delays <= 1u { return synapses.delay; }
    return commons[synapses.wires.delays_at + rank];
}

// The spikes, or the analog value, that reach a branch in this step.
fn arriving(synapses: Synapses, branch: u32) -> f32 {
    let delays = max(synapses.wires.delays, 1u);
    return arrival(synapses.source, delay_of(synapses, branch % delays), branch / delays);
}

fn note_arrival(synapses: Synapses, field: Region, branch: u32) { store(field, branch, bits(arriving(synapses, branch))); }

fn released(synapses: Synapses, branch: u32) -> f32 {
    if synapses.amounts.size != 0u { return real(load(synapses.amounts, branch)); }
    return arriving(synapses, branch);
}

fn fan_in(synapses: Synapses, column: u32) -> u32 {
    if synapses.wires.branches == 0u { return synapses.matrix.size / synapses.columns; }
    return commons[synapses.wires.columns_at + column + 1u] - commons[synapses.wires.columns_at + column];
}

struct Entry { branch: u32, synapse: u32 }

// The synapses onto a target go by delay, then by source.
fn column_entry(synapses: Synapses, column: u32, index: u32) -> Entry {
    if synapses.is_diagonal { return Entry(synapses.first_target + column, column); }
    if synapses.wires.branches == 0u { return Entry(index, index * synapses.columns + column); }
    let at = synapses.wires.entries_at + 2u * (commons[synapses.wires.columns_at + column] + index);
    return Entry(commons[at], commons[at + 1u]);
}

// The first synapse of a branch and the one after its last.
fn synapses_of(synapses: Synapses, branch: u32) -> vec2<u32> {
    if synapses.wires.branches != 0u { return branch_span(synapses.wires, branch); }
    if !synapses.is_diagonal { return vec2(branch, branch + 1u) * synapses.columns; }
    let column = branch - synapses.first_target;
    return select(vec2(0u), vec2(column, column + 1u), column < synapses.columns);
}
