// Delivery through a shared kernel. A spike is scattered to the square of targets that see it, and analog values are
// gathered by each target. Neighbouring invocations take the maps of one place, and so read neighbouring weights.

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

// One map at one of the places that a spike reaches, for a share of the spikes. `collect` follows.
fn scatter_through_kernel(synapses: Synapses, element: u32) {
    let window = synapses.convolution;
    let reach = (window.kernel + window.stride - 1u) / window.stride;
    let map = element % synapses.columns;
    let spot = element / synapses.columns;
    let back = vec2(spot % reach, spot / reach % reach);
    let spikes = listed_count(synapses.source, synapses.delay);
    for (var position = spot / (reach * reach); position < spikes; position += synapses.shares) {
        let source = listed_neuron(synapses.source, synapses.delay, position);
        let pixel = source / window.channels;
        let padded = vec2(pixel % window.width, pixel / window.width) + window.padding;
        let place = padded / window.stride - back;
        let offset = padded - place * window.stride;
        if all(place < vec2(window.target_width, window.target_height)) && all(offset < vec2(window.kernel)) {
            let row = (offset.y * window.kernel + offset.x) * window.channels + source % window.channels;
            let neuron = (place.y * window.target_width + place.x) * synapses.columns + map;
            visit_delivery(synapses, row * synapses.columns + map, source, neuron, released_by_spike(synapses, source));
        }
    }
}

// For one thread, which keeps no list of spikes.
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
