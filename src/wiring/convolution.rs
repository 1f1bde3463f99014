//! Takes the shapes of two layers and a window, and gives the geometry of a convolution or of pooling.

use crate::error::{Error, Result};
use crate::ir::Convolution;
use crate::model::{self, Connect};

/// The height, width and channels of an input or a population, if it has them.
pub fn shape(model: &model::Model, name: &str) -> Option<[usize; 3]> {
    let input =
        model.inputs.get(name).and_then(|input| input.shape.or(input.sensor.map(|[width, height]| [height, width, 2])));
    Some(input.or_else(|| model.populations.get(name)?.shape)?.map(|length| length as usize))
}

/// `None` for other wiring.
pub fn convolution(model: &model::Model, key: &str, projection: &model::Projection) -> Result<Option<Convolution>> {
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
    let made = [height, width, if matches!(projection.connect, Connect::Pool { .. }) { source[2] } else { target[2] }];
    if made != target {
        return Err(Error::at(key, format!("this makes the shape {made:?}, but `{}` has {target:?}", projection.to)));
    }
    Ok(Some(Convolution { source, target, kernel, stride, padding }))
}
