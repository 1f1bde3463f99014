// Access to a lane's state where many invocations work on it: straight to the buffers.

fn load(field: Region, element: u32) -> u32 { return state[state_at(field, element)]; }
fn store(field: Region, element: u32, word: u32) { state[state_at(field, element)] = word; }

fn own_weight(matrix: Region, synapse: u32) -> f32 { return real(weights[weight_at(matrix, synapse)]); }
fn set_weight(matrix: Region, synapse: u32, w: f32) { weights[weight_at(matrix, synapse)] = bits(w); }

fn tally(region: Region, index: u32) -> u32 { return atomicLoad(&tallies[state_at(region, index)]); }
fn clear_tally(region: Region, index: u32) { atomicStore(&tallies[state_at(region, index)], 0u); }
fn raise_tally(region: Region, index: u32, word: u32) { atomicMax(&tallies[state_at(region, index)], word); }
// Returns what it held before.
fn add_to_tally(region: Region, index: u32, word: u32) -> u32 {
    return atomicAdd(&tallies[state_at(region, index)], word);
}

// The order of a list differs from run to run. Nothing that reads it depends on the order.
fn list_spike(source: Source, neuron: u32) {
    let slot = step_number % source.lengths.size;
    store(source.lists, slot * source.size + add_to_tally(source.lengths, slot, 1u), neuron);
}
