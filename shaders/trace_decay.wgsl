// Decays and marks the traces of a rule, and leaves the factors of its outer products for `stdp.wgsl`.
// There is a copy for each plastic projection, with its number for ID. The two `factors` are the rule's tapes.

fn decay_source_traces_ID(branch: u32) {
    note_arrival(synapses_ID_0, rule_ID.arrived, branch);
    source_factors_ID(branch);
}

fn decay_target_traces_ID(neuron: u32) {
    target_factors_ID(neuron);
}
