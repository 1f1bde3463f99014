// Arithmetic that every driver rounds as Rust does. `src/equations/op.rs` defines the same operations for the CPU.

// Zero, but loaded from a storage buffer, so that no compiler knows it. Some drivers compile again with the uniforms.
var<private> zero: u32;

fn real(word: u32) -> f32 { return bitcast<f32>(word); }
fn bits(x: f32) -> u32 { return bitcast<u32>(x); }
fn mask(holds: bool) -> u32 { return select(0u, 0xffffffffu, holds); }

// Keeps a compiler from fusing, reordering or factoring across this value. Two XORs would cancel; two ORs do not.
fn guard(x: f32) -> f32 { return real(bits(x) | zero); }

fn add(a: f32, b: f32) -> f32 { return guard(a + b); }
fn sub(a: f32, b: f32) -> f32 { return guard(a - b); }

// With no product below 2^-103, no sum is subnormal, so it does not matter whether the device keeps subnormals.
fn mul(a: f32, b: f32) -> f32 {
    let product = a * b;
    return guard(select(product, 0.0, abs(product) < 0x1p-103f));
}

fn lesser(a: f32, b: f32) -> f32 { return select(b, a, a < b); }
fn greater(a: f32, b: f32) -> f32 { return select(b, a, a > b); }

fn rotate_left(word: u32, by: u32) -> u32 { return (word << (by & 31u)) | (word >> ((32u - by) & 31u)); }
