//! Takes the shapes of two layers and a window, and gives the geometry of a convolution or of pooling.
//!
//! Neurons go by row, then column, then channel.

use crate::error::{Error, Result};
use crate::model::{self, Connect};

/// Its weights are a matrix with a column for each map, and a row for each place and channel of the kernel.
#[derive(Clone, Copy)]
pub struct Convolution {
    /// Height, width and channels.
    pub source: [usize; 3],
    pub target: [usize; 3],
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
}

/// The height, width and channels of an input or a population, if it has them.
pub fn shape(model: &model::Model, name: &str) -> Option<[usize; 3]> {
    let input =
        model.inputs.get(name).and_then(|input| input.shape.or(input.sensor.map(|[width, height]| [height, width, 2])));
    Some(input.or_else(|| model.populations.get(name)?.shape)?.map(|length| length as usize))
}

impl Convolution {
    /// `None` for other wiring.
    pub fn new(model: &model::Model, key: &str, projection: &model::Projection) -> Result<Option<Self>> {
        let (kernel, stride, padding) = match projection.connect {
            Connect::Convolution { kernel, stride, padding } => (kernel as usize, stride as usize, padding as usize),
            Connect::Pool { size, stride } => (size as usize, stride as usize, 0),
            _ => return Ok(None),
        };
        let shape = |name: &String| {
            shape(model, name).ok_or_else(|| {
                Error::at(key, format!("`{name}` has no `shape`"))
                    .help("give it `shape = [height, width, channels]`, and no slice")
            })
        };
        let (source, target) = (shape(&projection.from)?, shape(&projection.to)?);
        if stride == 0 || padding >= kernel || kernel > source[0].min(source[1]) + 2 * padding {
            return Err(Error::at(
                key,
                "the stride must be at least 1, and the window larger than the padding and fit the source",
            ));
        }
        let [height, width] = [0, 1].map(|axis| (source[axis] + 2 * padding - kernel) / stride + 1);
        let made =
            [height, width, if matches!(projection.connect, Connect::Pool { .. }) { source[2] } else { target[2] }];
        if made != target {
            return Err(Error::at(
                key,
                format!("this makes the shape {made:?}, but `{}` has {target:?}", projection.to),
            ));
        }
        Ok(Some(Self { source, target, kernel, stride, padding }))
    }

    pub fn rows(&self) -> usize {
        self.kernel * self.kernel * self.source[2]
    }

    pub fn maps(&self) -> usize {
        self.target[2]
    }

    /// Calls `visit` with each row of weights through which a source acts, and the place of the maps that it reaches.
    /// Places come in order.
    #[inline(always)]
    pub fn each_from(&self, source: usize, mut visit: impl FnMut(usize, usize)) {
        let (place, channel) = (source / self.source[2], source % self.source[2]);
        let [y, x] = [place / self.source[1], place % self.source[1]].map(|at| at + self.padding);
        let reach = |at: usize, axis: usize| {
            (at + 1).saturating_sub(self.kernel).div_ceil(self.stride)..self.target[axis].min(at / self.stride + 1)
        };
        let columns = reach(x, 1);
        for row in reach(y, 0) {
            for column in columns.clone() {
                let offset = (y - row * self.stride) * self.kernel + x - column * self.stride;
                visit(offset * self.source[2] + channel, row * self.target[1] + column);
            }
        }
    }

    /// Calls `visit` with each source that a place sees, in order, and its row of weights.
    #[inline(always)]
    pub fn each_onto(&self, place: usize, mut visit: impl FnMut(usize, usize)) {
        let ([height, width, channels], corner) = (self.source, [place / self.target[1], place % self.target[1]]);
        for offset in 0..self.kernel * self.kernel {
            let along = [offset / self.kernel, offset % self.kernel];
            let [y, x] = [0, 1].map(|axis| (corner[axis] * self.stride + along[axis]).wrapping_sub(self.padding));
            if y < height && x < width {
                (0..channels)
                    .for_each(|channel| visit((y * width + x) * channels + channel, offset * channels + channel));
            }
        }
    }
}
