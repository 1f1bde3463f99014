//! Takes a projection's `connect` and `delay`, and gives its synapses, stored by source and delay.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;

use crate::equations::Key;
use crate::error::{Error, Result};
use crate::ir::{Sparse, Wiring};
use crate::lower::context::Context;
use crate::lower::memory::check_branches;
use crate::lower::{draws, times};
use crate::model::limits::whole_steps;
use crate::model::{self, Connect, Data, Draw, EdgeList, Value};
use crate::wiring::{
    Candidates, Ends, MAX_SYNAPSES, SortedEdges, by_source, column_in_order, convolution, expected_synapses, listed,
};

/// Delays are ranked through a table of this length at most.
const MAX_OWN_DELAY: u32 = 1 << 22;
/// The synapses that a thread takes at once. Their delays fit its cache.
const CHUNK: usize = 4096;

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

/// `spare_memory` is in bytes.
pub fn wire(
    context: &Context,
    key: &str,
    projection: &model::Projection,
    ends: &Ends,
    spare_memory: f64,
) -> Result<Connectivity> {
    let delay_key = format!("{key}.delay");
    let mut edges = match &projection.connect {
        Connect::Edges(data) => Some(Edges::load(context, key, data, projection, ends)?),
        _ => None,
    };
    let delay = match &edges {
        Some(edges) => edges.value(&delay_key, &projection.delay, &edges.list.delays)?,
        None => projection.delay.clone(),
    };
    let has_one_delay = matches!(delay, None | Some(Value::Number(_)));
    let mut wiring = make_wiring(context, key, projection, ends, edges.as_ref(), has_one_delay)?;
    let (shape, listed_shape) = shapes(&wiring, &projection.connect, ends);
    let synapses = listed_shape.iter().product();

    let mut steps = match &delay {
        None => vec![ends.default_delay],
        Some(delay) => delay_steps(context, &delay_key, delay, projection, shape, synapses)?,
    };
    let longest = steps.par_chunks(CHUNK).map(|chunk| chunk.iter().copied().fold(0, u32::max)).max();
    if steps.len() > 1 && longest > Some(MAX_OWN_DELAY) {
        let message = format!("where delays differ, none may pass {MAX_OWN_DELAY} steps; times are in ms");
        return Err(Error::at(delay_key, message));
    }
    if let Some(edges) = &mut edges
        && steps.len() == synapses
    {
        edges.order_duplicates_by_delay(&steps);
    }
    let delays = match longest {
        Some(longest) if steps.len() > 1 => rank(&mut steps, longest),
        only => vec![only.unwrap_or(ends.default_delay)],
    };
    if let Wiring::Sparse(sparse) = &mut wiring
        && delays.len() > 1
    {
        check_branches(&delay_key, ends.sizes[0], delays.len(), spare_memory)?;
        sparse.branch_out(delays.len(), &steps);
    }

    let weight = match &edges {
        Some(edges) => edges.value(&format!("{key}.weight"), &projection.weight, &edges.list.weights)?,
        None => projection.weight.clone(),
    };
    let weight =
        weight.ok_or_else(|| Error::at(key, "the key `weight` is missing").help("add it; it has no default"))?;
    let is_from_matrix = edges.is_some_and(|edges| edges.list.matrix.is_some());
    Ok(Connectivity { wiring, delays, synapses, shape, listed_shape, weight, is_from_matrix })
}

/// A projection's edge list, in the order in which its synapses are stored.
struct Edges {
    /// That of `connect`.
    key: String,
    list: Arc<EdgeList>,
    sorted: SortedEdges,
    /// Each synapse's row in the list.
    rows: Vec<usize>,
}

impl Edges {
    fn load(
        context: &Context,
        key: &str,
        data: &Data<EdgeList>,
        projection: &model::Projection,
        ends: &Ends,
    ) -> Result<Self> {
        let key = format!("{key}.connect");
        let list = by_source(&key, context.loader.edges(&key, data)?, projection, ends)?;
        let sorted = SortedEdges::new(&key, &list, ends)?;
        let rows = sorted.synapses.iter().map(|[_, row]| *row as usize).collect();
        Ok(Self { key, list, sorted, rows })
    }

    /// The weights or the delays: the projection's `own` at `key`, or else the list's `column`.
    fn value(&self, key: &str, own: &Option<Value>, column: &Option<Vec<f64>>) -> Result<Option<Value>> {
        match (own, column) {
            (Some(_), Some(_)) => {
                Err(Error::at(key, "the edge list has such a column too").help("remove the key or the column"))
            }
            (None, Some(numbers)) => column_in_order(&self.key, &self.list, numbers, &self.rows).map(Some),
            (Some(Value::Array(_)), None) if !self.rows.is_sorted() => {
                Err(Error::at(key, "the edge list is not sorted, so a list could follow either order")
                    .help("make it a column of the edge list"))
            }
            (own, None) => Ok(own.clone()),
        }
    }

