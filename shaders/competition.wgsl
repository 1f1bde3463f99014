// Winner-take-all, in three stages: find the highest potential, find the lowest index that has it, and award the spike.

struct Population {
    source: Source,
    v: Region,
    crossed: Region,
    fired: Region,
    // The highest bid, and the complement of the winner's index. Both are 0 while no neuron has crossed.
    contest: Region,
    resets_all: bool,
    // Each neuron's tag, and the word that gets the winner's. Both may be empty.
    tags: Region,
    winner: Region,
}

// The potential as a word that sorts as it does.
fn bid_of(population: Population, neuron: u32) -> u32 {
    let v = load(population.v, neuron);
    return select(v | 0x80000000u, ~v, v >= 0x80000000u);
}

fn bid(population: Population, neuron: u32) {
    if load(population.crossed, neuron) != 0u { raise_tally(population.contest, 0u, bid_of(population, neuron)); }
}

fn claim(population: Population, neuron: u32) {
    if load(population.crossed, neuron) != 0u && bid_of(population, neuron) == tally(population.contest, 0u) {
        raise_tally(population.contest, 1u, ~neuron);
    }
}

fn award(population: Population, neuron: u32) {
    let winner = tally(population.contest, 1u);
    store(population.fired, neuron, mask(winner == ~neuron));
    if population.tags.size != 0u && neuron == select(~winner, 0u, winner == 0u) {
        store(population.winner, 0u, load(population.tags, neuron) & mask(winner != 0u));
    }
    if population.resets_all { store(population.crossed, neuron, mask(winner != 0u)); }
}

fn end_contest(population: Population) {
    clear_tally(population.contest, 0u);
    clear_tally(population.contest, 1u);
}
