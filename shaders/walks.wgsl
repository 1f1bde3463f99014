// The other ways to reach the synapses that a walk selects. Each walk of the plan has a copy, with its name for ID.
// `tape_ID` is its tape, and `spikes_ID` tells which spikes it acts on.

fn visit_ID(synapses: Synapses, synapse: u32, branch: u32, neuron: u32, count: f32) {
    if !(synapses.lateral && branch == neuron) { tape_ID(synapses, synapse, branch, neuron); }
}

fn visit_cell_ID(synapses: Synapses, row: u32, column: u32) {
    visit_ID(synapses, row * synapses.columns + column, row, synapses.first_target + column, 0.0);
}

// One column of a share of the rows that arrived.
fn walk_matrix_rows_ID(synapses: Synapses, element: u32) {
    let spikes = listed_count(synapses.source, synapses.delay);
    for (var position = element / synapses.columns; position < spikes; position += synapses.shares) {
        visit_cell_ID(synapses, listed_neuron(synapses.source, synapses.delay, position), element % synapses.columns);
    }
}

// One row of a share of the columns that fired.
fn walk_matrix_columns_ID(synapses: Synapses, shares: u32, element: u32) {
    let row = element / shares;
    if !awaits_target(spikes_ID, row) { return; }
    let spikes = listed_count(spikes_ID.targets, 0u);
    for (var position = element % shares; position < spikes; position += shares) {
        let column = listed_neuron(spikes_ID.targets, 0u, position) - synapses.first_target;
        if column < synapses.columns { visit_cell_ID(synapses, row, column); }
    }
}

// Every `width`th synapse onto a target that fired.
fn walk_fired_column_ID(synapses: Synapses, neuron: u32, first: u32, width: u32) {
    let count = fan_in(synapses, neuron);
    for (var index = first; index < count; index += width) {
        let entry = column_entry(synapses, neuron, index);
        if awaits_target(spikes_ID, entry.branch) { visit_ID(synapses, entry.synapse, entry.branch, neuron, 0.0); }
    }
}

// Some synapses of a share of the targets that fired.
fn walk_sparse_columns_ID(synapses: Synapses, shares: u32, element: u32) {
    let spikes = listed_count(spikes_ID.targets, 0u);
    let width = synapses.csr.width;
    for (var position = element / width; position < spikes; position += shares) {
        walk_fired_column_ID(synapses, listed_neuron(spikes_ID.targets, 0u, position), element % width, width);
    }
}

// The whole workgroup takes each neuron of its slice that fired.
fn walk_slice_columns_ID(synapses: Synapses, element: u32) {
    for (var fired = atomicLoad(&slice_fired); fired != 0u; fired &= fired - 1u) {
        let neuron = element / MEMBERS * SLICE + firstTrailingBit(fired);
        walk_fired_column_ID(synapses, neuron, element % MEMBERS, MEMBERS);
    }
}

fn walk_one_to_one_ID(synapses: Synapses, column: u32) {
    let neuron = synapses.first_target + column;
    if (load(spikes_ID.arrived, neuron) | load(spikes_ID.targets.latest, neuron)) != 0u {
        visit_ID(synapses, column, neuron, neuron, 0.0);
    }
}

// The square of a convolution that one target sees.
fn walk_window_ID(synapses: Synapses, neuron: u32) {
    let fired = load(spikes_ID.targets.latest, neuron) != 0u;
    if !(fired || spikes_ID.acts_on_arrival) { return; }
    for (var row = 0u; row < fan_in(synapses, 0u); row++) {
        let entry = seen(synapses, neuron, row);
        if entry.branch == PADDING { continue; }
        if fired || load(spikes_ID.arrived, entry.branch) != 0u {
            visit_ID(synapses, entry.synapse, entry.branch, neuron, 0.0);
        }
    }
}

// Some synapses of one branch, if it is chosen. A team of `width` invocations takes turns along it.
fn walk_chosen_row_ID(synapses: Synapses, chosen: Region, width: u32, element: u32) {
    let branch = element / width;
    if load(chosen, branch) != 0u { walk_span_ID(synapses, branch, synapses_of(synapses, branch), element % width, width); }
}

// Every synapse of one column.
fn walk_column_ID(synapses: Synapses, column: u32) {
    let count = fan_in(synapses, column);
    for (var index = 0u; index < count; index++) {
        let entry = column_entry(synapses, column, index);
        visit_ID(synapses, entry.synapse, entry.branch, synapses.first_target + column, 0.0);
    }
}
