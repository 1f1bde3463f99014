// Access to a lane's state where many invocations work on it. It lies in the buffers, but a kernel that runs several
// steps keeps some of it in registers or in workgroup memory meanwhile: `homes.rs` says which.

// Whether this invocation uses those homes.
var<private> keeps_state: bool;
var<private> held: array<u32, HELD_WORDS>;
var<workgroup> nearby: array<u32, NEARBY_WORDS>;
var<workgroup> nearby_tallies: array<atomic<u32>, NEARBY_TALLIES>;

fn is_held(region: Region) -> bool { return region.held != 0u && keeps_state; }
fn is_nearby(region: Region) -> bool { return region.nearby != 0u && keeps_state; }
fn nearby_at(region: Region, index: u32) -> u32 { return region.nearby + index % region.nearby_size; }

fn load(field: Region, element: u32) -> u32 {
    if is_held(field) { return held[field.held]; }
    if is_nearby(field) { return nearby[nearby_at(field, element)]; }
    return state[state_at(field, element)];
}

fn store(field: Region, element: u32, word: u32) {
    if is_held(field) {
        held[field.held] = word;
    } else if is_nearby(field) {
        nearby[nearby_at(field, element)] = word;
    } else {
        state[state_at(field, element)] = word;
    }
}

fn load_history(ring: Region, index: u32) -> u32 { return load(ring, index); }
fn store_history(ring: Region, index: u32, word: u32) { store(ring, index, word); }

fn own_weight(matrix: Region, synapse: u32) -> f32 { return real(weights[weight_at(matrix, synapse)]); }
fn set_weight(matrix: Region, synapse: u32, w: f32) { weights[weight_at(matrix, synapse)] = bits(w); }

fn tally(region: Region, index: u32) -> u32 {
    if is_nearby(region) { return atomicLoad(&nearby_tallies[nearby_at(region, index)]); }
    return atomicLoad(&tallies[state_at(region, index)]);
}

fn clear_tally(region: Region, index: u32) {
    if is_nearby(region) {
        atomicStore(&nearby_tallies[nearby_at(region, index)], 0u);
    } else {
        atomicStore(&tallies[state_at(region, index)], 0u);
    }
}

fn raise_tally(region: Region, index: u32, word: u32) {
    if is_nearby(region) {
        atomicMax(&nearby_tallies[nearby_at(region, index)], word);
    } else {
        atomicMax(&tallies[state_at(region, index)], word);
    }
}

// Returns what it held before.
fn count_up(region: Region, index: u32) -> u32 {
    if is_nearby(region) { return atomicAdd(&nearby_tallies[nearby_at(region, index)], 1u); }
    return atomicAdd(&tallies[state_at(region, index)], 1u);
}

fn fetch_tally(region: Region, index: u32) {
    atomicStore(&nearby_tallies[nearby_at(region, index)], atomicLoad(&tallies[state_at(region, index)]));
}

fn keep_tally(region: Region, index: u32) { atomicStore(&tallies[state_at(region, index)], tally(region, index)); }

fn sum_of(region: Region, neuron: u32) -> Wide {
    if is_nearby(region) { return Wide(tally(region, 2u * neuron), tally(region, 2u * neuron + 1u)); }
    return stored_sum(state_at(region, neuron));
}

fn clear_sum(region: Region, neuron: u32) {
    if is_nearby(region) {
        clear_tally(region, 2u * neuron);
        clear_tally(region, 2u * neuron + 1u);
    } else {
        clear_stored_sum(state_at(region, neuron));
    }
}

fn add_to_sum(region: Region, neuron: u32, more: Wide) {
    if is_nearby(region) {
        let at = nearby_at(region, 2u * neuron);
        let high = with_carry(atomicAdd(&nearby_tallies[at], more.x), more);
        if high != 0u { atomicAdd(&nearby_tallies[at + 1u], high); }
    } else {
        add_to_stored_sum(state_at(region, neuron), more);
    }
}

// The order of a list differs from run to run. Nothing that reads it depends on the order.
fn list_spike(source: Source, neuron: u32) {
    let position = count_up(source.lengths, step_number % source.lengths.size);
    store(source.lists, in_ring(source, source.lists, step_number, position), neuron);
}
