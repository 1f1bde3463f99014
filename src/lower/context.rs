//! What every stage of lowering may read. It is settled before any field is made.

use super::draws::Draws;
use super::parameters::Parameters;
use crate::data::Loader;
use crate::equations::{Key, Method};
use crate::ir::{Format, Phase, Survey, Table, TimeConstant, decay_factor};
use crate::lower::loading::loaded_run::LoadedRun;
use crate::model::Model;

pub struct Context<'a> {
    pub model: &'a Model,
    pub loader: &'a dyn Loader,
    pub loaded_run: &'a LoadedRun<'a>,
    /// The seed and the trials.
    pub draws: Draws,
    pub dt: f64,
    pub phases: &'a [Phase],
    pub survey: Option<Survey>,
    pub fixed_point: Option<Format>,
}

impl Context<'_> {
    /// The draws of the network and its initial state, as against those of noise.
    pub fn network_draws(&self) -> Draws {
        if self.model.has_one_network() {
            Draws { first_trial: 0, trials: 1, repeats: 1, ..self.draws }
        } else {
            self.draws
        }
    }

    /// Each trial's key for a draw that shapes the network.
    pub fn network_keys(&self, name: &str, shared: bool) -> Table<Key> {
        self.loaded_run.keys(self.network_draws(), name, shared)
    }

    /// An empty set of parameters, for the owner at `key`.
    pub fn no_parameters(&self, key: &str) -> Parameters {
        let ends = |phase: &Phase| [phase.start, phase.start + phase.episodes - 1];
        Parameters::new(key, self.phases.iter().flat_map(ends).collect())
    }

    /// The nearest number that a variable or a static weight can be.
    pub fn representable(&self, x: f32) -> f32 {
        self.fixed_point.map_or(x, |format| format.nearest(x))
    }

    /// What the rounded decay of `tau` stands for, and the time constant to build the coefficients from.
    pub fn calibrate(&self, tau: f64, method: Option<Method>) -> (TimeConstant, f64) {
        let (dt, is_euler) = (self.dt, method == Some(Method::Euler));
        let Some(format) = self.fixed_point else { return (TimeConstant { asked: tau, effective: Some(tau) }, tau) };
        let mut steps = (format.one() * decay_factor(dt / tau, method)).round();
        if format.recalibrates && tau.is_finite() {
            steps = steps.clamp(1.0, format.one() - 1.0);
        }
        let decay = steps / format.one();
        let effective = (decay < 1.0).then(|| dt / if is_euler { 1.0 - decay } else { -libm::log(decay) });
        (TimeConstant { asked: tau, effective }, effective.filter(|_| format.recalibrates).unwrap_or(tau))
    }

    pub fn recalibrates(&self) -> bool {
        self.fixed_point.is_some_and(|format| format.recalibrates)
    }
}
