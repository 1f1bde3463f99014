// Winner-take-all, in three stages: find the highest potential, find the lowest index that has it, and award the spike.

// The potential as a word that sorts as it does.
fn bid_of(contest: Contest, neuron: u32) -> u32 {
    let v = load(contest.v, neuron);
    return select(v | 0x80000000u, ~v, v >= 0x80000000u);
}

fn bid(contest: Contest, neuron: u32) {
    if load(contest.crossed, neuron) != 0u { raise_tally(contest.best, 0u, bid_of(contest, neuron)); }
}

fn claim(contest: Contest, neuron: u32) {
    if load(contest.crossed, neuron) != 0u && bid_of(contest, neuron) == tally(contest.best, 0u) {
        raise_tally(contest.best, 1u, ~neuron);
    }
}

fn award(contest: Contest, neuron: u32) {
    let winner = tally(contest.best, 1u);
    store(contest.fired, neuron, mask(winner == ~neuron));
    if contest.tags.size != 0u && neuron == select(~winner, 0u, winner == 0u) {
        store(contest.winner, 0u, load(contest.tags, neuron) & mask(winner != 0u));
    }
    if contest.resets_all { store(contest.crossed, neuron, mask(winner != 0u)); }
}

fn end_contest(contest: Contest) {
    clear_tally(contest.best, 0u);
    clear_tally(contest.best, 1u);
}
