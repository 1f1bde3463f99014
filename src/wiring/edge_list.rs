//! Takes an edge list or a sparse matrix, and gives its synapses by source and then target.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::ends::Ends;
use super::matrix::check_orientation;
use crate::error::{Error, Result};
use crate::ir::group_by_key;
use crate::model::{self, Array, EdgeList, Value};

/// Turns the rows and columns of a sparse matrix into sources and targets.
pub fn by_source(key: &str, list: Arc<EdgeList>, projection: &model::Projection, ends: &Ends) -> Result<Arc<EdgeList>> {
    let Some(shape) = list.matrix else { return Ok(list) };
    let by_post = check_orientation(key, shape, ends.slices.each_ref().map(Range::len), projection.rows)?;
    let [first_source, first_target] = ends.slices.each_ref().map(|slice| slice.start as u32);
    let mut list = Arc::unwrap_or_clone(list);
    for [source, target] in &mut list.edges {
        let (pre, post) = if by_post { (*target, *source) } else { (*source, *target) };
        (*source, *target) = (pre + first_source, post + first_target);
    }
    Ok(list.into())
}

/// An edge list by source and then target.
pub struct SortedEdges {
    /// Where each source's synapses start.
    pub starts: Vec<u32>,
    /// The target of each, and its row in the list.
    pub synapses: Vec<[u32; 2]>,
}

impl SortedEdges {
    pub fn new(key: &str, list: &EdgeList, ends: &Ends) -> Result<Self> {
        for (row, edge) in list.edges.iter().enumerate() {
            for ((name, slice), neuron) in ["pre", "post"].into_iter().zip(&ends.slices).zip(edge) {
                if !slice.contains(&(*neuron as usize)) {
                    let message =
                        format!("`{name}` is {neuron}, but must be from {} to {}", slice.start, slice.end - 1);
                    return Err(Error::data(list.origin.row(key, row), message));
                }
            }
        }
        let by_source = list.edges.iter().zip(0..).map(|(&[pre, post], row)| (pre as usize, [post, row]));
        let (starts, mut synapses) = group_by_key(ends.sizes[0], by_source);
        let mut rest = &mut synapses[..];
        let each =
            Vec::from_iter(starts.windows(2).filter_map(|ends| rest.split_off_mut(..(ends[1] - ends[0]) as usize)));
        each.into_par_iter()
            .for_each(|own| own.sort_unstable_by_key(|&[post, row]| u64::from(post) << 32 | u64::from(row)));
        Ok(Self { starts, synapses })
    }

    pub fn of(&self, source: usize) -> Range<usize> {
        self.starts[source] as usize..self.starts[source + 1] as usize
    }

    /// The places of each pair that has several synapses.
    pub fn duplicates(&self) -> impl Iterator<Item = Range<usize>> {
        let pairs =
            (1..self.starts.len()).flat_map(|next| self.synapses[self.of(next - 1)].chunk_by(|a, b| a[0] == b[0]));
        let places = pairs.scan(0, |end, pair| Some(std::mem::replace(end, *end + pair.len())..*end));
        places.filter(|pair| pair.len() > 1)
    }
}

/// A column of an edge list as a value, which still knows the line of each number.
pub fn column_in_order(key: &str, list: &EdgeList, numbers: &[f64], rows: &[usize]) -> Result<Value> {
    if numbers.len() != rows.len() {
        return Err(Error::at(key, format!("a column has {} numbers for {} edges", numbers.len(), rows.len())));
    }
    let mut array = Array::new(&[rows.len()], rows.par_iter().map(|&row| numbers[row]).collect());
    array.origin = list.origin.reordered(rows);
    Ok(Value::Array(model::Data::Memory(Arc::new(array))))
}
