// The rule's two outer products, over the rows whose spikes arrived and the columns whose targets fired.

struct Rule {
    // The population that the synapses end on.
    targets: Source,
    arrived: Region,
    source_up: Region,
    source_down: Region,
    target_up: Region,
    target_down: Region,
    low: Region,
    high: Region,
    verdict: Region,
    change_scale: Region,
    due: Region,
    decay: Region,
    owed: Region,
    old_decay: Region,
    old_owed: Region,
    // If not, an arrival alone changes nothing, and the rows need no pass.
    acts_on_arrival: bool,
    is_crossed: bool,
    is_soft: bool,
    update: u32,
}

fn bounded(rule: Rule, w: f32) -> f32 {
    return lesser(greater(w, real(load(rule.low, 0u))), real(load(rule.high, 0u)));
}

fn add_bounded(synapses: Synapses, rule: Rule, synapse: u32, change: f32) {
    set_weight(synapses.matrix, synapse, bounded(rule, add(own_weight(synapses.matrix, synapse), change)));
}

fn learn(synapses: Synapses, rule: Rule, synapse: u32, pre: u32, post: u32) {
    if synapses.lateral && pre == post { return; }
    var up = mul(real(load(rule.source_up, pre)), real(load(rule.target_up, post)));
    var down = mul(real(load(rule.source_down, pre)), real(load(rule.target_down, post)));
    if rule.is_soft {
        let w = own_weight(synapses.matrix, synapse);
        up = mul(up, sub(real(load(rule.high, 0u)), w));
        down = mul(down, sub(w, real(load(rule.low, 0u))));
    }
    if rule.update == SUMMED {
        add_to_changes(synapses, rule, synapse, sub(up, down));
    } else if rule.update == ELIGIBLE {
        add_to_eligibility(synapses, rule, synapse, pre, sub(up, down));
    } else {
        add_bounded(synapses, rule, synapse, sub(up, down));
    }
}

fn learn_synapse(synapses: Synapses, rule: Rule, row: u32, column: u32) {
    learn(synapses, rule, row * synapses.columns + column, row, synapses.first_target + column);
}

// One column of a share of the rows that arrived.
fn learn_rows(synapses: Synapses, rule: Rule, element: u32) {
    let spikes = listed_count(synapses.source, synapses.delay);
    for (var position = element / synapses.columns; position < spikes; position += synapses.shares) {
        let row = listed_neuron(synapses.source, synapses.delay, position);
        learn_synapse(synapses, rule, row, element % synapses.columns);
    }
}

fn awaits_potentiation(rule: Rule, branch: u32) -> bool {
    let can_change = rule.is_crossed || load(rule.source_up, branch) != 0u;
    return can_change && !(rule.acts_on_arrival && load(rule.arrived, branch) != 0u);
}

// One row of a share of the columns that fired. It leaves the rows that arrived to `learn_rows`.
fn learn_columns(synapses: Synapses, rule: Rule, shares: u32, element: u32) {
    let row = element / shares;
    if !awaits_potentiation(rule, row) { return; }
    let spikes = listed_count(rule.targets, 0u);
    for (var position = element % shares; position < spikes; position += shares) {
        let column = listed_neuron(rule.targets, 0u, position) - synapses.first_target;
        if column < synapses.columns { learn_synapse(synapses, rule, row, column); }
    }
}

fn learn_one_to_one(synapses: Synapses, rule: Rule, column: u32) {
    let neuron = synapses.first_target + column;
    if (load(rule.arrived, neuron) | load(rule.targets.latest, neuron)) != 0u {
        learn(synapses, rule, column, neuron, neuron);
    }
}
