// Kernels that each repeat one thing, so that its cost can be measured. `WORDS` and `TURNS` come from `costs.rs`.

@group(0) @binding(0) var<storage, read_write> vectors: array<vec4<u32>>;
@group(0) @binding(1) var<storage, read_write> sums: array<atomic<u32>>;

var<workgroup> passed: array<u32, 256>;

fn scrambled(word: u32) -> u32 {
    let product = word * 0x9e3779b1u;
    return product ^ (product >> 15u);
}

@compute @workgroup_size(64)
fn nothing(@builtin(global_invocation_id) id: vec3<u32>) {
    vectors[id.x].x = id.x;
}

// Each member hands a word to a member of another warp.
@compute @workgroup_size(256)
fn workgroup_barriers(@builtin(local_invocation_index) member: u32) {
    var word = member;
    for (var turn = 0u; turn < TURNS; turn += 2u) {
        passed[member] = word;
        workgroupBarrier();
        word += passed[255u - member];
        workgroupBarrier();
    }
    vectors[member].x = word;
}

@compute @workgroup_size(256)
fn storage_barriers(@builtin(local_invocation_index) member: u32) {
    var word = member;
    for (var turn = 0u; turn < TURNS; turn += 2u) {
        vectors[member].x = word;
        storageBarrier();
        word += vectors[255u - member].x;
        storageBarrier();
    }
    vectors[member].x = word;
}

// Each load waits for the one before.
@compute @workgroup_size(1)
fn dependent_loads() {
    var place = vectors[0].x;
    for (var turn = 0u; turn < TURNS; turn++) {
        place = scrambled(place + turn + vectors[place % (WORDS / 4u)].x);
    }
    vectors[0].x = place;
}

@compute @workgroup_size(256)
fn scattered_atomics(@builtin(global_invocation_id) id: vec3<u32>) {
    atomicAdd(&sums[scrambled(id.x) % arrayLength(&sums)], id.x);
}

@compute @workgroup_size(256)
fn contended_atomics(@builtin(global_invocation_id) id: vec3<u32>) {
    atomicAdd(&sums[scrambled(id.x) % 4u], id.x);
}

// Copies one half of the buffer to the other.
@compute @workgroup_size(256)
fn copy(@builtin(global_invocation_id) id: vec3<u32>) {
    vectors[WORDS / 8u + id.x] = vectors[id.x] + vec4(id.x);
}
