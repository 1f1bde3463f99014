// The targets' integer sums, where the device has 64-bit atomics. An addition then does not wait for an answer.

@group(0) @binding(8) var<storage, read_write> sums: array<atomic<u64>>;

fn stored_sum(at: u32) -> Wide {
    let sum = atomicLoad(&sums[at]);
    return Wide(u32(sum), u32(sum >> 32u));
}

fn clear_stored_sum(at: u32) { atomicStore(&sums[at], 0lu); }

fn add_to_stored_sum(at: u32, more: Wide) { atomicAdd(&sums[at], (u64(more.y) << 32u) | u64(more.x)); }
