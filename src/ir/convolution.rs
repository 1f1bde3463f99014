//! The geometry of a convolution or of pooling. Neurons go by row, then column, then channel.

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

impl Convolution {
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
