//! Where everything lies in the buffers, and how the trials are spread over them.

use super::device::DriverLimits;
use super::script::ScriptLayout;
use super::shards::{self, Arena, Bank, Shard, walks_spikes};
use super::teams::{BUSY_INVOCATIONS, Budget, Team};
use super::wgsl::{Region, Source};
use super::{slices, work};
use crate::engine::Schedule;
use crate::error::Result;
use crate::ir::{Phase, Plan, Role};

/// Workgroups that keep a large GPU busy.
pub const BUSY_WORKGROUPS: usize = 1 << 10;
/// A trial of this many words fits one thread's registers, and of the second number still compiles in seconds.
const THREAD_WORDS: [usize; 2] = [200, 2048];
/// Past this many operations in a row, a driver may take minutes to compile one thread's step.
const THREAD_OPERATIONS: usize = 8192;
/// Replicas are worth at most this many words.
const REPLICA_WORDS: usize = 1 << 26;

pub struct Layout {
    pub schedule: Schedule,
    /// The steps that may be under way at once.
    pub window: usize,
    /// The trials in a wave, which is a set of buffers.
    pub trials: usize,
    /// The copies of each trial's state.
    pub replicas: usize,
    pub state: Arena,
    /// The leading words of `state` that one thread may hold by itself.
    pub own_state: usize,
    pub tallies: Arena,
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
    /// `limit` is the most words in a buffer.
    pub fn new(plan: &Plan, schedule: Schedule, limit: usize, driver: DriverLimits) -> Result<Self> {
        let (mut state, mut tallies) = (Arena::default(), Arena::default());
        let events = work::most_events(plan, schedule);
        let window =
            if schedule == Schedule::Window { slices::window_length(plan, driver.events / events.step)? } else { 1 };
        // Few enough lanes run at once for a launch to hold the steps that make it worth its cost.
        let worthwhile_steps = match schedule {
            Schedule::Thread => 256,
            Schedule::Workgroup => 8,
            _ => window,
        };
        let safe_lanes = (driver.events / (worthwhile_steps * events.step + events.episode)).max(1);
        let mut take = |size, is_ahead| state.take_for_steps(size, if is_ahead { window } else { 1 });
        let ahead = slices::fields_ahead(plan);
        let fields = Vec::from_iter(plan.field_ids().map(|id| take(plan.size_of(id), ahead.contains(&id))));
        let latest =
            plan.sources.iter().enumerate().map(|(index, source)| take(source.size, index < plan.inputs.len()));
        let latest: Vec<Region> = latest.collect();
        let own_state = state.words;
        let sources = plan.sources.iter().zip(latest).enumerate().map(|(index, (source, latest))| {
            let delays = source.max_delay as usize;
            let slots = if schedule != Schedule::Thread && is_listed(plan, index) { delays + 2 * window } else { 0 };
            let history = state.take(if delays > 0 { (delays + window) * source.size } else { 0 });
            Source {
                size: source.size,
                latest,
                history,
                lists: state.take(slots * source.size),
                lengths: tallies.take(slots),
            }
        });
        let sources = sources.collect();
        let contests = plan.populations.iter().map(|p| tallies.take(2 * usize::from(p.competes())));
        let contests = contests.collect();
        let sums = plan
            .projections
            .iter()
            .map(|p| tallies.take_for_steps(2 * p.targets * usize::from(walks_spikes(plan, p)), window))
            .collect();

        let script = ScriptLayout::new(plan);
        let lane_words = state.words.max(tallies.words).max(script.words_of_a_lane());
        let needed = lane_words.max(script.input_of_a_replica()) + script.header_words();
        if needed > limit && window > 1 {
            return Err(schedule.refuse("a window of its state does not fit one buffer"));
        } else if needed > limit {
            return Err(shards::too_large(needed, limit));
        }
        let (banks, shards) = match shards::split(plan, limit, window > 1) {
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
            teams: plan.projections.iter().map(|projection| budget.team(projection)).collect(),
            budget,
            driver,
            schedule,
            window,
            trials,
            replicas,
            state,
            own_state,
            tallies,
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
    /// Past this much work in a step, launches cost too little to be worth a window's memory.
    const WINDOW_WORK: usize = 1 << 23;
    let lasting = plan.field_ids().filter(|&field| plan.fields[field].role != Role::Scratch);
    let words = lasting.map(|field| plan.size_of(field)).sum::<usize>() + plan.connections();
    let lanes = plan.trials * plan.independent_episodes();
    let thread = words <= THREAD_WORDS[0] && lanes >= BUSY_WORKGROUPS / 4;
    let workgroup = plan.work_per_step() <= WORKGROUP_WORK
        || (plan.trials >= BUSY_WORKGROUPS / 4 && plan.work_per_step() <= 25 * WORKGROUP_WORK);
    // A matrix that learns has work for more invocations than its slices have members.
    let window = plan.trials * plan.work_per_step() <= WINDOW_WORK
        && plan.projections.iter().all(|p| !(p.is_plastic() && p.is_dense()));
    let choices = [
        (Schedule::Thread, thread),
        (Schedule::Workgroup, workgroup),
        (Schedule::Window, window),
        (Schedule::Plain, true),
    ];
    choices.into_iter().filter_map(|(schedule, suits)| suits.then_some(schedule)).collect()
}

fn is_listed(plan: &Plan, source: usize) -> bool {
    plan.projections.iter().filter(|projection| walks_spikes(plan, projection)).any(|projection| {
        projection.source == source || (projection.is_plastic() && plan.populations[projection.target].source == source)
    })
}
