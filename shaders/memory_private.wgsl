// Access to a lane's state where one invocation owns it. The generated code indexes these arrays by constants, so
// that they become registers.

var<private> own_state: array<u32, OWN_STATE>;
var<private> own_weights: array<f32, OWN_WEIGHTS>;
var<private> own_tallies: array<u32, OWN_TALLIES>;
var<private> own_sums: array<Wide, OWN_SUMS>;

fn load(field: Region, element: u32) -> u32 { return own_state[field.start + element]; }
fn store(field: Region, element: u32, word: u32) { own_state[field.start + element] = word; }

// Its place changes with the step, so it stays in the buffer.
fn load_history(ring: Region, index: u32) -> u32 { return state[state_at(ring, index)]; }
fn store_history(ring: Region, index: u32, word: u32) { state[state_at(ring, index)] = word; }

fn own_weight(matrix: Region, synapse: u32) -> f32 { return own_weights[matrix.start + synapse]; }
fn set_weight(matrix: Region, synapse: u32, w: f32) { own_weights[matrix.start + synapse] = w; }

fn tally(region: Region, index: u32) -> u32 { return own_tallies[region.start + index]; }
fn clear_tally(region: Region, index: u32) { own_tallies[region.start + index] = 0u; }
fn raise_tally(region: Region, index: u32, word: u32) {
    own_tallies[region.start + index] = max(tally(region, index), word);
}

fn sum_of(region: Region, neuron: u32) -> Wide { return own_sums[region.start + neuron]; }
fn clear_sum(region: Region, neuron: u32) { own_sums[region.start + neuron] = Wide(); }
fn add_to_sum(region: Region, neuron: u32, more: Wide) {
    own_sums[region.start + neuron] = wide_add(sum_of(region, neuron), more);
}

// One invocation looks at each of its few sources, so it needs no list.
fn list_spike(source: Source, neuron: u32) {}

fn fetch_weight(matrix: Region, synapse: u32) {
    set_weight(matrix, synapse, real(weights[weight_at(matrix, synapse)]));
}

// Otherwise a compiler holds every address that it fetched from in a register, until it stores there again.
fn forget_addresses() {
    lane |= zero;
    trial |= zero;
}

fn keep_weight(matrix: Region, synapse: u32) { weights[weight_at(matrix, synapse)] = bits(own_weight(matrix, synapse)); }
