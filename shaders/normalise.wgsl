// Rescales the weights onto one target. A tape turns the sum into a factor between these two.

fn measure_column(synapses: Synapses, squares: bool, sum: Region, column: u32) {
    var total = guard(0.0);
    let count = fan_in(synapses, column);
    for (var first = 0u; first < count; first += NORM_BLOCK) {
        var block = guard(0.0);
        for (var index = first; index < min(first + NORM_BLOCK, count); index++) {
            let w = weight(synapses, column_entry(synapses, column, index).synapse);
            block = add(block, select(abs(w), mul(w, w), squares));
        }
        total = add(total, block);
    }
    store(sum, synapses.first_target + column, bits(total));
}

fn rescale_column(synapses: Synapses, factors: Region, low: Region, high: Region, column: u32) {
    let neuron = synapses.first_target + column;
    let factor = real(load(factors, neuron));
    let count = fan_in(synapses, column);
    for (var index = 0u; index < count; index++) {
        let synapse = column_entry(synapses, column, index).synapse;
        if !(synapses.lateral && index == neuron) {
            let scaled = mul(weight(synapses, synapse), factor);
            set_weight(synapses.matrix, synapse, lesser(greater(scaled, real(load(low, 0u))), real(load(high, 0u))));
        }
    }
}
