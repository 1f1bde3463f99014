//! Carries what a sweep and the phases made of the parameters from a run into the model that loads it.

use crate::data::Varied;
use crate::ir::Table;
use crate::lower::parameters::Parameter;
use crate::lower::schedule::Affine;

/// The key that errors name for a value that was loaded.
const KEY: &str = "load";

/// What a model takes over for one parameter.
#[derive(Clone, Copy)]
pub struct Inherited {
    given: Option<f64>,
    pub swept: Option<f64>,
    change: [f64; 2],
}

impl Inherited {
    /// Returns whether it has changed the parameter. It leaves one that the model gives another number than before.
    pub fn apply(self, parameter: &mut Parameter) -> bool {
        let own = parameter.base.as_uniform().filter(|_| parameter.formula.is_none());
        if own.zip(self.given).is_some_and(|(own, earlier)| own != earlier) {
            return false;
        }
        if let Some(value) = self.swept {
            *parameter = Parameter::new(KEY, Table::uniform(value));
        }
        // It stays a change by a phase, so that its arithmetic has the bits that were tested.
        let ([scale, offset], is_changed) = (self.change, self.change != [1.0, 0.0]);
        if is_changed {
            parameter.schedule.hold(0, Affine { scale, offset });
            parameter.changed_at = Some(KEY.into());
        }
        is_changed || self.swept.is_some()
    }
}

/// What a run makes of a parameter, for its legend. `phases` has each one's name and first episode.
pub fn summarise(parameter: &Parameter, given: Option<f64>, phases: &[(String, u32)], last_episode: u32) -> Varied {
    let at = |episode| {
        let Affine { scale, offset } = parameter.schedule.at(episode);
        [scale, offset]
    };
    let changed = phases.iter().filter(|_| parameter.schedule.start().is_some());
    let phases = changed.map(|(name, start)| (name.clone(), at(*start))).collect();
    Varied { given, swept: None, phases, last: at(last_episode) }
}

/// A model that starts with a phase of the earlier run repeats that run from there. Any other goes on from its end.
/// `swept` is the value of the loaded trial, if the run swept this parameter.
pub fn inherit(varied: &Varied, first_phase: &str, swept: Option<f64>) -> Inherited {
    let change = *varied.phases.get(first_phase).unwrap_or(&varied.last);
    Inherited { given: varied.given, swept: swept.or(varied.swept), change }
}
