// Writes what the probes see to the output, which starts as zeros. The script says where each probe's rows start.

fn record_word(probe: u32, field: Region, row: u32, neuron: u32) {
    let start = script[probe];
    if start != 0u { atomicStore(&output[start + (row * TRIALS + trial) * field.size + neuron], load(field, neuron)); }
}

fn record_spike(probe: u32, fired: Region, neuron: u32) {
    if load(fired, neuron) != 0u && script[probe] != 0u {
        let row = (tick() * TRIALS + trial) * ((fired.size + 31u) / 32u);
        atomicOr(&output[script[probe] + row + neuron / 32u], 1u << (neuron % 32u));
    }
}
