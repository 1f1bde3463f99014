// Changes that wait: sums over a batch or a shared kernel, and eligibility. `src/ir/projection.rs` defines them.

fn add_to_changes(synapses: Synapses, rule: Rule, synapse: u32, change: f32) {
    let limit = guard(0x1p30f);
    let whole = i32(round(lesser(greater(mul(change, real(load(rule.change_scale, 0u))), -limit), limit)));
    if whole == 0 { return; }
    let before = atomicAdd(&changes[weight_at(synapses.low_changes, synapse)], u32(whole));
    let high = wide_add(Wide(before, 0u), Wide(u32(whole), u32(whole >> 31u))).y;
    if high != 0u { atomicAdd(&changes[weight_at(synapses.high_changes, synapse)], high); }
}

fn eligibility(synapses: Synapses, synapse: u32) -> f32 {
    return real(atomicLoad(&changes[weight_at(synapses.low_changes, synapse)]));
}

fn set_eligibility(synapses: Synapses, synapse: u32, value: f32) {
    atomicStore(&changes[weight_at(synapses.low_changes, synapse)], bits(value));
}

fn add_to_eligibility(synapses: Synapses, rule: Rule, synapse: u32, branch: u32, change: f32) {
    set_eligibility(synapses, synapse, add(eligibility(synapses, synapse), change));
    let unearned = mul(change, real(load(rule.old_owed, branch)));
    set_weight(synapses.matrix, synapse, sub(own_weight(synapses.matrix, synapse), unearned));
}

// Some synapses of one branch, if it is due. A team of `width` invocations takes turns along it.
fn refresh(synapses: Synapses, rule: Rule, width: u32, element: u32) {
    let branch = element / width;
    if load(rule.due, branch) == 0u { return; }
    let span = synapses_of(synapses, branch);
    for (var synapse = span.x + element % width; synapse < span.y; synapse += width) {
        if synapses.lateral && synapses.first_target + synapse - span.x == branch { continue; }
        let stored = eligibility(synapses, synapse);
        add_bounded(synapses, rule, synapse, mul(stored, real(load(rule.old_owed, branch))));
        set_eligibility(synapses, synapse, mul(stored, real(load(rule.old_decay, branch))));
    }
}

// Applies what waits in one column.
fn close_column(synapses: Synapses, rule: Rule, column: u32) {
    let verdict = real(load(rule.verdict, 0u));
    let count = fan_in(synapses, column);
    for (var index = 0u; index < count; index++) {
        let entry = column_entry(synapses, column, index);
        if synapses.lateral && index == synapses.first_target + column { continue; }
        let low = atomicExchange(&changes[weight_at(synapses.low_changes, entry.synapse)], 0u);
        if rule.update == ELIGIBLE {
            let owed = add(real(load(rule.owed, entry.branch)), mul(verdict, real(load(rule.decay, entry.branch))));
            add_bounded(synapses, rule, entry.synapse, mul(real(low), owed));
        } else {
            let sum = Wide(low, atomicExchange(&changes[weight_at(synapses.high_changes, entry.synapse)], 0u));
            let gain = mul(real(episode_word(BATCH_SHARE)), verdict);
            add_bounded(synapses, rule, entry.synapse, mul(unscaled(sum, rule.change_scale), gain));
        }
    }
}
