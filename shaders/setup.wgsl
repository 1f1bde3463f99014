// Work outside the steps: drawing weights, and making and merging the replicas of a frozen phase.

fn draws(synapses: Synapses) -> bool { return trial == 0u || !synapses.is_common; }

// Returns the column to run the tape for. `store_draw` follows it.
fn aim_draw(synapses: Synapses, synapse: u32) -> u32 {
    drawn_source = (synapses.first_synapse + synapse) / synapses.columns;
    return synapses.first_target + (synapses.first_synapse + synapse) % synapses.columns;
}

fn store_draw(synapses: Synapses, synapse: u32) {
    if synapses.is_common {
        commons[synapses.matrix.start + synapse] = results[0];
    } else {
        set_weight(synapses.matrix, synapse, real(results[0]));
    }
}

// A replica starts as a copy of its trial, but with nothing tallied.
fn fork(field: Region, is_tally: bool, element: u32) {
    if lane != trial { store(field, element, select(state[address(field, LANES, trial, element)], 0u, is_tally)); }
}

fn join(field: Region, element: u32) {
    if lane != trial { return; }
    var sum = 0u;
    for (var replica = 0u; replica < dispatch.replicas; replica++) {
        sum += state[address(field, LANES, replica * TRIALS + trial, element)];
    }
    store(field, element, sum);
}
