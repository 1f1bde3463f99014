//! Takes the connections, and gives the order in which populations take a step.

use super::connections::Connection;
use crate::error::{Error, Result};
use crate::model;

/// Orders the populations so that a spike with no delay is sent before it is received.
pub fn levels(model: &model::Model, connections: &[Connection]) -> Result<Vec<Vec<usize>>> {
    let (inputs, populations) = (model.inputs.len(), model.populations.len());
    let is_instant = |connection: &Connection| connection.source >= inputs && connection.connectivity.delays[0] == 0;
    // For each population, those that wait for it, and the number of projections that it still waits for.
    let (mut followers, mut awaited) = (vec![Vec::new(); populations], vec![0; populations]);
    for connection in connections.iter().filter(|connection| is_instant(connection)) {
        followers[connection.source - inputs].push(connection.target);
        awaited[connection.target] += 1;
    }
    let (mut levels, mut ready) = (Vec::new(), Vec::from_iter((0..populations).filter(|&index| awaited[index] == 0)));
    while !ready.is_empty() {
        let mut next = Vec::new();
        for &follower in ready.iter().flat_map(|&population| &followers[population]) {
            awaited[follower] -= 1;
            next.extend((awaited[follower] == 0).then_some(follower));
        }
        next.sort_unstable();
        levels.push(std::mem::replace(&mut ready, next));
    }
    let stuck = Vec::from_iter((0..populations).filter(|&index| awaited[index] > 0));
    let Some(&first) = stuck.first() else { return Ok(levels) };
    let blocker = |population: usize| {
        connections.iter().position(|connection| {
            connection.target == population && is_instant(connection) && awaited[connection.source - inputs] > 0
        })
    };
    // Walking back along blockers for this long ends on the loop itself.
    let walk = std::iter::successors(blocker(first), |&connection| blocker(connections[connection].source - inputs));
    let key = walk
        .take(stuck.len() + 1)
        .last()
        .map_or("projections".into(), |connection| format!("projections.{}.delay", connections[connection].name));
    Err(Error::at(key, "projections with no delay form a loop, so none can go first").help(
        "give every synapse of one of them a delay of at least `dt`; a draw can round to none unless it has a `clip`",
    ))
}
