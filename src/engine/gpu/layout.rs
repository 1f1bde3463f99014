//! Where everything lies in the buffers, and how the trials are spread over them.

use super::device::DriverLimits;
use super::script::ScriptLayout;
use super::shards::{self, Arena, Bank, Shard};
use super::slices::{self, SLICE, follows_spikes, walks_spikes};
use super::teams::{BUSY_INVOCATIONS, Budget, Team};
use super::wgsl::{Region, Source};
use super::work;
use crate::engine::Schedule;
use crate::error::Result;
use crate::ir::{Phase, Plan, Projection, Role};

/// Workgroups that keep a large GPU busy.
pub const BUSY_WORKGROUPS: usize = 1 << 10;
/// A trial of this many words fits one thread's registers, and of the second number still compiles in seconds.
const THREAD_WORDS: [usize; 2] = [200, 2048];
/// Past this many operations in a row, a driver may take minutes to compile one thread's step.
const THREAD_OPERATIONS: usize = 8192;
/// Replicas are worth at most this many words.
const REPLICA_WORDS: usize = 1 << 26;

#[derive(Clone)]
pub struct Layout {
    pub schedule: Schedule,
    /// The steps that may be under way at once.
    pub window: usize,
    /// The windows by which a fused step works ahead of its neurons.
    pub lead: usize,
    /// The trials in a wave, which is a set of buffers.
    pub trials: usize,
    /// The copies of each trial's state.
    pub replicas: usize,
    /// The lanes that run at once.
    pub busy_lanes: usize,
    pub state: Arena,
    /// The leading words of `state` that one thread may hold by itself.
    pub own_state: usize,
    pub tallies: Arena,
    /// It counts sums, which have two words each.
    pub all_sums: Arena,
    pub banks: Vec<Bank>,
    pub fields: Vec<Region>,
    pub sources: Vec<Source>,
    /// For each population.
    pub contests: Vec<Region>,
    /// For each projection.
    pub sums: Vec<Region>,
    /// For each projection.
    pub shards: Vec<Vec<Shard>>,
    /// For each projection.
    pub teams: Vec<Team>,
    pub budget: Budget,
    pub driver: DriverLimits,
    pub script: ScriptLayout,
}

impl Layout {
    /// `limit` is the most words in a buffer. A window has at most `longest_window` steps.
    pub fn new(
        plan: &Plan,
        schedule: Schedule,
        limit: usize,
        driver: DriverLimits,
        longest_window: usize,
    ) -> Result<Self> {
        let [mut state, mut tallies, mut all_sums] = [Arena::default(); 3];
        let events = work::most_events(plan, schedule);
        let (window, lead) = match schedule {
            Schedule::Window => {
                (slices::window_length(plan, longest_window.min(driver.events / events.step))?, slices::lead(plan))
            }
            _ => (1, 0),
        };
        // The steps whose inputs, factors and sums exist at once.
        let under_way = (lead + 1) * window;
        // Few enough lanes run at once for a launch to hold the steps that make it worth its cost.
        let worthwhile_steps = match schedule {
            Schedule::Thread => 256,
            Schedule::Workgroup => 8,
            _ => window,
        };
        let safe_lanes = (driver.events / (worthwhile_steps * events.step + events.episode)).max(1);
        let mut take = |size, is_ahead| state.take_for_steps(size, if is_ahead { under_way } else { 1 });
        let ahead = slices::fields_ahead(plan);
        let fields = Vec::from_iter(plan.field_ids().map(|id| take(plan.size_of(id), ahead.contains(&id))));
        let latest =
            plan.sources.iter().enumerate().map(|(index, source)| take(source.size, index < plan.inputs.len()));
        let latest: Vec<Region> = latest.collect();
        let own_state = state.words;
        let sources = plan.sources.iter().zip(latest).enumerate().map(|(index, (source, latest))| {
            let delays = source.max_delay as usize;
            let is_population = index >= plan.inputs.len();
            let slots = delays + if is_population { window } else { under_way };
            let has_lists = schedule != Schedule::Thread && is_listed(plan, index);
            Source {
                size: source.size,
                is_population,
                latest,
                history: state.take(if delays > 0 { slots * source.size } else { 0 }),
                lists: state.take(if has_lists { slots * source.size } else { 0 }),
                lengths: tallies.take(if has_lists { delays + under_way + window } else { 0 }),
            }
        });
        let sources = sources.collect();
        let contests = plan.populations.iter().map(|p| tallies.take(2 * usize::from(p.competes())));
        let contests = contests.collect();
        let sums = plan.projections.iter().map(|projection| {
            let steps = if projection.source < plan.inputs.len() { under_way } else { under_way.min(2 * window) };
            all_sums.take_for_steps(if follows_spikes(plan, projection) { projection.targets } else { 0 }, steps)
        });
        let sums = sums.collect();

        let script = ScriptLayout::new(plan);
        let lane_words = state.words.max(tallies.words).max(2 * all_sums.words).max(script.words_of_a_lane());
        let needed = lane_words.max(script.input_of_a_replica()) + script.header_words();
        if needed > limit && schedule == Schedule::Window {
            return Err(schedule.refuse("a window of its state does not fit one buffer"));
        } else if needed > limit {
            return Err(shards::too_large(needed, limit));
        }
        let (banks, shards) = match shards::split(plan, limit, schedule) {
            Ok((banks, shards)) if banks.len() == 1 => (banks, shards),
            split if schedule == Schedule::Plain => split?,
            _ => return Err(schedule.refuse("a trial's weights do not fit one buffer")),
        };
        let room = limit - script.header_words();
        let most = (room / lane_words)
            .min(safe_lanes)
            .min(limit / banks.iter().map(|bank| bank.own.words.max(bank.changes.words)).fold(1, usize::max));
        let trials = plan.trials.div_ceil(plan.trials.div_ceil(most));
        let busy = if schedule == Schedule::Thread { BUSY_INVOCATIONS / 2 } else { BUSY_WORKGROUPS };
        let lanes = busy.min(safe_lanes).min(room.min(REPLICA_WORDS) / lane_words.max(script.input_of_a_replica()));
        let replicas = (lanes / trials).clamp(1, plan.independent_episodes());
        let budget = Budget::new(plan, schedule, trials * window, driver.loops);
        let layout = Self {
            teams: teams(plan, &budget),
            budget,
            driver,
            schedule,
            window,
            lead,
            trials,
            replicas,
            busy_lanes: trials,
            state,
            own_state,
            tallies,
            all_sums,
            banks,
            fields,
            sources,
            contests,
            sums,
            shards,
            script,
        };
        if schedule == Schedule::Thread
            && (layout.own_state + plan.connections() > THREAD_WORDS[1]
                || work::operations(plan).words(1, 1) > THREAD_OPERATIONS)
        {
            return Err(schedule.refuse("a trial is too large for one thread"));
        }
        Ok(layout)
    }

