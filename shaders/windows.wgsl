// What the `window` schedule needs: the steps of a launch, slices of targets, and delivery by the senders.

// The first step and the end of the window that is `lead` windows after the neurons'. It may be empty.
fn window_ahead(lead: u32) -> vec2<u32> {
    if lead < dispatch.lag { return vec2(0u); }
    let first = dispatch.first_step + (lead - dispatch.lag) * WINDOW;
    return vec2(first, min(first + WINDOW, dispatch.span_first_step + dispatch.span_steps));
}

// A bit for each of the slice's neurons that fired in this step.
var<workgroup> slice_fired: atomic<u32>;

// The first of a branch's synapses onto a slice, and the one after the last.
fn part_span(synapses: Synapses, branch: u32, slice: u32) -> vec2<u32> {
    if synapses.csr.branches == 0u {
        return branch * synapses.columns + min(vec2(slice, slice + 1u) * SLICE, vec2(synapses.columns));
    }
    let at = synapses.csr.parts_at + branch * synapses.csr.slices + slice;
    return vec2(commons[at], commons[at + 1u]);
}

fn note_firing(source: Source, neuron: u32) {
    if load(source.latest, neuron) != 0u { atomicOr(&slice_fired, 1u << (neuron % SLICE)); }
}

// A bit for each step of the window in which this member's neuron fired.
var<private> fired_steps: u32;
// For each member whose neuron fired: its number in the upper half, and those bits in the lower.
var<workgroup> senders: array<u32, MEMBERS>;
var<workgroup> sender_count: atomic<u32>;

fn note_sending(source: Source, neuron: u32) {
    if load(source.latest, neuron) != 0u { fired_steps |= 1u << (step_number - dispatch.first_step); }
}

fn list_sender(member: u32) {
    if fired_steps != 0u { senders[atomicAdd(&sender_count, 1u)] = (member << 16u) | fired_steps; }
}

// A member is the `place`th of `teams` times `width`. Each team takes a sender, and takes turns along its branches.
struct SendingTeam { synapses: Synapses, teams: u32, width: u32, place: u32 }

// Delivers those of the workgroup's spikes that arrive in the next window.
fn deliver_own_spikes(team: SendingTeam, first_neuron: u32) {
    let synapses = team.synapses;
    let end = window_ahead(1u).y;
    let count = atomicLoad(&sender_count);
    for (var position = team.place / team.width; position < count; position += team.teams) {
        let sender = senders[position];
        let first_branch = (first_neuron + (sender >> 16u)) * synapses.csr.delays;
        for (var steps = sender & 0xffffu; steps != 0u; steps &= steps - 1u) {
            for (var rank = 0u; rank < synapses.csr.short_delays; rank++) {
                step_number = dispatch.first_step + firstTrailingBit(steps) + delay_of(synapses, rank);
                if step_number >= end { break; }
                let branch = first_branch + rank;
                walk_span_delivery(synapses, branch, branch_span(synapses.csr, branch), team.place % team.width, team.width);
            }
        }
    }
}
