// Spikes and analog values on their way from a source to its projections.

// A neuron's place, or a list's, in the slot that a ring has for the step `sent`.
fn in_ring(source: Source, ring: Region, sent: u32, index: u32) -> u32 {
    return sent % max(ring.size / source.size, 1u) * source.size + index;
}

fn send(source: Source, neuron: u32, x: f32) {
    store(source.latest, neuron, bits(x));
    if source.history.size != 0u { store_history(source.history, in_ring(source, source.history, step_number, neuron), bits(x)); }
    if source.lists.size != 0u && bits(x) != 0u { list_spike(source, neuron); }
}

fn arrival(source: Source, delay: u32, neuron: u32) -> f32 {
    if delay == 0u { return real(load(source.latest, neuron)); }
    if step_number < delay { return 0.0; }
    return real(load_history(source.history, in_ring(source, source.history, step_number - delay, neuron)));
}

fn listed_count(source: Source, delay: u32) -> u32 {
    if step_number < delay { return 0u; }
    return tally(source.lengths, (step_number - delay) % source.lengths.size);
}

fn listed_neuron(source: Source, delay: u32, position: u32) -> u32 {
    return load(source.lists, in_ring(source, source.lists, step_number - delay, position));
}

// The ring has a window more than the lists need, so nothing still reads a slot that is emptied.
fn empty_list(source: Source, for_step: u32) {
    clear_tally(source.lengths, for_step % source.lengths.size);
}
