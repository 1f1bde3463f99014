// Access to a lane's state where one invocation owns it. The generated code indexes these arrays by constants, so
// that they become registers.

var<private> own_state: array<u32, OWN_STATE>;
var<private> own_weights: array<f32, OWN_WEIGHTS>;
var<private> own_tallies: array<u32, OWN_TALLIES>;

fn load(field: Region, element: u32) -> u32 { return own_state[field.start + element]; }
fn store(field: Region, element: u32, word: u32) { own_state[field.start + element] = word; }

fn own_weight(matrix: Region, synapse: u32) -> f32 { return own_weights[matrix.start + synapse]; }
fn set_weight(matrix: Region, synapse: u32, w: f32) { own_weights[matrix.start + synapse] = w; }

fn tally(region: Region, index: u32) -> u32 { return own_tallies[region.start + index]; }
fn clear_tally(region: Region, index: u32) { own_tallies[region.start + index] = 0u; }
fn raise_tally(region: Region, index: u32, word: u32) {
    own_tallies[region.start + index] = max(tally(region, index), word);
}
fn add_to_tally(region: Region, index: u32, word: u32) -> u32 {
    let before = tally(region, index);
    own_tallies[region.start + index] = before + word;
    return before;
}

// One invocation looks at each of its few sources, so it needs no list.
fn list_spike(source: Source, neuron: u32) {}

fn fetch_state(field: Region, element: u32) { store(field, element, state[state_at(field, element)]); }
fn fetch_weight(matrix: Region, synapse: u32) {
    set_weight(matrix, synapse, real(weights[weight_at(matrix, synapse)]));
}

// Otherwise a compiler holds every address that it fetched from in a register, until it stores there again.
fn forget_addresses() {
    lane |= zero;
    trial |= zero;
}

fn keep_state(field: Region, element: u32) { state[state_at(field, element)] = load(field, element); }
fn keep_weight(matrix: Region, synapse: u32) { weights[weight_at(matrix, synapse)] = bits(own_weight(matrix, synapse)); }
