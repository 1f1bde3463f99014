//! Decides a projection's synapses and their delays.

use std::ops::Range;

use rayon::prelude::*;

use crate::equations::Direct;
use crate::error::{Error, Result};
use crate::lower::context::Context;
use crate::lower::memory::check_branches;
use crate::lower::{draws, times};
use crate::model::limits::whole_steps;
use crate::model::{self, Connect, EdgeList, Value};
use crate::wiring::{
    Candidates, Convolution, Ends, MAX_SYNAPSES, SortedEdges, Sparse, Wiring, by_source, column_in_order,
    expected_synapses, listed,
};

/// Delays are ranked through a table of this length at most.
const MAX_OWN_DELAY: u32 = 1 << 22;

pub struct Connectivity {
    pub wiring: Wiring,
    /// The different delays, shortest first.
    pub delays: Vec<u32>,
    pub synapses: usize,
    /// The numbers of sources and of targets in the slices, or the rows and columns of a kernel.
    pub shape: [usize; 2],
    /// That of the weights as users see them.
    pub listed_shape: Vec<usize>,
    /// The projection's own, or those of its edge list.
    pub weight: Value,
    /// Whether the edges were those of a sparse matrix.
    pub is_from_matrix: bool,
}

pub fn wire(
    context: &Context,
    key: &str,
    projection: &model::Projection,
    ends: &Ends,
    spare_memory: f64,
) -> Result<Connectivity> {
    let (connect_key, mut shape) = (format!("{key}.connect"), ends.slices.each_ref().map(Range::len));
    let list = match &projection.connect {
        Connect::Edges(data) => {
            Some(by_source(&connect_key, context.loader.edges(&connect_key, data)?, projection, ends)?)
        }
        _ => None,
    };
    let sorted = list.as_ref().map(|list| SortedEdges::new(&connect_key, list, ends)).transpose()?.unwrap_or_default();
    let mut rows = Vec::from_iter(sorted.synapses.iter().map(|[_, row]| *row as usize));
    let column = |name: &str, own: &Option<Value>, column: fn(&EdgeList) -> &Option<Vec<f64>>, rows: &[usize]| match (
        own,
        list.as_ref().and_then(|list| Some((list, column(list).as_ref()?))),
    ) {
        (Some(_), Some(_)) => Err(Error::at(format!("{key}.{name}"), "the edge list has such a column too")
            .help("remove the key or the column")),
        (_, Some((list, numbers))) => column_in_order(&connect_key, list, numbers, rows).map(Some),
        (Some(Value::Array(_)), None) if !rows.is_sorted() => {
            Err(Error::at(format!("{key}.{name}"), "the edge list is not sorted, so a list could follow either order")
                .help("make it a column of the edge list"))
        }
        (own, None) => Ok(own.clone()),
    };
    let delay = column("delay", &projection.delay, |list| &list.delays, &rows)?;
    let is_whole = shape == ends.sizes && matches!(delay, None | Some(Value::Number(_)));
    let window = Convolution::new(context.model, &connect_key, projection)?;
    let mut wiring = match (&projection.connect, &list, window) {
        (Connect::Pool { .. }, _, Some(pool)) => Wiring::Sparse(Sparse::from_rows(ends.sizes, |source, targets| {
            pool.each_from(source, |_, place| targets.push((place * pool.maps() + source % pool.maps()) as u32));
        })),
        (.., Some(_)) if !is_whole => return Err(Error::at(format!("{key}.delay"), "a shared kernel has one delay")),
        (.., Some(convolution)) => Wiring::Convolution(convolution),
        (Connect::All, ..) if is_whole => Wiring::All,
        (Connect::Others, ..) if is_whole => Wiring::Others,
        (Connect::OneToOne, ..) if is_whole => Wiring::OneToOne,
        (_, Some(_), _) => Wiring::Sparse(Sparse::from_rows(ends.sizes, |source, targets| {
            targets.extend(sorted.synapses[sorted.of(source)].iter().map(|[target, _]| target));
        })),
        (connect, ..) => Wiring::Sparse(generate(context, &connect_key, connect, ends)?),
    };
    let listed_shape = match (&wiring, &projection.connect) {
        (Wiring::Convolution(convolution), _) => {
            shape = [convolution.rows(), convolution.maps()];
            vec![convolution.kernel, convolution.kernel, convolution.source[2], convolution.maps()]
        }
        (_, Connect::All) => shape.to_vec(),
        (Wiring::Sparse(sparse), _) => vec![sparse.len()],
        (_, connect) => vec![expected_synapses(connect, shape.map(|size| size as f64)) as usize],
    };
    let synapses = listed_shape.iter().product();

    let delay_key = format!("{key}.delay");
    let mut steps = match &delay {
        None => vec![ends.default_delay],
        Some(delay) => delay_steps(context, &delay_key, delay, projection, (shape, synapses))?,
    };
    if steps.len() > 1 && steps.par_iter().any(|steps| *steps > MAX_OWN_DELAY) {
        return Err(Error::at(
            delay_key,
            format!("where delays differ, none may pass {MAX_OWN_DELAY} steps; times are in ms"),
        ));
    }
    // Synapses of one pair go by delay, and their weights with them.
    if list.is_some() && steps.len() == synapses {
        for pair in sorted.duplicates() {
            let mut keyed = Vec::from_iter(pair.clone().map(|at| (steps[at], rows[at])));
            keyed.sort_unstable();
            rows[pair].iter_mut().zip(keyed).for_each(|(row, (_, moved))| *row = moved);
        }
    }
    let delays = if steps.len() == 1 { steps.clone() } else { rank(&mut steps).unwrap_or(vec![ends.default_delay]) };
    if let (Wiring::Sparse(sparse), 2..) = (&mut wiring, delays.len()) {
        check_branches(&delay_key, ends.sizes[0], delays.len(), spare_memory)?;
        sparse.branch_out(delays.len(), &steps);
    }
    let missing = || Error::at(key, "the key `weight` is missing").help("add it; it has no default");
    let weight = column("weight", &projection.weight, |list| &list.weights, &rows)?.ok_or_else(missing)?;
    Ok(Connectivity {
        wiring,
        delays,
        synapses,
        shape,
        listed_shape,
        weight,
        is_from_matrix: list.is_some_and(|list| list.matrix.is_some()),
    })
}

