//! 256 agents learn XOR side by side, from a reward that this program gives them.
//!
//! Source: the task of Florian (2007), with the eligibility trace of Izhikevich (2007). Two bits excite a fixed, random
//! hidden layer. Two noisy output neurons compete, and the first to fire is the answer. The reward comes some steps
//! later, and strengthens or weakens the synapses that led to that spike.

use spikelet::model::*;
use spikelet::{Options, Simulation};

pub const AGENTS: usize = 256;
const ROUNDS: usize = 1200;
const STEPS_TO_ANSWER: u64 = 12;
const STEPS_TO_REWARD: u64 = 8;

fn model(seed: u64) -> Model {
    let hidden = Population::new("if", 48).param("t_ref", 100.0);
    let out = Population::new("lif", 2).param("tau_m", 5.0).param("bias", 1.0).param("i_noise", 0.3);
    let rule = Plasticity::stdp().reward(Reward::Signal("reward".into())).param("tau_eligibility", 50.0);
    let rule = rule.param("a_plus", 0.02).param("a_minus", 0.0).param("w_max", 0.5);
    let decide = Projection::new("hidden", "out", 0.05).synapse(Synapse::Exponential { tau: 10.0 });
    Model::new(1.0, (STEPS_TO_ANSWER + STEPS_TO_REWARD + 1) as f64)
        .trials(AGENTS as u32)
        .episodes(ROUNDS as u32)
        .seed(seed)
        // A channel for each value of each bit.
        .input("bits", Input::feed(4, Feed::Spikes))
        .input("reward", Input::feed(1, Feed::Values))
        .population("hidden", hidden)
        .population("out", out.shape([1, 1, 2]).winners(Winners { count: 1, radius: 0 }))
        .projection("mix", Projection::new("bits", "hidden", Value::uniform(0.0, 0.8)))
        .projection("decide", decide.plasticity(rule))
}

/// The number of agents that answer at least 95% of the last quarter of the rounds correctly.
pub fn train(seed: u64, options: &Options) -> spikelet::Result<usize> {
    let mut simulation = Simulation::new(&model(seed), options)?;
    let (mut correct, mut expected) = ([0; AGENTS], [0.5; AGENTS]);
    for round in 0..ROUNDS {
        let pattern = |agent: usize| [(round + agent) & 1, (round + agent) >> 1 & 1];
        let channels =
            (0..AGENTS).flat_map(|agent| pattern(agent).map(|bit| [f32::from(bit == 0), f32::from(bit == 1)]));
        simulation.feed("reward", &[0.0])?;
        simulation.feed("bits", &Vec::from_iter(channels.flatten()))?;
        let mut answers = [None; AGENTS];
        for _ in 0..STEPS_TO_ANSWER {
            simulation.step()?;
            for (answer, fired) in answers.iter_mut().zip(simulation.spikes("out")?.chunks(2)) {
                *answer = answer.or(fired.iter().position(|fired| *fired));
            }
        }
        let is_right = |agent: usize| answers[agent] == Some(pattern(agent)[0] ^ pattern(agent)[1]);
        simulation.advance(STEPS_TO_REWARD)?;
        // The reward is the surprise, so an agent that is always right stops changing.
        let surprise = |(agent, expected): (usize, &mut f32)| {
            let surprise = f32::from(is_right(agent)) - *expected;
            *expected += 0.05 * surprise;
            surprise
        };
        simulation.feed("reward", &Vec::from_iter(expected.iter_mut().enumerate().map(surprise)))?;
        simulation.step()?;
        (0..AGENTS).for_each(|agent| correct[agent] += usize::from(round >= ROUNDS * 3 / 4 && is_right(agent)));
    }
    Ok(correct.iter().filter(|correct| **correct * 100 >= ROUNDS / 4 * 95).count())
}

fn main() -> anyhow::Result<()> {
    for seed in 0..3 {
        println!("seed {seed}: {} of {AGENTS} agents have learned XOR", train(seed, &Options::default())?);
    }
    Ok(())
}
