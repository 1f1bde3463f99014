// Decays and marks the traces of a rule, and leaves the factors of its outer products for `stdp.wgsl`.
// There is a copy for each plastic projection, with its number for ID. The two `factors` are the rule's tapes.

fn decay_source_traces_ID(neuron: u32) {
    store(rule_ID.arrived, neuron, bits(arrival(synapses_ID_0.source, synapses_ID_0.delay, neuron)));
    source_factors_ID(neuron);
}

fn decay_target_traces_ID(neuron: u32) {
    target_factors_ID(neuron);
}
