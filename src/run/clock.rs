//! The clock that times spans. Tests of `auto` replace it, so that they do not depend on the machine's speed.

use std::time::Instant;

#[cfg(test)]
thread_local! {
    pub static SIMULATED: std::cell::Cell<Option<Instant>> = const { std::cell::Cell::new(None) };
}

pub fn now() -> Instant {
    #[cfg(test)]
    if let Some(now) = SIMULATED.get() {
        return now;
    }
    Instant::now()
}