fn generate(context: &Context, key: &str, connect: &Connect, ends: &Ends) -> Result<Sparse> {
    if expected_synapses(connect, ends.slices.each_ref().map(|slice| slice.len() as f64)) > MAX_SYNAPSES {
        return Err(Error::at(key, format!("a sparse projection has at most {MAX_SYNAPSES:e} synapses"))
            .help("split it into projections from slices of the source"));
    }
    let [sources, targets] = ends.slices.clone();
    let mut candidates = Candidates { sources, targets, avoid_self: false, duplicates: false };
    if let &Connect::Random { density, to_self, duplicates } = connect {
        (candidates.avoid_self, candidates.duplicates) = (ends.is_recurrent && !to_self, duplicates);
        candidates.check(density).map_err(|message| Error::at(key, message))?;
        return Ok(candidates.draw(density, context.network_keys(key, true).get(0, 0), ends.sizes));
    }
    Ok(candidates.rows(ends.sizes, |source, row| {
        let all = candidates.targets.start as u32..candidates.targets.end as u32;
        let counterpart = all.start + (source - candidates.sources.start) as u32;
        match connect {
            Connect::OneToOne => row.push(counterpart),
            Connect::Others => row.extend(all.filter(|target| *target != counterpart)),
            _ => row.extend(all),
        }
    }))
}

/// One number of steps for all synapses, or one for each.
fn delay_steps(
    context: &Context,
    key: &str,
    delay: &Value,
    projection: &model::Projection,
    (shape, synapses): ([usize; 2], usize),
) -> Result<Vec<u32>> {
    let dt = context.dt;
    let steps = |delay: f64| match whole_steps(delay, dt) {
        _ if !(delay >= 0.0 && delay.is_finite()) => Err(format!("a delay must be 0 or more, but is {delay}")),
        0 if delay > 0.0 => Err(format!(
            "a delay of {delay} ms rounds to no step of {dt} ms; times are in ms; write 0 for the same step, or lower `dt`"
        )),
        steps => Ok(steps),
    };
    match delay {
        Value::Number(delay) => Ok(vec![steps(*delay).map_err(|message| Error::at(key, message))?]),
        Value::Array(data) => {
            let array = context.loader.array(key, data)?;
            let steps =
                |index| steps(array.get(index)).map_err(|message| Error::data(array.place(key, index), message));
            listed(key, &array, projection, shape, synapses)?.map(steps).collect()
        }
        Value::Draw(draw) => {
            if draws::range(key, *draw)?[0] < 0.0 {
                return Err(Error::at(key, "a draw could be negative").help(format!("add `clip = [{dt}, inf]`")));
            }
            context.model.question(|| times::check_draw(key, *draw, dt))?;
            let key = context.network_keys(key, true).get(0, 0);
            let drawn = |synapse| f32::from_bits(draws::draw(&mut Direct, *draw, key, [synapse, 0]));
            Ok((0..synapses as u32).into_par_iter().map(|synapse| whole_steps(drawn(synapse).into(), dt)).collect())
        }
        Value::PerTrial(_) | Value::At { .. } => Err(not_for_synapses(key)),
    }
}

pub fn not_for_synapses(key: &str) -> Error {
    Error::at(key, "`per_trial` and `at` give values to neurons, not to synapses")
}

/// Returns the different delays, if there are any, and replaces each by its rank among them.
fn rank(steps: &mut [u32]) -> Option<Vec<u32>> {
    let mut ranks = vec![0; *steps.par_iter().max()? as usize + 1];
    steps.iter().for_each(|steps| ranks[*steps as usize] = 1);
    let delays: Vec<u32> = (0..).zip(&ranks).filter(|(_, used)| **used == 1).map(|(delay, _)| delay).collect();
    (0..).zip(&delays).for_each(|(rank, delay)| ranks[*delay as usize] = rank);
    steps.par_iter_mut().for_each(|steps| *steps = ranks[*steps as usize]);
    Some(delays)
}
