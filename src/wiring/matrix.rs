//! Takes a user's list or matrix of weights or delays, and gives the place of each synapse's number in it.

use crate::error::{Error, Result};
use crate::model::limits::check_numbers;
use crate::model::{self, Array, Connect, Rows};

/// Returns whether the matrix has a row for each target.
pub fn check_orientation(
    key: &str,
    [rows, columns]: [usize; 2],
    [sources, targets]: [usize; 2],
    given: Option<Rows>,
) -> Result<bool> {
    let by_post = given == Some(Rows::Post);
    if [rows, columns] != if by_post { [targets, sources] } else { [sources, targets] } {
        let help = match [columns, rows] == [sources, targets] {
            true => "the rows seem to be targets; if so, set `rows = \"post\"`",
            false => "give a row for each source and a column for each target, or the reverse with `rows = \"post\"`",
        };
        let message = format!("the matrix is {rows} by {columns}, for {sources} sources and {targets} targets");
        return Err(Error::at(key, message).help(help));
    } else if rows == columns && given.is_none() {
        return Err(Error::at(key, "the matrix is square, so its rows could be sources or targets")
            .help("set `rows = \"pre\"` or `rows = \"post\"` in the projection"));
    }
    Ok(by_post)
}

/// Where each synapse's number stands in the user's list or matrix.
pub fn listed(
    key: &str,
    array: &Array,
    projection: &model::Projection,
    [sources, targets]: [usize; 2],
    synapses: usize,
) -> Result<impl Iterator<Item = usize> + use<>> {
    check_numbers(key, array)?;
    let (rows, columns) = array.rows_and_columns();
    let is_kernel = matches!((&projection.connect, &array.shape[..]), (&Connect::Convolution { kernel, .. }, &[y, x, _, maps])
        if [y, x, maps] == [kernel as usize, kernel as usize, targets]);
    let (is_list, by_post) = (rows <= 1 || columns <= 1 || is_kernel, projection.rows == Some(Rows::Post));
    let is_lateral = matches!(projection.connect, Connect::Others);
    if is_list || !(is_lateral || matches!(projection.connect, Connect::All)) {
        if !is_list || array.len() != synapses {
            return Err(Error::at(key, format!("there are {} numbers for {synapses} synapses", array.len())).help(
                "list one for each synapse, by source and then target; a kernel goes by row, column, channel and map",
            ));
        }
    } else {
        check_orientation(key, [rows, columns], [sources, targets], projection.rows)?;
        if let Some(row) = (0..rows).find(|row| is_lateral && array.get(row * (columns + 1)) != 0.0) {
            let message = "\"others\" has no synapse from a neuron to itself, so the diagonal must be 0";
            return Err(Error::data(array.place(key, row * columns), message));
        }
    }
    if is_list && by_post && !matches!(projection.connect, Connect::Edges(_)) && sources.min(targets) > 1 {
        return Err(Error::at(key, "a list goes by source and then target, so it cannot take `rows = \"post\"`"));
    }
    Ok((0..synapses).map(move |synapse| {
        let cell = if is_lateral { synapse + synapse / targets + 1 } else { synapse };
        match (is_list, by_post) {
            (true, _) => synapse,
            (false, false) => cell,
            (false, true) => cell % targets * sources + cell / targets,
        }
    }))
}
