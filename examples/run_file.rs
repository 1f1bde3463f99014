//! Runs a model file, saves its results and opens them again: `run_file MODEL OUT [KEY=VALUE...]`.

use std::time::Instant;

use spikelet::{Model, Options, OutputFolder, Results, Simulation};

fn main() -> anyhow::Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [path, out, overrides @ ..] = &arguments[..] else { anyhow::bail!("give a model file and a new folder") };
    let start = Instant::now();

    let model = Model::load_with(path, overrides)?;
    let mut simulation = Simulation::new(&model, &Options::default())?.with_source(&model);
    let folder = OutputFolder::claim(out)?;
    simulation.record_to(&folder)?;
    simulation.run()?.save(&folder)?;

    println!("{} in {:.6}", Results::load(out)?.summary.digest, start.elapsed().as_secs_f64());
    Ok(())
}
