// The targets' integer sums, with WebGPU's 32-bit atomics. The low word's atomic tells whether it carries.

@group(0) @binding(8) var<storage, read_write> sums: array<atomic<u32>>;

fn stored_sum(at: u32) -> Wide { return Wide(atomicLoad(&sums[2u * at]), atomicLoad(&sums[2u * at + 1u])); }

fn clear_stored_sum(at: u32) {
    atomicStore(&sums[2u * at], 0u);
    atomicStore(&sums[2u * at + 1u], 0u);
}

fn add_to_stored_sum(at: u32, more: Wide) {
    let high = with_carry(atomicAdd(&sums[2u * at], more.x), more);
    if high != 0u { atomicAdd(&sums[2u * at + 1u], high); }
}
