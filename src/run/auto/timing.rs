//! How fast one engine runs one kind of phase.

/// Spans are timed together until they make a lap of this many seconds.
pub const LAP: f64 = 0.02;
/// A lap that takes less than this share of the time per step before it shows that the engine is still warming up.
const STILL_GAINING: f64 = 0.8;

#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// Seconds for each step, once a lap is over.
    pub pace: Option<f64>,
    /// Whether the pace has stopped improving with warmer caches and longer spans.
    pub is_settled: bool,
    /// The most steps of a span so far.
    pub longest_span: u64,
    total_seconds: f64,
    lap_steps: u64,
    lap_seconds: f64,
}

impl Timing {
    /// Adds a span, and returns whether that ended a lap. The pace settles no sooner than in a span of `telling_steps`,
    /// unless the engine has had `patience` seconds.
    pub fn add(&mut self, steps: u64, seconds: f64, telling_steps: u64, patience: f64) -> bool {
        self.total_seconds += seconds;
        self.longest_span = self.longest_span.max(steps);
        self.lap_steps += steps;
        self.lap_seconds += seconds;
        if self.lap_seconds < LAP || self.lap_steps == 0 {
            return false;
        }
        let (pace, before) = (self.lap_seconds / self.lap_steps as f64, self.pace.unwrap_or(f64::INFINITY));
        self.pace = Some(if self.is_settled { pace } else { pace.min(before) });
        let is_at_its_best = pace > STILL_GAINING * before && self.longest_span >= telling_steps;
        self.is_settled |= is_at_its_best || self.total_seconds > patience;
        (self.lap_steps, self.lap_seconds) = (0, 0.0);
        true
    }
}
