// Delivery through a shared kernel. Each target gathers from the square that it sees, and neighbouring
// targets are the maps of one place, so they read the same sources and neighbouring weights.

const PADDING = 0xffffffffu;

// The source that a target sees through a row of the kernel, and its weight's place.
fn seen(synapses: Synapses, neuron: u32, row: u32) -> Entry {
    let window = synapses.convolution;
    let place = neuron / synapses.columns;
    let offset = row / window.channels;
    let y = place / window.target_width * window.stride + offset / window.kernel - window.padding;
    let x = place % window.target_width * window.stride + offset % window.kernel - window.padding;
    let source = (y * window.width + x) * window.channels + row % window.channels;
    return Entry(select(PADDING, source, y < window.height && x < window.width), row * synapses.columns + neuron % synapses.columns);
}

fn convolve_spikes(synapses: Synapses, neuron: u32) {
    var sum = Wide();
    for (var row = 0u; row < fan_in(synapses, 0u); row++) {
        let entry = seen(synapses, neuron, row);
        if entry.branch == PADDING { continue; }
        let count = released(synapses, entry.branch);
        if bits(count) != 0u { sum = wide_add(sum, weighted(synapses, entry.synapse, count)); }
    }
    receive_sum(synapses, neuron, sum);
}

fn convolve_values(synapses: Synapses, neuron: u32) {
    var sum = guard(0.0);
    for (var row = 0u; row < fan_in(synapses, 0u); row++) {
        let entry = seen(synapses, neuron, row);
        if entry.branch != PADDING { sum = add_value(synapses, sum, entry); }
    }
    store(synapses.received, neuron, bits(sum));
}
