// Rescales the weights onto one target. The rule's tape turns the sum into a factor between these two.

fn measure_column(synapses: Synapses, squares: bool, sum: Region, column: u32) {
    var total = guard(0.0);
    for (var first = 0u; first < synapses.source.size; first += NORM_BLOCK) {
        var block = guard(0.0);
        for (var row = first; row < min(first + NORM_BLOCK, synapses.source.size); row++) {
            let w = weight(synapses.matrix, row * synapses.columns + column);
            block = add(block, select(abs(w), mul(w, w), squares));
        }
        total = add(total, block);
    }
    store(sum, synapses.first_target + column, bits(total));
}

fn rescale_column(synapses: Synapses, rule: Rule, factors: Region, column: u32) {
    let neuron = synapses.first_target + column;
    let factor = real(load(factors, neuron));
    for (var row = 0u; row < synapses.source.size; row++) {
        let synapse = row * synapses.columns + column;
        if !(synapses.lateral && row == neuron) {
            set_weight(synapses.matrix, synapse, bounded(rule, mul(weight(synapses.matrix, synapse), factor)));
        }
    }
}
