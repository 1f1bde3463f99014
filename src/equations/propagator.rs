//! `exprel` of a matrix, which solves coupled linear equations whether or not their time constants coincide.

/// `(exp(M) - I)/M` for a square matrix given by rows, from a series at a small scale and then doubling.
pub fn matrix_exprel(matrix: &[f64]) -> Vec<f64> {
    const TERMS: u32 = 14;
    let size = matrix.len().isqrt();
    // `out = a * (diagonal * I + factor * b)`. Each neuron may have a matrix of its own, so nothing is allocated here.
    let product = |out: &mut [f64], a: &[f64], diagonal: f64, factor: f64, b: &[f64]| {
        for (out, row) in out.chunks_exact_mut(size).zip(a.chunks_exact(size)) {
            for (column, out) in out.iter_mut().enumerate() {
                let dot = row.iter().zip(b.chunks_exact(size)).map(|(a, b)| a * b[column]).sum::<f64>();
                *out = diagonal * row[column] + factor * dot;
            }
        }
    };
    let norm = matrix.iter().map(|x| x.abs()).sum::<f64>();
    let doublings = libm::ilogb(norm.max(0.25)).min(1100) + 2;
    let small: Vec<f64> = matrix.iter().map(|x| libm::scalbn(*x, -doublings)).collect();
    let identity: Vec<f64> = (0..matrix.len()).map(|at| f64::from(at % (size + 1) == 0)).collect();
    let [mut exprel, mut growth, mut next] = [(); 3].map(|()| identity.clone());
    for k in (2..=TERMS).rev() {
        product(&mut next, &small, 0.0, 1.0 / f64::from(k), &exprel);
        exprel.iter_mut().zip(&next).zip(&identity).for_each(|((sum, x), one)| *sum = x + one);
    }
    product(&mut growth, &small, 0.0, 1.0, &exprel);
    for _ in 0..doublings {
        product(&mut next, &exprel, 1.0, 0.5, &growth);
        std::mem::swap(&mut exprel, &mut next);
        product(&mut next, &growth, 2.0, 1.0, &growth);
        std::mem::swap(&mut growth, &mut next);
    }
    exprel
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_matches_closed_forms() {
        let close =
            |found: Vec<f64>, expected: [f64; 4]| found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-13);
        let exprel = |x: f64| x.exp_m1() / x;
        assert!(close(matrix_exprel(&[-1e6, 0.0, 0.0, 0.01]), [1e-6, 0.0, 0.0, exprel(0.01)]));
        // Equal rates, where a sum of exponentials would divide by zero.
        assert!(close(
            matrix_exprel(&[-1.0, 1.0, 0.0, -1.0]),
            [exprel(-1.0), 1.0 - 2.0 / 1f64.exp(), 0.0, exprel(-1.0)]
        ));
        let (sine, versine) = (3f64.sin() / 3.0, (1.0 - 3f64.cos()) / 3.0);
        assert!(close(matrix_exprel(&[0.0, 3.0, -3.0, 0.0]), [sine, versine, -versine, sine]));
    }
}
