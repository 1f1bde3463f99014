// Spikes and analog values on their way from a source to its projections.

fn history_at(source: Source, sent: u32, neuron: u32) -> u32 {
    return state_at(source.history, sent % max(source.history.size / source.size, 1u) * source.size + neuron);
}

fn send(source: Source, neuron: u32, x: f32) {
    store(source.latest, neuron, bits(x));
    if source.history.size != 0u { state[history_at(source, step_number, neuron)] = bits(x); }
    if source.lists.size != 0u && bits(x) != 0u { list_spike(source, neuron); }
}

fn arrival(source: Source, delay: u32, neuron: u32) -> f32 {
    if delay == 0u { return real(load(source.latest, neuron)); }
    if step_number < delay { return 0.0; }
    return real(state[history_at(source, step_number - delay, neuron)]);
}

fn listed_count(source: Source, delay: u32) -> u32 {
    if step_number < delay { return 0u; }
    return tally(source.lengths, (step_number - delay) % source.lengths.size);
}

fn listed_neuron(source: Source, delay: u32, position: u32) -> u32 {
    return load(source.lists, (step_number - delay) % source.lengths.size * source.size + position);
}

// The ring has a window more than the longest delay needs, so nothing still reads a slot that is emptied.
fn empty_list(source: Source, for_step: u32) {
    clear_tally(source.lengths, for_step % source.lengths.size);
}
