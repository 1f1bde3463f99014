//! Takes an image, and gives on and off channels from a difference of Gaussians, as the retina makes them.

use crate::error::{Error, Result};
use crate::model::Input;
use crate::model::limits::positive;

/// The widest surround, in pixels.
const MAX_DEVIATION: f64 = 100.0;

#[derive(Clone)]
pub struct Retina {
    /// Height and width.
    size: [usize; 2],
    /// For the centre and the surround, from -3 to 3 standard deviations. Each sums to 1.
    taps: [Vec<f32>; 2],
    gain: f32,
}

impl Retina {
    pub fn new(key: &str, input: &Input) -> Result<Option<Self>> {
        let (Some(filter), key) = (input.filter, format!("{key}.filter")) else { return Ok(None) };
        let (Some([height, width, 2]), None) = (input.shape, input.tuning) else {
            return Err(Error::at(key, "it needs `shape = [height, width, 2]` for its two channels, and no `tuning`"));
        };
        if !(0.0 < filter.dog[0] && filter.dog[0] < filter.dog[1] && filter.dog[1] <= MAX_DEVIATION) {
            return Err(Error::at(
                key,
                format!("`dog` needs a centre above 0, and a wider surround of up to {MAX_DEVIATION}"),
            ));
        }
        let taps = filter.dog.map(|deviation| {
            let reach = (3.0 * deviation).ceil() as i32;
            let heights =
                (-reach..=reach).map(|at| libm::exp(-0.5 * (f64::from(at) / deviation) * (f64::from(at) / deviation)));
            let sum: f64 = heights.clone().sum();
            heights.map(|height| (height / sum) as f32).collect()
        });
        let gain = positive(&format!("{key}.gain"), filter.gain.unwrap_or(1.0))? as f32;
        Ok(Some(Self { size: [height as usize, width as usize], taps, gain }))
    }

    /// The on and the off strength of each pixel. All around the image is black.
    pub fn respond(&self, image: &[f32]) -> Vec<f64> {
        let [centre, surround] = self.taps.each_ref().map(|taps| self.blur(image, taps));
        let differences = centre.into_iter().zip(surround).map(|(centre, surround)| (centre - surround) * self.gain);
        differences.flat_map(|difference| [difference, -difference].map(|x| x.clamp(0.0, 1.0).into())).collect()
    }

    fn blur(&self, image: &[f32], taps: &[f32]) -> Vec<f32> {
        let (width, reach) = (self.size[1], taps.len() / 2);
        let along = |line: &[f32], step: usize, blurred: &mut [f32]| {
            for (tap, weight) in taps.iter().enumerate() {
                let (to, from) = (reach.saturating_sub(tap) * step, tap.saturating_sub(reach) * step);
                blurred.iter_mut().skip(to).zip(line.iter().skip(from)).for_each(|(sum, x)| *sum += weight * x);
            }
        };
        let [mut across, mut both] = [(); 2].map(|()| vec![0.0; image.len()]);
        image.chunks(width).zip(across.chunks_mut(width)).for_each(|(row, blurred)| along(row, 1, blurred));
        along(&across, width, &mut both);
        both
    }
}
