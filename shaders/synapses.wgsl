// Finds a projection's weights, and what arrives at them.

fn weight(synapses: Synapses, synapse: u32) -> f32 {
    if synapses.is_common { return real(commons[synapses.matrix.start + synapse]); }
    return own_weight(synapses.matrix, synapse);
}

fn delay_of(synapses: Synapses, rank: u32) -> u32 {
    if synapses.csr.delays <= 1u { return synapses.delay; }
    return commons[synapses.csr.delays_at + rank];
}

// The spikes, or the analog value, that reach a branch in this step.
fn arriving(synapses: Synapses, branch: u32) -> f32 {
    let delays = max(synapses.csr.delays, 1u);
    return arrival(synapses.source, delay_of(synapses, branch % delays), branch / delays);
}

fn count_arrivals(synapses: Synapses, field: Region, branch: u32) { store(field, branch, bits(arriving(synapses, branch))); }

fn released(synapses: Synapses, branch: u32) -> f32 {
    if synapses.amounts.size != 0u { return real(load(synapses.amounts, branch)); }
    return arriving(synapses, branch);
}

// The same where a spike is known to arrive. That of a neuron needs no look at its history.
fn released_by_spike(synapses: Synapses, branch: u32) -> f32 {
    if synapses.source.is_population && synapses.amounts.size == 0u { return 1.0; }
    return released(synapses, branch);
}

fn fan_in(synapses: Synapses, column: u32) -> u32 {
    if synapses.csr.branches == 0u { return synapses.matrix.size / synapses.columns; }
    return commons[synapses.csr.columns_at + column + 1u] - commons[synapses.csr.columns_at + column];
}

struct Entry { branch: u32, synapse: u32 }

// The synapses onto a target go by delay, then by source.
fn column_entry(synapses: Synapses, column: u32, index: u32) -> Entry {
    if synapses.is_diagonal { return Entry(synapses.first_target + column, column); }
    if synapses.csr.branches == 0u { return Entry(index, index * synapses.columns + column); }
    let at = synapses.csr.entries_at + 2u * (commons[synapses.csr.columns_at + column] + index);
    return Entry(commons[at], commons[at + 1u]);
}

// The first synapse of a branch and the one after its last.
fn synapses_of(synapses: Synapses, branch: u32) -> vec2<u32> {
    if synapses.csr.branches != 0u { return branch_span(synapses.csr, branch); }
    if !synapses.is_diagonal { return vec2(branch, branch + 1u) * synapses.columns; }
    let column = branch - synapses.first_target;
    return select(vec2(0u), vec2(column, column + 1u), column < synapses.columns);
}

// The same in sparse wiring. A branch outside the shard has none.
fn branch_span(csr: Csr, branch: u32) -> vec2<u32> {
    let own = branch - csr.first_branch;
    if own >= csr.branches { return vec2(0u); }
    return vec2(commons[csr.starts_at + own], commons[csr.starts_at + own + 1u]);
}

fn target_of(synapses: Synapses, synapse: u32) -> u32 {
    let csr = synapses.csr;
    if csr.branches == 0u { return synapses.first_target + synapse % synapses.columns; }
    if !csr.narrow { return commons[csr.targets_at + synapse]; }
    return (commons[csr.targets_at + synapse / 2u] >> (synapse % 2u * 16u)) & 0xffffu;
}

// Whether a target's spike has anything left to do at a branch. The rows where spikes arrived have had their turn.
fn awaits_target(spikes: OnSpikes, branch: u32) -> bool {
    let can_change = spikes.source_factor.size == 0u || load(spikes.source_factor, branch) != 0u;
    return can_change && !(spikes.acts_on_arrival && load(spikes.arrived, branch) != 0u);
}
