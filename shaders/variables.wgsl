// The two further words of a synapse, for the tapes of its walks. `SynapseSlot` defines these operations.

fn variable(words: Region, synapse: u32) -> u32 { return atomicLoad(&changes[weight_at(words, synapse)]); }
fn set_variable(words: Region, synapse: u32, word: u32) { atomicStore(&changes[weight_at(words, synapse)], word); }

fn synapse_sum(synapses: Synapses, synapse: u32) -> f32 {
    return wide_to_real(Wide(variable(synapses.low_words, synapse), variable(synapses.high_words, synapse)));
}

fn add_to_synapse_sum(synapses: Synapses, synapse: u32, summand: f32) {
    let whole = i32(round(summand));
    if whole == 0 { return; }
    let before = atomicAdd(&changes[weight_at(synapses.low_words, synapse)], u32(whole));
    let high = with_carry(before, Wide(u32(whole), u32(whole >> 31u)));
    if high != 0u { atomicAdd(&changes[weight_at(synapses.high_words, synapse)], high); }
}
