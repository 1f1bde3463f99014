//! Softmax regression on spike counts. Every sum has one order, so it gives the same bits on every machine.

use crate::equations::Stream;

/// Passes over the samples, and the least number of updates for a small set.
const PASSES: usize = 12;
const LEAST_UPDATES: usize = 20_000;
/// The first step, for features whose squares add up to 1 on average. It falls linearly to 0.
const RATE: f32 = 8.0;
/// An error below this changes nothing, which saves most of the work once the fit is good.
const NEGLIGIBLE: f32 = 1e-3;
const LANES: usize = 16;

fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>(), [0.0; LANES]);
    a.iter().zip(b).for_each(|(a, b)| sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]));
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

/// `counts` has a row of `neurons` for each of the `labels`. Returns, for each class, their coefficients and a constant.
pub fn fit(counts: &[u16], neurons: usize, labels: &[u32]) -> Vec<f32> {
    let (samples, classes) = (labels.len(), labels.iter().max().map_or(0, |class| *class as usize + 1));
    let mut moments = vec![[0u64; 2]; neurons];
    for row in counts.chunks(neurons) {
        moments
            .iter_mut()
            .zip(row)
            .for_each(|([sum, squares], x)| (*sum, *squares) = (*sum + u64::from(*x), *squares + u64::from(*x).pow(2)));
    }
    let means = Vec::from_iter(moments.iter().map(|[sum, _]| (*sum as f64 / samples as f64) as f32));
    let variance = |([_, squares], mean): (&[u64; 2], &f32)| {
        *squares as f64 / samples as f64 - f64::from(*mean) * f64::from(*mean)
    };
    let scale = moments.iter().zip(&means).map(variance).sum::<f64>().max(1e-6).sqrt().recip() as f32;

    let (width, passes) = (neurons + 1, PASSES.max(LEAST_UPDATES.div_ceil(samples)));
    let (mut weights, mut features, mut scores) = (vec![0f32; classes * width], vec![0.25; width], vec![0.0; classes]);
    let (mut order, mut stream) = (Vec::from_iter(0..samples), Stream::new([0, 0], 0));
    for update in 0..passes * samples {
        let turn = update % samples;
        order.swap(turn, turn + stream.below((samples - turn) as u32) as usize);
        let (sample, rate) = (order[turn], RATE * (1.0 - update as f32 / (passes * samples) as f32));
        let row = counts[sample * neurons..][..neurons].iter().zip(&means);
        features.iter_mut().zip(row).for_each(|(feature, (count, mean))| *feature = (f32::from(*count) - mean) * scale);
        scores.iter_mut().zip(weights.chunks(width)).for_each(|(score, weights)| *score = dot(weights, &features));
        let highest = scores.iter().copied().fold(f32::MIN, f32::max);
        scores.iter_mut().for_each(|score| *score = libm::expf(*score - highest));
        let total: f32 = scores.iter().sum();
        for (class, weights) in weights.chunks_mut(width).enumerate() {
            let error = f32::from(class == labels[sample] as usize) - scores[class] / total;
            if error.abs() > NEGLIGIBLE {
                weights.iter_mut().zip(&features).for_each(|(weight, feature)| *weight += rate * error * feature);
            }
        }
    }
    for weights in weights.chunks_mut(width) {
        weights[..neurons].iter_mut().for_each(|weight| *weight *= scale);
        weights[neurons] = weights[neurons] * features[neurons] - dot(&weights[..neurons], &means);
    }
    weights
}

/// Each class's score.
pub fn scores<'a>(coefficients: &'a [f32], counts: &[u32]) -> impl Iterator<Item = f32> + 'a {
    let features =
        Vec::from_iter(counts.iter().map(|count| f32::from(*count.min(&u16::MAX.into()) as u16)).chain([1.0]));
    coefficients.chunks(features.len()).map(move |row| dot(row, &features))
}
