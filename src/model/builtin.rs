//! The built-in neurons and learning rules, as equations.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::{NeuronModel, Rule};

/// Names, each with an expression of earlier parameters for its default.
pub type Defaults = &'static [(&'static str, &'static str)];

/// Every model has these too.
pub const COMMON_PARAMS: Defaults =
    &[("bias", "0"), ("t_ref", "0"), ("i_noise", "0"), ("rel_rise", "0"), ("tau_rel", "10")];
/// A soft reset puts the second statement in place of the first.
pub const SOFT_RESET: [&str; 2] = ["v = v_reset", "v -= v_th - v_reset"];

pub static NEURON_MODELS: LazyLock<BTreeMap<String, NeuronModel>> =
    LazyLock::new(|| toml::from_str(include_str!("neurons.toml")).expect("the built-in models are valid"));

/// A weight changes by `source.up * target.up - source.down * target.down`.
pub struct LearningRule {
    pub params: Defaults,
    /// The size of the change that one pair of spikes makes.
    pub step: &'static str,
    pub source: RuleSide,
    pub target: RuleSide,
}

/// What a rule computes for each source, or for each target. Engines look at a synapse only when one of its ends
/// spikes, so the source's `down` and the target's `up` must be multiples of `spikes`.
pub struct RuleSide {
    /// Each trace's name and time constant.
    pub traces: &'static [(&'static str, &'static str)],
    pub up: &'static str,
    pub down: &'static str,
}

pub fn learning_rule(rule: Rule) -> &'static LearningRule {
    match rule {
        Rule::Stdp => &LearningRule {
            params: &[
                ("lr", "1"),
                ("a_plus", "0.001"),
                ("a_minus", "0.0012"),
                ("tau_pre", "20"),
                ("tau_post", "20"),
                ("w_min", "0"),
                ("w_max", "1"),
            ],
            step: "abs(lr)*max(abs(a_plus), abs(a_minus))",
            source: RuleSide { traces: &[("pre", "tau_pre")], up: "lr*a_plus*pre", down: "lr*a_minus*spikes" },
            target: RuleSide { traces: &[("post", "tau_post")], up: "spikes", down: "post" },
        },
    }
}
