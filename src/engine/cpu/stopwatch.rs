//! Times the parts of a slice's steps, if a profile is wanted.

use std::time::Instant;

use crate::engine::Profile;

/// Laps wait in the stopwatch, so that threads seldom meet at the profile.
const LAPS_HELD: usize = 1 << 12;

pub struct Stopwatch<'a> {
    running: Option<(&'a Profile, Instant)>,
    laps: Vec<(&'static str, f64)>,
}

impl<'a> Stopwatch<'a> {
    pub fn start(profile: Option<&'a Profile>) -> Self {
        Self { running: profile.map(|profile| (profile, Instant::now())), laps: Vec::new() }
    }

    /// Books the time since the last lap to `kernel`.
    #[inline]
    pub fn lap(&mut self, kernel: &'static str) {
        let Some((profile, since)) = &mut self.running else { return };
        let now = Instant::now();
        self.laps.push((kernel, (now - std::mem::replace(since, now)).as_secs_f64()));
        if self.laps.len() == LAPS_HELD {
            profile.add(self.laps.drain(..));
            *since = Instant::now();
        }
    }
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        self.running.iter().for_each(|(profile, _)| profile.add(self.laps.drain(..)));
    }
}
