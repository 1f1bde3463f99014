//! Takes the passes of an episode, and tells which state a kernel keeps out of the buffers while it runs its steps.
//!
//! A word that only one invocation uses can stay in a register. A word that crosses a barrier goes into workgroup
//! memory, since a barrier that covers a buffer waits for the whole device.

use std::collections::BTreeMap;

use super::layout::Layout;
use super::slices::{self, SLICE};
use super::wgsl::Region;
use crate::engine::Schedule;
use crate::ir::{Action, EpisodePasses, FieldId, GroupId, GroupKind, Pass, Plan, Resource, Role, Selection};

/// More words of a neuron would leave a GPU too few registers for its other invocations.
const MOST_HELD: usize = 24;
/// Those of a large GPU. Each has its own workgroup memory.
const MULTIPROCESSORS: usize = 128;

/// What a region holds, which decides how it is copied.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Words,
    Tallies,
    /// They are zero between steps.
    Sums,
}

/// A region that lives out of its buffer for the length of a launch.
pub struct Resident {
    pub region: Region,
    /// The neurons whose workgroups keep it, on the `window` schedule.
    pub group: Option<GroupId>,
    content: Content,
    /// Whether it has a meaning when a launch starts.
    lasts: bool,
    is_written: bool,
}

pub struct Homes {
    pub residents: Vec<Resident>,
    /// The lengths of the three arrays of `memory_shared.wgsl`. A region's place is never 0, which means none.
    pub held_words: usize,
    pub nearby_words: usize,
    pub nearby_tallies: usize,
    /// Whether state in the buffers crosses a barrier, since workgroup memory has no room for it.
    pub overflows: bool,
}

/// How some passes use a field.
#[derive(Clone, Copy, Default)]
struct Usage {
    is_written: bool,
    /// Whether an invocation touches the word of an element that is not its own.
    is_shared: bool,
}

/// The regions of a layout that can have a home.
#[derive(Clone, Copy)]
enum Part {
    Field(FieldId),
    Latest(usize),
    History(usize),
    Lists(usize),
    Lengths(usize),
    Contest(usize),
    Sums(usize),
}

impl Resident {
    /// The statement that brings an element to its home.
    pub fn fetch(&self, element: &str) -> Option<String> {
        let function = match self.content {
            Content::Words => self.lasts.then_some("fetch_state")?,
            Content::Tallies => "fetch_tally",
            Content::Sums => "clear_sum",
        };
        Some(format!("{function}({}, {element}); ", self.region))
    }

    /// The one that takes it back to its buffer.
    pub fn keep(&self, element: &str) -> Option<String> {
        let function = if self.content == Content::Words { "keep_state" } else { "keep_tally" };
        (self.lasts && self.is_written).then(|| format!("{function}({}, {element}); ", self.region))
    }
}

impl Part {
    fn region(self, layout: &mut Layout) -> &mut Region {
        match self {
            Self::Field(field) => &mut layout.fields[field],
            Self::Latest(source) => &mut layout.sources[source].latest,
            Self::History(source) => &mut layout.sources[source].history,
            Self::Lists(source) => &mut layout.sources[source].lists,
            Self::Lengths(source) => &mut layout.sources[source].lengths,
            Self::Contest(population) => &mut layout.contests[population],
            Self::Sums(projection) => &mut layout.sums[projection],
        }
    }

    fn content(self) -> Content {
        match self {
            Self::Lengths(_) | Self::Contest(_) => Content::Tallies,
            Self::Sums(_) => Content::Sums,
            _ => Content::Words,
        }
    }

    fn lasts(self, plan: &Plan) -> bool {
        match self {
            Self::Field(field) => plan.fields[field].role != Role::Scratch,
            Self::Latest(_) | Self::Sums(_) => false,
            _ => true,
        }
    }

    /// The words of so many of its elements.
    fn words(self, elements: usize) -> usize {
        if self.content() == Content::Sums { 2 * elements } else { elements }
    }
}

impl Homes {
    /// Everything stays in the buffers.
    pub fn none() -> Self {
        Self { residents: Vec::new(), held_words: 1, nearby_words: 1, nearby_tallies: 1, overflows: false }
    }

    /// Marks the regions of the `layout` that get a home.
    pub fn assign(plan: &Plan, passes: &EpisodePasses, layout: &mut Layout) -> Self {
        let mut assigner = Assigner { plan, passes, layout, homes: Self::none() };
        match assigner.layout.schedule {
            Schedule::Workgroup => assigner.for_a_whole_lane(),
            Schedule::Window => assigner.for_slices(),
            _ => {}
        }
        assigner.homes
    }
}

struct Assigner<'a> {
    plan: &'a Plan,
    passes: &'a EpisodePasses,
    layout: &'a mut Layout,
    homes: Homes,
}

