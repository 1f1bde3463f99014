//! Takes the choices that drew a failing model, and gives plainer ones whose model still fails.

use std::time::{Duration, Instant};

use super::dice::Choices;

/// `fails` replays choices, and returns those that it used if their model fails.
pub fn shrink(mut best: Choices, patience: Duration, mut fails: impl FnMut(Choices) -> Option<Choices>) -> Choices {
    let deadline = Instant::now() + patience;
    loop {
        let before = weight(&best);
        // Long runs of choices go first, since they take the most away.
        for length in (0..=before.choices.max(1).ilog2()).rev().map(|power| 1 << power) {
            for part in Vec::from_iter(best.keys().cloned()) {
                let mut first = 0;
                while best.get(&part).is_some_and(|choices| first + length / 2 < choices.len()) {
                    if Instant::now() > deadline {
                        return best;
                    }
                    let mut failures = plainer_parts(&best[&part], first, length)
                        .into_iter()
                        .filter_map(|plainer| fails(with_part(&best, &part, plainer)));
                    match failures.find(|failure| weight(failure) < weight(&best)) {
                        Some(failure) => best = failure,
                        None => first += length,
                    }
                }
            }
        }
        if weight(&best) == before {
            return best;
        }
    }
}

/// Each accepted step lowers it, so shrinking ends.
#[derive(PartialEq, PartialOrd)]
struct Weight {
    parts: usize,
    choices: usize,
    sum: f64,
}

fn weight(choices: &Choices) -> Weight {
    let all = choices.values().flatten();
    Weight { parts: choices.len(), choices: all.clone().count(), sum: all.map(|choice| choice.abs()).sum() }
}

fn with_part(choices: &Choices, part: &str, replacement: Vec<f64>) -> Choices {
    let mut changed = choices.clone();
    changed.insert(part.into(), replacement);
    changed
}

/// The ways to make one run of a part's choices plainer: all zero, or for a single choice one less.
fn plainer_parts(part: &[f64], first: usize, length: usize) -> Vec<Vec<f64>> {
    let (mut zeroed, mut lowered) = (part.to_vec(), part.to_vec());
    zeroed[first..part.len().min(first + length)].fill(0.0);
    if length == 1 && part[first] > 1.0 {
        lowered[first] = part[first].ceil() - 1.0;
    }
    [zeroed, lowered].into_iter().filter(|plainer| plainer != part).collect()
}
