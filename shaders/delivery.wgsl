// Sums what arrives at each target. Spikes add up as 64-bit integers, so their order cannot matter.

// The low and the high word.
alias Wide = vec2<u32>;

fn wide_add(a: Wide, b: Wide) -> Wide {
    let low = a.x + b.x;
    return Wide(low, a.y + b.y + u32(low < a.x));
}

// What to add to the high word of a sum whose low word was `before` when `more` was added to it.
fn with_carry(before: u32, more: Wide) -> u32 { return wide_add(Wide(before, 0u), more).y; }

// `count` times the rounded weight, from their halves. A weight has 31 bits, and only a release has more than 15.
fn weighted(synapses: Synapses, synapse: u32, count: f32) -> Wide {
    let rounded = i32(round(weight(synapses, synapse) * real(load(synapses.scale, 0u))));
    let whole = i32(count);
    if synapses.amounts.size == 0u { return short_product(rounded, whole); }
    let upper = short_product(rounded, whole >> 12u);
    return wide_add(Wide(upper.x << 12u, (upper.y << 12u) | (upper.x >> 20u)), short_product(rounded, whole & 0xfff));
}

fn short_product(rounded: i32, count: i32) -> Wide {
    let high = (rounded >> 16u) * count;
    return wide_add(Wide(u32(high) << 16u, u32(high >> 16u)), Wide(u32((rounded & 0xffff) * count), 0u));
}

// Converts in pieces that f32 holds exactly, since devices round a conversion differently.
fn wide_to_real(sum: Wide) -> f32 {
    let piece = guard(0x1p24f);
    let high = guard(f32(i32(sum.y) >> 16u));
    let middle = guard(f32(i32(((sum.y << 8u) | (sum.x >> 24u)) & 0xffffffu)));
    let low = guard(f32(i32(sum.x & 0xffffffu)));
    return add(mul(add(mul(high, piece), middle), piece), low);
}

fn receive_sum(synapses: Synapses, neuron: u32, sum: Wide) {
    let quantum = real(0x7f000000u - load(synapses.scale, 0u));
    store(synapses.received, neuron, bits(mul(wide_to_real(sum), quantum)));
}

// Neighbouring columns read neighbouring words of each row that fired.
fn sum_of_share(synapses: Synapses, column: u32, share: u32) -> Wide {
    var sum = Wide();
    let spikes = listed_count(synapses.source, synapses.delay);
    for (var position = share; position < spikes; position += synapses.shares) {
        let row = listed_neuron(synapses.source, synapses.delay, position);
        let count = released_by_spike(synapses, row);
        sum = wide_add(sum, weighted(synapses, row * synapses.columns + column, count));
    }
    return sum;
}

// All of one target's spikes.
fn deliver_spikes(synapses: Synapses, column: u32) {
    receive_sum(synapses, synapses.first_target + column, sum_of_share(synapses, column, 0u));
}

// One share of one target's spikes. `collect` follows.
fn deliver_share(synapses: Synapses, element: u32) {
    let sum = sum_of_share(synapses, element % synapses.columns, element / synapses.columns);
    if any(sum != Wide()) { add_to_sum(synapses.sums, synapses.first_target + element % synapses.columns, sum); }
}

// One synapse. `collect` follows.
fn visit_delivery(synapses: Synapses, synapse: u32, branch: u32, neuron: u32, count: f32) {
    add_to_sum(synapses.sums, neuron, weighted(synapses, synapse, count));
}

// Where many projections deliver side by side, each only notes what is to be done, and one copy of the walk does it.
// A copy for each would take minutes to compile.
var<private> chosen_synapses: Synapses;
var<private> chosen_element: u32;
var<private> has_chosen: bool;

fn choose_branches(synapses: Synapses, element: u32) {
    chosen_synapses = synapses;
    chosen_element = element;
    has_chosen = true;
}

fn deliver_chosen() {
    if has_chosen { walk_branches_delivery(chosen_synapses, chosen_element); }
}

// A neuron loads all its sums before it uses the first, so that it waits for memory only once.
var<private> loaded_sums: array<Wide, LOADED_SUMS>;

fn collect(synapses: Synapses, neuron: u32, sum: Wide) {
    receive_sum(synapses, neuron, sum);
    if any(sum != Wide()) { clear_sum(synapses.sums, neuron); }
}

fn deliver_spikes_one_to_one(synapses: Synapses, column: u32) {
    let neuron = synapses.first_target + column;
    receive_sum(synapses, neuron, weighted(synapses, column, released(synapses, neuron)));
}

fn add_value(synapses: Synapses, sum: f32, entry: Entry) -> f32 {
    return add(sum, mul(released(synapses, entry.branch), weight(synapses, entry.synapse)));
}

// Analog values are not whole numbers, so they add in the order of their sources.
fn deliver_values(synapses: Synapses, column: u32) {
    var sum = guard(0.0);
    let count = fan_in(synapses, column);
    for (var index = 0u; index < count; index++) {
        sum = add_value(synapses, sum, column_entry(synapses, column, index));
    }
    store(synapses.received, synapses.first_target + column, bits(sum));
}

fn deliver_values_one_to_one(synapses: Synapses, column: u32) {
    let neuron = synapses.first_target + column;
    let x = released(synapses, neuron);
    store(synapses.received, neuron, bits(mul(x, weight(synapses, column))));
}

// Keeps an element's input in a ring of consecutive fields, and hands it what was there before.
fn delay_line(input: Region, first: Region, turn: u32, delayed: Region, element: u32) {
    var slot = first;
    slot.start += turn * first.size;
    store(delayed, element, load(slot, element));
    store(slot, element, load(input, element));
}
