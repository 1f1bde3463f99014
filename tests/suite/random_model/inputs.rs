//! Draws inputs of every kind.

use spikelet::model::*;

use super::{Dice, SAMPLES};

pub fn input(dice: &mut Dice, size: u32, dt: f64, steps: u32) -> Input {
    let (count, per_step) = (size as usize, 1000.0 / dt);
    match dice.below(13) {
        8 => {
            let counts = (0..SAMPLES * steps as usize * count).map(|_| dice.pick(&[0, 0, 0, 1, 2])).collect();
            let raster = Input::raster(size, Array::from_bytes(&[SAMPLES, steps as usize, count], counts));
            if dice.chance(0.5) { raster.window(3.0 * dt) } else { raster }
        }
        9 | 10 => {
            let wave = dice.pick(&[
                Wave::Ramp { points: vec![[2.0 * dt, 0.0], [12.0 * dt, 1.0]] },
                Wave::Pulses { start: dt, width: 2.0 * dt, period: Some(4.5 * dt), count: None },
                Wave::Sine { frequency: per_step / 11.0, mean: 1.0, phase: 0.0 },
            ]);
            let (wave, level) = (Input::wave(size, wave), dice.value(count, 0.0, 1.0));
            if dice.chance(0.5) { wave.amplitude(level) } else { wave.rate(Value::uniform(0.0, per_step)) }
        }
        11 | 12 => {
            let curves = if size.is_multiple_of(3) { 3 } else { 1 };
            let numbers = Array::new(&[SAMPLES, count / curves], dice.list(SAMPLES * count / curves, -1.0, 3.0));
            let mut input = Input::features(size, numbers).range(Range::Same([0.0, 2.0])).crop(true);
            input.tuning = (curves > 1).then_some(Tuning { curves: 3, width: None });
            input.code(dice.pick(&[Code::Direct, Code::Latency]))
        }
        0 | 1 => {
            let spike = |index: usize| Spike {
                sample: (index % SAMPLES) as u32,
                time: dice.between(-dt, dt * f64::from(steps + 1)),
                neuron: dice.below(count) as u32,
            };
            Input::spikes(size, SpikeTable::from_iter((0..SAMPLES + count * steps as usize / 2).map(spike))).crop(true)
        }
        2 => {
            let values = dice
                .list(SAMPLES * count * steps as usize, -0.3, 1.0)
                .into_iter()
                .map(|x| if x > 0.6 { 0.0 } else { x });
            Input::values(size, Array::new(&[SAMPLES, steps as usize, count], values.collect()))
                .interval(dt * dice.pick(&[1.0, 2.5]))
                .crop(true)
        }
        3 | 4 => {
            let pixels = (0..SAMPLES * count).map(|_| dice.pick(&[0, 0, 30, 200, 255])).collect();
            let images = Input::images(size, Array::from_bytes(&[SAMPLES, count], pixels));
            if dice.chance(0.5) { images.max_rate(0.5 * per_step) } else { images.total_rate(5.0 * per_step) }
        }
        5 => Input::feed(size, dice.pick(&[Feed::Spikes, Feed::Values])),
        _ => {
            let peak = per_step * dice.pick(&[0.3, 0.3, 6.0]);
            Input::poisson(size, dice.value(count, 0.0, peak))
        }
    }
}

pub fn has_samples(input: &Input) -> bool {
    input.spikes.is_some()
        || [&input.raster, &input.values, &input.images, &input.features].iter().any(|data| data.is_some())
}

pub fn is_analog(input: &Input) -> bool {
    let is_signal = input.values.is_some() || input.wave.is_some() || input.window.is_some();
    (is_signal && input.poisson.is_none()) || input.code == Some(Code::Direct) || input.feed == Some(Feed::Values)
}
