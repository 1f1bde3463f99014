//! Takes the phases' `set` and `schedule` for one parameter, and gives its scale and offset in any episode.

use crate::model::{Curve, Ramp};

/// A parameter's value as `scale * base + offset`, which lets a schedule act on a swept or per-neuron base.
#[derive(Clone, Copy)]
pub struct Affine {
    pub scale: f64,
    pub offset: f64,
}

/// A parameter's path over the episodes.
#[derive(Clone, Default)]
pub struct Schedule(Vec<Segment>);

#[derive(Clone)]
struct Segment {
    first: u32,
    last: u32,
    from: Affine,
    path: Path,
}

#[derive(Clone)]
enum Path {
    Straight { to: Affine },
    Geometric { ratio: f64 },
}

impl Affine {
    pub fn exactly(offset: f64) -> Self {
        Self { scale: 0.0, offset }
    }

    fn times(self, factor: f64) -> Self {
        Self { scale: self.scale * factor, offset: self.offset * factor }
    }
}

impl Schedule {
    /// The episode in which a phase first changes it.
    pub fn start(&self) -> Option<u32> {
        self.0.first().map(|segment| segment.first)
    }

    pub fn has_begun(&self, episode: u32) -> bool {
        self.start().is_some_and(|start| start <= episode)
    }

    pub fn at(&self, episode: u32) -> Affine {
        let Some(segment) = self.0[..self.0.partition_point(|segment| segment.first <= episode)].last() else {
            return Affine { scale: 1.0, offset: 0.0 };
        };
        let done = (f64::from(episode - segment.first) / f64::from((segment.last - segment.first).max(1))).min(1.0);
        match segment.path {
            Path::Geometric { ratio } => segment.from.times(libm::pow(ratio, done)),
            Path::Straight { to } => {
                let (from, to) = (segment.from.times(1.0 - done), to.times(done));
                Affine { scale: from.scale + to.scale, offset: from.offset + to.offset }
            }
        }
    }

    pub fn hold(&mut self, episode: u32, from: Affine) {
        self.0.push(Segment { first: episode, last: episode, from, path: Path::Geometric { ratio: 1.0 } });
    }

    pub fn ramp(&mut self, [first, last]: [u32; 2], ramp: &Ramp, base: Option<f64>) -> std::result::Result<(), &str> {
        let now = self.at(first);
        let known = ramp.from.or(base.or((now.scale == 0.0).then_some(0.0)).map(|base| now.scale * base + now.offset));
        let from = ramp.from.map_or(now, Affine::exactly);
        let path = match (ramp.curve, ramp.to, ramp.factor) {
            (Curve::Linear, Some(to), None) => Path::Straight { to: Affine::exactly(to) },
            (Curve::Linear, None, Some(factor)) => Path::Straight { to: from.times(factor) },
            (Curve::Geometric, None, Some(ratio)) => Path::Geometric { ratio },
            (Curve::Geometric, Some(to), None) => Path::Geometric {
                ratio: to / known.ok_or("the parameter differs between trials or neurons; give `factor` or `from`")?,
            },
            _ => return Err("give exactly one of `to` and `factor`"),
        };
        if matches!(path, Path::Geometric { ratio } if !(ratio > 0.0 && ratio.is_finite())) {
            return Err("a geometric curve cannot reach or cross 0; use `curve = \"linear\"`");
        }
        self.0.push(Segment { first, last, from, path });
        Ok(())
    }
}