    /// The same, with teams that suit the lanes that the phases of a mode keep busy.
    pub fn for_mode(&self, plan: &Plan, mode: usize) -> Self {
        let phases = plan.phases.iter().zip(&plan.passes.mode_of_phase).filter(|(_, own_mode)| **own_mode == mode);
        let busy_lanes = self.trials * phases.map(|(phase, _)| self.replicas_in(phase)).min().unwrap_or(1);
        if busy_lanes == self.busy_lanes {
            return self.clone();
        }
        let budget = Budget::new(plan, self.schedule, busy_lanes * self.window, self.driver.loops);
        Self { busy_lanes, teams: teams(plan, &budget), budget, ..self.clone() }
    }

    /// Whether several invocations add to each target's input. Otherwise a target gathers its own.
    pub fn has_sums(&self, plan: &Plan, index: usize) -> bool {
        let projection = &plan.projections[index];
        follows_spikes(plan, projection) && (!projection.is_dense() || self.teams[index].shares > 1)
    }

    pub fn lanes(&self) -> usize {
        self.trials * self.replicas
    }

    pub fn replicas_in(&self, phase: &Phase) -> usize {
        self.replicas.min(phase.width as usize)
    }

    /// Whether neighbouring words belong to neighbouring trials, and not to neighbouring neurons.
    pub fn trials_adjacent(&self) -> bool {
        self.schedule == Schedule::Thread
    }
}

fn teams(plan: &Plan, budget: &Budget) -> Vec<Team> {
    plan.projections.iter().map(|projection| budget.team(projection)).collect()
}

/// Those that are worth timing, the likely fastest first. `thread` compiles too slowly to be tried where it is unlikely.
pub fn schedules_to_try(plan: &Plan) -> Vec<Schedule> {
    let likely = candidates(plan);
    let others = [Schedule::Window, Schedule::Workgroup].into_iter().filter(|schedule| !likely.contains(schedule));
    likely.iter().copied().chain(others).collect()
}

/// The schedules that suit a plan, the likely fastest first.
pub fn candidates(plan: &Plan) -> Vec<Schedule> {
    /// One workgroup does a step of this much work sooner than several dispatches start.
    const WORKGROUP_WORK: usize = 40_000;
    /// Past so many neurons, channels and branches, launches cost too little to be worth a window's memory.
    const WINDOW_ELEMENTS: usize = 1 << 20;
    let lasting = plan.field_ids().filter(|&field| plan.fields[field].role != Role::Scratch);
    let words = lasting.map(|field| plan.size_of(field)).sum::<usize>() + plan.connections();
    let lanes = plan.trials * plan.independent_episodes();
    let thread = words <= THREAD_WORDS[0] && lanes >= BUSY_WORKGROUPS / 4;
    let workgroup = plan.work_per_step() <= WORKGROUP_WORK
        || (plan.trials >= BUSY_WORKGROUPS / 4 && plan.work_per_step() <= 25 * WORKGROUP_WORK);
    let elements: usize = plan.groups.iter().map(|group| group.size).sum();
    // A matrix that learns gets a workgroup for each slice, and so needs many of them.
    let has_enough_slices = |p: &Projection| lanes * p.targets >= SLICE * BUSY_WORKGROUPS / 16;
    let window = plan.trials * elements <= WINDOW_ELEMENTS
        && plan.projections.iter().filter(|p| p.is_plastic() && p.is_dense()).all(has_enough_slices);
    let choices = [
        (Schedule::Thread, thread),
        (Schedule::Workgroup, workgroup),
        (Schedule::Window, window),
        (Schedule::Plain, true),
    ];
    choices.into_iter().filter_map(|(schedule, suits)| suits.then_some(schedule)).collect()
}

fn is_listed(plan: &Plan, source: usize) -> bool {
    plan.projections.iter().any(|projection| {
        let is_target = plan.populations[projection.target].source == source;
        (projection.source == source && follows_spikes(plan, projection))
            || (is_target && projection.is_plastic() && walks_spikes(plan, projection))
    })
}