impl Assigner<'_> {
    /// What crosses a barrier goes into workgroup memory, and then what else changes, while there is room.
    fn for_a_whole_lane(&mut self) {
        let (plan, usages) = (self.plan, usages(self.plan, self.passes.all()));
        let written = usages.iter().filter(|(_, usage)| usage.is_written);
        let (mut shared, mut own) = (Vec::new(), Vec::new());
        for (&field, usage) in written {
            if usage.is_shared { &mut shared } else { &mut own }.push(Part::Field(field));
        }
        for (source, is_read_at_once) in sources_read_at_once(plan, &self.passes.step).into_iter().enumerate() {
            shared.extend([Part::History(source), Part::Lists(source), Part::Lengths(source)]);
            if is_read_at_once { &mut shared } else { &mut own }.push(Part::Latest(source));
        }
        shared.extend((0..plan.populations.len()).map(Part::Contest));
        shared.extend((0..plan.projections.len()).filter(|&index| self.layout.has_sums(plan, index)).map(Part::Sums));

        let shared_words: usize = shared.iter().map(|part| part.words(part.region(self.layout).size)).sum();
        self.homes.overflows = shared_words > self.room();
        // The more memory each workgroup takes, the fewer run at once.
        if self.layout.busy_lanes > MULTIPROCESSORS {
            own.clear();
        }
        for part in shared.into_iter().chain(own) {
            let size = part.region(self.layout).size;
            if size > 0 && part.words(size) <= self.room() {
                self.put_nearby(part, size, None, true);
            }
        }
    }

    /// Each neuron's state is held in registers, apart from what the other members of its slice use.
    fn for_slices(&mut self) {
        let plan = self.plan;
        let mut by_group = BTreeMap::<GroupId, Vec<(FieldId, Usage)>>::new();
        for (field, usage) in usages(plan, self.passes.step.iter()) {
            by_group.entry(plan.fields[field].group).or_default().push((field, usage));
        }
        for population in &plan.populations {
            let group = plan.sources[population.source].group;
            let is_sliced = |index: &&usize| slices::is_sliced(plan, self.passes, **index);
            let sliced = Vec::from_iter(population.incoming.iter().filter(is_sliced));
            let mut shared = Vec::from_iter(sliced.iter().map(|index| (Part::Sums(**index), true)));
            let mut own = vec![(Part::Latest(population.source), true)];
            for (field, usage) in by_group.remove(&group).unwrap_or_default() {
                let list = if usage.is_shared && !sliced.is_empty() { &mut shared } else { &mut own };
                list.push((Part::Field(field), usage.is_written));
            }
            self.hold(own, group);
            for (part, is_written) in shared {
                match part.words(SLICE) <= self.room() {
                    true => self.put_nearby(part, SLICE, Some(group), is_written),
                    false => self.homes.overflows = true,
                }
            }
        }
    }

    /// The words of workgroup memory that are still free.
    fn room(&self) -> usize {
        let reserved = if self.layout.schedule == Schedule::Window { slices::WORKGROUP_WORDS } else { 0 };
        // A driver may round each array up to a multiple of four words.
        let taken = reserved + self.homes.nearby_words + self.homes.nearby_tallies + 8;
        self.layout.driver.workgroup_words.saturating_sub(taken)
    }

    fn put_nearby(&mut self, part: Part, elements: usize, group: Option<GroupId>, is_written: bool) {
        let homes = &mut self.homes;
        let taken = if part.content() == Content::Words { &mut homes.nearby_words } else { &mut homes.nearby_tallies };
        let region = part.region(self.layout);
        (region.nearby, region.nearby_size) = (*taken, part.words(elements));
        *taken += region.nearby_size;
        self.add_resident(part, group, is_written);
    }

    /// Each part is listed with whether a step writes it.
    fn hold(&mut self, parts: Vec<(Part, bool)>, group: GroupId) {
        // What has no meaning between steps needs its register only briefly.
        let (lasting, brief): (Vec<_>, Vec<_>) = parts.into_iter().partition(|(part, _)| part.lasts(self.plan));
        for (place, (part, is_written)) in (1..).zip(brief.into_iter().chain(lasting.into_iter().take(MOST_HELD))) {
            part.region(self.layout).held = place;
            self.homes.held_words = self.homes.held_words.max(place + 1);
            self.add_resident(part, Some(group), is_written);
        }
    }

    fn add_resident(&mut self, part: Part, group: Option<GroupId>, is_written: bool) {
        let (region, content, lasts) = (*part.region(self.layout), part.content(), part.lasts(self.plan));
        self.homes.residents.push(Resident { region, group, content, lasts, is_written });
    }
}

/// It leaves out the rings of delay lines, which are addressed as a whole and belong to one invocation.
fn usages<'a>(plan: &Plan, passes: impl Iterator<Item = &'a Pass>) -> BTreeMap<FieldId, Usage> {
    let (mut usages, mut rings) = (BTreeMap::<FieldId, Usage>::new(), Vec::<FieldId>::new());
    for pass in passes {
        let is_done_by_teams = pass.walk().is_some_and(|walk| !matches!(walk.over, Selection::All(_)));
        for access in plan.accesses(pass) {
            let Resource::Field(field) = access.resource else { continue };
            // Rivals learn of each other's potentials through their bids.
            let is_of_rivals = matches!(pass.action, Action::Fire { .. })
                && plan.groups[plan.fields[field].group].kind == GroupKind::Population;
            let usage = usages.entry(field).or_default();
            usage.is_written |= access.writes;
            usage.is_shared |= is_done_by_teams || !(access.is_local || is_of_rivals);
        }
        if let Action::DelayLine(line) = &pass.action {
            rings.extend(&line.ring);
        }
    }
    rings.iter().for_each(|field| _ = usages.remove(field));
    usages
}

/// For each source, whether other invocations read what it sends in the same step.
fn sources_read_at_once(plan: &Plan, step: &[Pass]) -> Vec<bool> {
    let mut are_read = vec![false; plan.sources.len()];
    for access in step.iter().flat_map(|pass| plan.accesses(pass)) {
        if let Resource::Spikes(source) = access.resource {
            are_read[source] |= !access.is_local && access.delay == 0;
        }
    }
    are_read
}