    /// Synapses of one pair go by delay, and their weights with them.
    fn order_duplicates_by_delay(&mut self, delays: &[u32]) {
        for pair in self.sorted.duplicates() {
            let mut keyed = Vec::from_iter(pair.clone().map(|at| (delays[at], self.rows[at])));
            keyed.sort_unstable();
            self.rows[pair].iter_mut().zip(keyed).for_each(|(row, (_, moved))| *row = moved);
        }
    }
}

/// Chooses the storage, and fills it as if all synapses had one delay.
fn make_wiring(
    context: &Context,
    key: &str,
    projection: &model::Projection,
    ends: &Ends,
    edges: Option<&Edges>,
    has_one_delay: bool,
) -> Result<Wiring> {
    if let Some(Edges { sorted, .. }) = edges {
        return Ok(Wiring::Sparse(Sparse::from_rows(ends.sizes, |source, targets| {
            targets.extend(sorted.synapses[sorted.of(source)].iter().map(|[target, _]| target));
        })));
    }
    let connect_key = format!("{key}.connect");
    // Slices, and delays that differ, need sparse storage.
    let is_whole = has_one_delay && ends.slices.each_ref().map(Range::len) == ends.sizes;
    Ok(match (&projection.connect, convolution(context.model, &connect_key, projection)?) {
        (Connect::Pool { .. }, Some(pool)) => Wiring::Sparse(Sparse::from_rows(ends.sizes, |source, targets| {
            pool.each_from(source, |_, place| targets.push((place * pool.maps() + source % pool.maps()) as u32));
        })),
        (_, Some(convolution)) if is_whole => Wiring::Convolution(convolution),
        (_, Some(_)) => return Err(Error::at(format!("{key}.delay"), "a shared kernel has one delay")),
        (Connect::All, None) if is_whole => Wiring::All,
        (Connect::Others, None) if is_whole => Wiring::Others,
        (Connect::OneToOne, None) if is_whole => Wiring::OneToOne,
        (connect, None) => Wiring::Sparse(generate(context, &connect_key, connect, ends)?),
    })
}

/// The `shape` and the `listed_shape` of a [`Connectivity`].
fn shapes(wiring: &Wiring, connect: &Connect, ends: &Ends) -> ([usize; 2], Vec<usize>) {
    let shape = ends.slices.each_ref().map(Range::len);
    match (wiring, connect) {
        (Wiring::Convolution(convolution), _) => {
            let (side, channels, maps) = (convolution.kernel, convolution.source[2], convolution.maps());
            ([convolution.rows(), maps], vec![side, side, channels, maps])
        }
        (_, Connect::All) => (shape, shape.to_vec()),
        (Wiring::Sparse(sparse), _) => (shape, vec![sparse.len()]),
        _ => (shape, vec![expected_synapses(connect, shape.map(|size| size as f64)) as usize]),
    }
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
    shape: [usize; 2],
    synapses: usize,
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
            Ok(draw_delays(*draw, context.network_keys(key, true).get(0, 0), dt, synapses))
        }
        Value::PerTrial(_) | Value::At { .. } => Err(not_for_synapses(key)),
    }
}

/// In steps.
fn draw_delays(from: Draw, key: Key, dt: f64, synapses: usize) -> Vec<u32> {
    let mut steps = vec![0; synapses];
    steps.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, words)| {
        draws::fill(from, key, (chunk * CHUNK) as u32, words);
        words.iter_mut().for_each(|word| *word = whole_steps(f32::from_bits(*word).into(), dt));
    });
    steps
}

pub fn not_for_synapses(key: &str) -> Error {
    Error::at(key, "`per_trial` and `at` give values to neurons, not to synapses")
}

/// Returns the different delays, and replaces each by its rank among them.
fn rank(steps: &mut [u32], longest: u32) -> Vec<u32> {
    let is_used = Vec::from_iter((0..=longest).map(|_| AtomicBool::new(false)));
    steps.par_chunks(CHUNK).for_each(|chunk| {
        // Threads that only read a flag can all keep it in their caches.
        let unset = chunk.iter().map(|steps| &is_used[*steps as usize]).filter(|flag| !flag.load(Relaxed));
        unset.for_each(|flag| flag.store(true, Relaxed));
    });
    let delays = Vec::from_iter((0..=longest).filter(|delay| is_used[*delay as usize].load(Relaxed)));
    let mut ranks = vec![0; is_used.len()];
    (0..).zip(&delays).for_each(|(rank, delay)| ranks[*delay as usize] = rank);
    steps.par_chunks_mut(CHUNK).for_each(|chunk| chunk.iter_mut().for_each(|steps| *steps = ranks[*steps as usize]));
    delays
}
