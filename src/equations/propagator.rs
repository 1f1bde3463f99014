//! `exprel` of a matrix, which solves coupled linear equations whether or not their time constants coincide.

/// `(exp(M) - I)/M` for a square matrix given by rows, from a series at a small scale and then doubling.
pub fn matrix_exprel(matrix: &[f64]) -> Vec<f64> {
    const TERMS: u32 = 14;
    let size = matrix.len().isqrt();
    let cells = || (0..size).flat_map(|row| (0..size).map(move |column| (row, column)));
    // `a * (diagonal * I + factor * b)`
    let product = |a: &[f64], diagonal: f64, factor: f64, b: &[f64]| -> Vec<f64> {
        let dot = |row, column| (0..size).map(|k| a[row * size + k] * b[k * size + column]).sum::<f64>();
        cells().map(|(row, column)| diagonal * a[row * size + column] + factor * dot(row, column)).collect()
    };
    let norm = matrix.iter().map(|x| x.abs()).sum::<f64>();
    let doublings = libm::ilogb(norm.max(0.25)).min(1100) + 2;
    let small: Vec<f64> = matrix.iter().map(|x| libm::scalbn(*x, -doublings)).collect();
    let identity: Vec<f64> = cells().map(|(row, column)| f64::from(row == column)).collect();
    let mut exprel = (2..=TERMS).rev().fold(identity.clone(), |sum, k| {
        product(&small, 0.0, 1.0 / f64::from(k), &sum).iter().zip(&identity).map(|(x, one)| x + one).collect()
    });
    let mut growth = product(&small, 0.0, 1.0, &exprel);
    for _ in 0..doublings {
        exprel = product(&exprel, 1.0, 0.5, &growth);
        growth = product(&growth, 2.0, 1.0, &growth);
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
