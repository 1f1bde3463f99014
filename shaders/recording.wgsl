// Writes what the probes see to the output, which starts as zeros. The script says where each probe's rows start.

fn rows_start(probe: u32) -> u32 { return script[PROBES_AT + probe]; }

fn record_word(probe: u32, row: u32, width: u32, place: u32, word: u32) {
    let start = rows_start(probe);
    if start != 0u { atomicStore(&output[start + (row * TRIALS + trial) * width + place], word); }
}

fn rows_before(step: u32, every: u32) -> u32 { return step / every + u32(step % every != 0u); }

// `places` holds each neuron's place in a row, counted from 1. It is empty if all are recorded.
fn record_state(probe: u32, field: Region, every: u32, places: Region, width: u32, neuron: u32) {
    if step_number % every != 0u { return; }
    var place = neuron + 1u;
    if places.size != 0u { place = load(places, neuron); }
    let first = rows_before(dispatch.span_first_step, every);
    let rows = rows_before(dispatch.span_first_step + dispatch.span_steps, every) - first;
    if place != 0u { record_word(probe, episode * rows + step_number / every - first, width, place - 1u, load(field, neuron)); }
}

fn record_spike(probe: u32, fired: Region, neuron: u32) {
    if load(fired, neuron) != 0u && rows_start(probe) != 0u {
        let row = (tick() * TRIALS + trial) * ((fired.size + 31u) / 32u);
        atomicOr(&output[rows_start(probe) + row + neuron / 32u], 1u << (neuron % 32u));
    }
}
