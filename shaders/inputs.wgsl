// Inputs that the host provides. The script has a start and a length for each of them in each step.

fn frame(input: u32) -> vec2<u32> {
    let at = dispatch.frames_at + 2u * (script_copy(tick()) * STREAMED_INPUTS + input);
    return vec2(script[at], script[at + 1u]);
}

// The frame holds pairs of neuron and count, sorted by neuron.
fn table_count(input: u32, neuron: u32) -> f32 {
    let pairs = frame(input);
    var low = 0u;
    var high = pairs.y;
    var count = 0u;
    while low < high {
        let middle = (low + high) / 2u;
        let found = script[pairs.x + 2u * middle];
        if found == neuron { count = script[pairs.x + 2u * middle + 1u]; }
        if found < neuron { low = middle + 1u; } else { high = middle; }
    }
    return real(count);
}

fn frame_word(input: u32, neuron: u32) -> u32 { return script[frame(input).x + neuron]; }

fn take_fed(field: Region, neuron: u32, holds: bool) -> f32 {
    let x = real(load(field, neuron));
    if !holds { store(field, neuron, 0u); }
    return x;
}

// One draw serves an even step and the odd step after it.
fn random_word() -> u32 { return select(results[0], results[1], (step_number & 1u) == 1u); }
