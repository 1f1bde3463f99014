//! Takes a population, and gives the code with which its workgroups deliver their own spikes. A spike that arrives in
//! the next window cannot wait for another dispatch, and only the workgroup that fired it knows of it in this one.

use super::entry::WARP;
use super::library::Library;
use super::slices::{MEMBERS, SLICE, short_delays};
use super::teams::{BUSY_INVOCATIONS, STEPS_PER_SPIKE, longest_branch, usual_branch};
use crate::ir::GroupId;

const WARPS: usize = MEMBERS / WARP;

/// A shard of a projection through which the spikes go.
struct Route {
    /// The name of its constant.
    shard: String,
    usual_branch: usize,
    longest_branch: usize,
    /// The branches of a neuron that can matter to the next window.
    branches: usize,
    warps: usize,
}

pub struct Senders<'a> {
    library: &'a Library<'a>,
    routes: Vec<Route>,
}

impl<'a> Senders<'a> {
    pub fn new(library: &'a Library, group: GroupId) -> Self {
        let (plan, mut routes) = (library.plan, Vec::new());
        for (index, projection) in plan.projections.iter().enumerate() {
            let branches = short_delays(projection, library.layout.window);
            if plan.sources[projection.source].group == group && library.senders_deliver(index) && branches > 0 {
                let (usual_branch, longest_branch) = (usual_branch(projection), longest_branch(projection));
                let route = |(shard, _)| Route { shard, usual_branch, longest_branch, branches, warps: 1 };
                routes.extend(library.shards(index).map(route));
            }
        }
        // Each spare warp goes where a member has the most synapses.
        for _ in routes.len()..WARPS {
            let busiest = routes.iter_mut().max_by_key(|route| route.usual_branch * route.branches / route.warps);
            busiest.into_iter().for_each(|route| route.warps += 1);
        }
        Self { library, routes }
    }

    /// The neurons of a workgroup: so few that its members usually get one synapse each, while the GPU has room.
    pub fn neurons(&self) -> usize {
        let (plan, layout) = (self.library.plan, self.library.layout);
        let synapses: usize = self.routes.iter().map(|route| route.usual_branch * route.branches).sum();
        let for_speed = MEMBERS * STEPS_PER_SPIKE / (synapses * layout.window).max(1);
        let all_neurons: usize = plan.populations.iter().map(|population| plan.sources[population.source].size).sum();
        let for_room = all_neurons * layout.busy_lanes * MEMBERS / (2 * BUSY_INVOCATIONS);
        for_speed.max(for_room).next_power_of_two().clamp(SLICE, MEMBERS)
    }

    /// What follows the window of so many `neurons`, and its most loop iterations for each step.
    pub fn statements(&self, neurons: usize) -> (String, usize) {
        if self.routes.is_empty() {
            return Default::default();
        }
        let mut statements = "list_sender(member);\nworkgroupBarrier();\n".to_owned();
        // With more routes than warps, a warp takes several in turn.
        let mut loops = [self.routes.len(); WARPS];
        for turn in self.routes.chunks(WARPS) {
            let (mut choices, mut first) = (Vec::new(), 0);
            for route @ Route { shard, .. } in turn {
                let width = route.usual_branch.next_power_of_two().min(route.warps * WARP);
                let (teams, place) = (route.warps * WARP / width, format!("member - {first}u"));
                let team = format!("SendingTeam({shard}, {teams}u, {width}u, {place})");
                choices.push((format!("{place} < {}u", teams * width), team));
                let for_a_spike = route.branches * (route.longest_branch.div_ceil(width) + 2) + 4;
                loops[first / WARP] += neurons.div_ceil(teams) * for_a_spike;
                first += route.warps * WARP;
            }
            statements += &if self.library.shares_one_walk { one_walk(&choices) } else { a_walk_for_each(&choices) };
        }
        (statements, loops.into_iter().fold(0, usize::max))
    }
}

/// Each choice is a condition, and the team of the members for which it holds.
fn a_walk_for_each(choices: &[(String, String)]) -> String {
    let walk = |(is_member, team): &_| format!("if {is_member} {{ deliver_own_spikes({team}, first_neuron); }}\n");
    choices.iter().map(walk).collect()
}

fn one_walk(choices: &[(String, String)]) -> String {
    let choose =
        String::from_iter(choices.iter().map(|(is_member, team)| format!("if {is_member} {{ team = {team}; }}\n")));
    format!("{{ var team: SendingTeam;\n{choose}if team.width != 0u {{ deliver_own_spikes(team, first_neuron); }} }}\n")
}
