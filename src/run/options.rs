//! What a user asks a model to run on, and what it then runs on.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::engine::Schedule;
use crate::engine::gpu::{Demands, adapters};
use crate::error::{Error, Result};

/// What does the arithmetic. All engines give the same bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    /// `Cpu` at first, and in a long run whichever of that and `Gpu` is measured to be faster. It takes no software
    /// adapter.
    #[default]
    Auto,
    /// Compute shaders, on a software adapter if there is no other.
    Gpu,
    /// SIMD and threads.
    Cpu,
    /// Plain and slow; the judge of the others.
    Reference,
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Engine {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let all = [Self::Auto, Self::Gpu, Self::Cpu, Self::Reference];
        let unknown = || Error::unknown_name("engine", name, all.map(|engine| engine.to_string()));
        all.into_iter().find(|engine| engine.to_string() == name).ok_or_else(unknown)
    }
}

/// How to run a model. None of it changes a result.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The engine.
    pub engine: Engine,
    /// Threads for building the network and for the `cpu` engine; by default one for each core.
    pub threads: Option<usize>,
    /// Part of the name of the adapter to use, or `#` and its place among the [`adapters`]. Under `Auto` it selects the
    /// `gpu` engine.
    pub adapter: Option<String>,
    /// The adapter that `Auto` tries, named in the same way; by default the first.
    pub auto_adapter: Option<String>,
    /// By default the engine chooses. Under `Auto` it selects its engine.
    pub schedule: Option<Schedule>,
    /// The most bytes in one GPU buffer, if lower than the adapter's limit.
    pub binding_limit: Option<u64>,
    /// For tests: the `gpu` engine keeps to WebGPU's baseline, and the `cpu` engine interprets its tapes.
    #[doc(hidden)]
    pub no_accelerators: bool,
    /// For tests: its workgroups take their work from the last to the first.
    #[doc(hidden)]
    pub reverse_workgroups: bool,
    /// Runs only these of the model's trials, for [`Results::join`](crate::Results::join).
    pub trials: Option<std::ops::Range<usize>>,
}

impl From<Engine> for Options {
    fn from(engine: Engine) -> Self {
        Self { engine, ..Self::default() }
    }
}

impl From<Schedule> for Options {
    fn from(schedule: Schedule) -> Self {
        Self { schedule: Some(schedule), ..Self::default() }
    }
}

/// What a simulation runs on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Backend {
    /// Never `Auto`.
    pub engine: Engine,
    /// The adapter's name, for the `gpu` engine.
    pub adapter: Option<String>,
    /// How the engine shares out its work.
    pub schedule: Option<Schedule>,
    /// Why `Auto` chose it.
    pub chosen_because: Option<String>,
    /// True on a device that fails the self-test.
    pub bits_may_differ: bool,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.engine)?;
        self.adapter.iter().try_for_each(|adapter| write!(f, " on {adapter}"))?;
        self.schedule.iter().try_for_each(|schedule| write!(f, ", schedule {schedule}"))?;
        self.chosen_because.iter().try_for_each(|reason| write!(f, " ({reason})"))
    }
}

impl Backend {
    /// What a user would not expect of its adapter.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let name = self.adapter.as_deref().unwrap_or_default();
        let is_software = self.adapter.is_some() && adapters().iter().any(|known| known.name == name && known.software);
        let software = is_software.then(|| {
            format!(
                "{name} is not a GPU: it imitates one on the CPU, far more slowly than the `cpu` engine. If this machine \
                 has a GPU, its Vulkan driver is missing, as it often is in a container or on a cluster node"
            )
        });
        let inexact = format!("{name} fails the self-test, so its bits may differ from those of other engines");
        software.into_iter().chain(self.bits_may_differ.then_some(inexact))
    }

    pub(crate) fn new(engine: Engine) -> Self {
        Self { engine, adapter: None, schedule: None, chosen_because: None, bits_may_differ: false }
    }
}

impl Options {
    pub(crate) fn demands(&self) -> Demands {
        let Self { schedule, binding_limit, no_accelerators, reverse_workgroups, .. } = *self;
        Demands { schedule, binding_limit, no_accelerators, is_reversed: reverse_workgroups }
    }

    /// A schedule or an adapter selects its own.
    pub(crate) fn implied_engine(&self) -> Result<Engine> {
        let by_schedule = self
            .schedule
            .map(|s| (if s.is_for_gpu() { Engine::Gpu } else { Engine::Cpu }, format!("the `{s}` schedule")));
        let by_adapter = self.adapter.as_ref().map(|_| (Engine::Gpu, "an adapter".to_owned()));
        let mut engine = self.engine;
        for (implied, option) in by_schedule.into_iter().chain(by_adapter) {
            if engine != Engine::Auto && engine != implied {
                return Err(Error::Usage(format!("{option} is for the `{implied}` engine, not for `{engine}`")));
            }
            engine = implied;
        }
        Ok(engine)
    }
}
