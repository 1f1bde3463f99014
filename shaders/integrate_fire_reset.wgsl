// One step of a neuron. There is a copy for each population, with its number for ID.
// `receive_ID` gathers the neuron's input; `integrate_ID` and `reset_ID` are the tapes of its equations.

fn integrate_fire_reset_ID(neuron: u32) {
    receive_ID(neuron);
    integrate_ID(neuron);
    fire_ID(neuron);
}

fn fire_ID(neuron: u32) {
    if load(population_ID.crossed, neuron) != 0u { reset_ID(neuron); }
    send(population_ID.source, neuron, select(0.0, 1.0, load(population_ID.fired, neuron) != 0u));
}

// With winner-take-all, `claim` runs between these two.
fn integrate_and_bid_ID(neuron: u32) {
    receive_ID(neuron);
    integrate_ID(neuron);
    bid(population_ID, neuron);
}

fn fire_winner_ID(neuron: u32) {
    award(population_ID, neuron);
    fire_ID(neuron);
}
