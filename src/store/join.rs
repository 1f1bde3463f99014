//! Takes the results of parts of a model's trials, and gives those of the whole.

use super::results::Results;
use super::summary::Summary;
use crate::analysis::fixed_point::FixedPointSummary;
use crate::error::{Error, Result};
use crate::run::{Recorded, Recording};

impl Results {
    /// Gives what one run would have, from parts in order, each run with [`Options::trials`](crate::Options::trials)
    /// and recorded in memory. The times are summed, and the engine is the first part's.
    pub fn join(parts: impl IntoIterator<Item = Self>) -> Result<Self> {
        let whole_part = |part: Self| match part.trial_digests.len() == part.summary.trials {
            true => Ok(part),
            false => Err(Error::Usage("results that were loaded from a folder cannot be joined".into())),
        };
        let mut parts = parts.into_iter().map(whole_part);
        let mut whole = parts.next().ok_or_else(|| Error::Usage("there are no parts to join".into()))??;
        for part in parts {
            let part = part?;
            let (ours, theirs) = (&whole.summary, &part.summary);
            let follows = ours.first_trial + ours.trials == theirs.first_trial;
            if !follows
                || ours.seed != theirs.seed
                || !ours.spikes.keys().eq(theirs.spikes.keys())
                || !whole.names().eq(part.names())
            {
                return Err(Error::Usage("the parts must be consecutive trials of one model".into()));
            }
            for ((name, ours), theirs) in whole.recordings.iter_mut().zip(part.recordings.into_values()) {
                match (whole.summary.axes.get(name).map_or("", |axes| &axes[0]), ours, theirs) {
                    (axis, ..) if axis != "trial" && axis != "spike" => {}
                    (axis, Recorded::Integers(ours), Recorded::Integers(mut theirs)) => {
                        let trials = theirs.values.iter_mut().step_by(4).filter(|_| axis == "spike");
                        trials.for_each(|trial| *trial += whole.summary.trials as u32);
                        ours.append(theirs);
                    }
                    (_, Recorded::Floats(ours), Recorded::Floats(theirs)) => ours.append(theirs),
                    (_, Recorded::Signed(ours), Recorded::Signed(theirs)) => ours.append(theirs),
                    _ => return Err(Error::Usage(format!("`{name}` is in a file, so it cannot be joined"))),
                }
            }
            whole.trial_digests.extend(part.trial_digests);
            whole.summary.append(part.summary);
            whole.evidence.append(part.evidence);
        }
        whole.summary.derive_figures(&whole.trial_digests);
        whole.summary.diagnosis = whole.evidence.findings();
        Ok(whole)
    }
}

impl<T> Recording<T> {
    fn append(&mut self, mut later: Self) {
        self.shape[0] += later.shape[0];
        self.values.append(&mut later.values);
    }
}

impl Summary {
    fn append(&mut self, later: Self) {
        self.trials += later.trials;
        self.build_seconds += later.build_seconds;
        self.backend.bits_may_differ |= later.backend.bits_may_differ;
        add(self.spikes.values_mut(), later.spikes.into_values());
        self.sweep.values_mut().zip(later.sweep.into_values()).for_each(|(values, later)| values.extend(later));
        for (phase, later) in self.phases.iter_mut().zip(later.phases) {
            phase.loop_seconds += later.loop_seconds;
            phase.accuracy_by_trial.iter_mut().zip(later.accuracy_by_trial).for_each(|(all, later)| all.extend(later));
        }
        self.fixed_point.iter_mut().zip(later.fixed_point).for_each(|(report, later)| report.append(later));
    }
}

impl FixedPointSummary {
    fn append(&mut self, later: Self) {
        add(self.overflows.values_mut(), later.overflows.into_values());
        self.not_compared = self.not_compared.take().or(later.not_compared);
        self.spikes_in_f32.retain(|_, _| self.not_compared.is_none());
        add(self.spikes_in_f32.values_mut(), later.spikes_in_f32.into_values());
        self.time_constants.retain(|name, time| later.time_constants.get(name) == Some(time));
        for (own, later) in self.weights.values_mut().zip(later.weights.into_values()).filter(|(own, _)| !own.shared) {
            add([&mut own.total, &mut own.zero, &mut own.at_limit], [later.total, later.zero, later.at_limit]);
        }
    }
}

fn add<'a, T: std::ops::AddAssign + 'a>(sums: impl IntoIterator<Item = &'a mut T>, more: impl IntoIterator<Item = T>) {
    sums.into_iter().zip(more).for_each(|(sum, more)| *sum += more);
}
