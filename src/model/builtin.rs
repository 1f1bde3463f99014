//! The built-in neurons and learning rules, as equations.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::{LearningRule, NeuronModel};

/// Names, each with an expression of earlier parameters for its default.
pub type Defaults = &'static [(&'static str, &'static str)];

/// Every model has these too.
pub const COMMON_PARAMS: Defaults =
    &[("bias", "0"), ("t_ref", "0"), ("i_noise", "0"), ("rel_rise", "0"), ("tau_rel", "10")];
/// A soft reset puts the second statement in place of the first.
pub const SOFT_RESET: [&str; 2] = ["v = v_reset", "v -= v_th - v_reset"];

pub static NEURON_MODELS: LazyLock<BTreeMap<String, NeuronModel>> =
    LazyLock::new(|| toml::from_str(include_str!("neurons.toml")).expect("the built-in models are valid"));

/// The models that cannot run away under a stable method, unless they have a conductance.
pub const LEAKY_INTEGRATORS: [&str; 2] = ["lif", "alif"];

/// The rule that works only on synapses that inhibit.
pub const INHIBITORY_RULE: &str = "inhibitory";

/// Every rule has these too.
pub const COMMON_RULE_PARAMS: Defaults = &[("lr", "1"), ("w_min", "0"), ("w_max", "1")];

pub static RULES: LazyLock<BTreeMap<String, LearningRule>> =
    LazyLock::new(|| toml::from_str(include_str!("rules.toml")).expect("the built-in rules are valid"));
