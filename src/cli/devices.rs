//! `spikelet devices`: lists the adapters, and tests them against the CPU.

use std::io::{Write, stdout};

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;

use crate::Adapter;
use crate::engine::gpu::{Costs, Device};
use crate::verify::self_test::report::{DeviceTest, Verdict, test_device};

#[derive(Args)]
pub struct Devices {
    /// Test every kind of network on every schedule, and measure the device's costs. A fault fails the command
    #[arg(long)]
    full: bool,
    /// Print a report in JSON, to attach to a bug
    #[arg(long)]
    json: bool,
    /// Only this adapter: part of its name, or its number, as in #1
    #[arg(long, value_name = "NAME")]
    adapter: Option<String>,
}

#[derive(Serialize)]
struct Report {
    spikelet_version: &'static str,
    system: Option<String>,
    processor: &'static str,
    adapters: Vec<AdapterReport>,
}

#[derive(Serialize)]
struct AdapterReport {
    number: usize,
    #[serde(flatten)]
    adapter: Adapter,
    passed: bool,
    tests: Vec<DeviceTest>,
    costs: Option<Costs>,
    /// Why it could not be opened or measured.
    error: Option<String>,
}

impl Devices {
    pub fn execute(&self) -> Result<()> {
        let chosen = self.adapter.as_deref().map(|name| Device::number(Some(name))).transpose()?;
        let (mut reports, mut out) = (Vec::new(), stdout());
        for (number, adapter) in crate::adapters().into_iter().enumerate() {
            if chosen.is_none_or(|chosen| chosen == number) {
                let report = self.examine(number, adapter);
                if !self.json {
                    report.show(self.full, &mut out)?;
                }
                reports.push(report);
            }
        }
        let (is_empty, all_passed) = (reports.is_empty(), reports.iter().all(|report| report.passed));
        if self.json {
            let report = Report {
                spikelet_version: env!("CARGO_PKG_VERSION"),
                system: sysinfo::System::long_os_version().ok(),
                processor: std::env::consts::ARCH,
                adapters: reports,
            };
            writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?;
        } else if is_empty {
            writeln!(out, "No GPU adapter was found. The cpu engine needs none.")?;
        }
        ensure!(!(self.full && is_empty), "there is no adapter to test");
        ensure!(!self.full || all_passed, "an adapter failed the test");
        Ok(())
    }

    fn examine(&self, number: usize, adapter: Adapter) -> AdapterReport {
        let mut tests = Vec::new();
        let costs = Device::open(Some(&format!("#{number}"))).and_then(|device| {
            tests = test_device(&device, self.full);
            self.full.then(|| device.costs()).transpose()
        });
        let passed = costs.is_ok() && !tests.iter().any(|test| test.verdict.is_failure());
        let error = costs.as_ref().err().map(ToString::to_string);
        AdapterReport { number, adapter, passed, tests, costs: costs.ok().flatten(), error }
    }
}

impl AdapterReport {
    fn show(&self, lists_all: bool, out: &mut impl Write) -> std::io::Result<()> {
        let Adapter { name, software, driver, storage_buffers, binding_limit, .. } = &self.adapter;
        writeln!(out, "#{} {name}", self.number)?;
        writeln!(out, "  kind       {}", if *software { "software" } else { "hardware" })?;
        writeln!(out, "  driver     {driver}")?;
        writeln!(out, "  limits     {storage_buffers} storage buffers of {} MiB", binding_limit >> 20)?;
        match &self.error {
            Some(error) => writeln!(out, "  self-test  could not run: {error}"),
            None if self.passed => writeln!(out, "  self-test  passed"),
            None => writeln!(out, "  self-test  FAILED, so its bits may differ from the CPU's"),
        }?;
        for DeviceTest { name, schedule, verdict } in &self.tests {
            let outcome = match verdict {
                Verdict::Equal if lists_all => "equal to the CPU".into(),
                Verdict::Equal | Verdict::Refused(_) => continue,
                Verdict::Differs => "DIFFERS from the CPU".into(),
                Verdict::Error(error) => format!("FAILED: {error}"),
            };
            let schedule = schedule.map_or(String::new(), |schedule| schedule.to_string());
            writeln!(out, "    {schedule:10} {name:12} {outcome}")?;
        }
        self.costs.iter().try_for_each(|costs| show_costs(costs, out))
    }
}

fn show_costs(costs: &Costs, out: &mut impl Write) -> std::io::Result<()> {
    writeln!(out, "  costs")?;
    for (name, nanoseconds) in [
        ("dispatch", costs.dispatch_ns),
        ("encoding a dispatch", costs.encode_ns),
        ("workgroup barrier", costs.workgroup_barrier_ns),
        ("storage barrier", costs.storage_barrier_ns),
        ("load", costs.load_ns),
        ("scattered atomic", costs.scattered_atomic_ns),
        ("contended atomic", costs.contended_atomic_ns),
        ("readback", costs.readback_ns),
    ] {
        writeln!(out, "    {name:20} {nanoseconds:12.3} ns")?;
    }
    writeln!(out, "    {:20} {:12.3} GB/s", "memory bandwidth", costs.gigabytes_per_second)
}
