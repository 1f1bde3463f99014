//! Reads tables of spikes as other simulators and recording systems save them.

use std::collections::HashMap;
use std::path::Path;

use super::column_file;
use super::columns::{Columns, Wanted};
use crate::error::{Error, Result};
use crate::model::{Input, Spike, SpikeTable, TimeUnit, natural_order};

const TIMES: [&str; 8] = ["time", "times", "t", "timestamp", "timestamps", "spike_time", "spike_times", "spiketime"];
const NEURONS: [&str; 17] = [
    "neuron",
    "neurons",
    "neuron_id",
    "sender",
    "senders",
    "id",
    "ids",
    "gid",
    "i",
    "cell",
    "unit",
    "unit_id",
    "cluster",
    "channel",
    "electrode",
    "node_id",
    "node_ids",
];

/// A heading such as `Spike time (ms)`, as `spike_time` and its unit.
fn split_unit(heading: &str) -> (String, Option<TimeUnit>) {
    let heading = heading.to_lowercase();
    let mut words = Vec::from_iter(heading.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()));
    let unit = match words.last().copied() {
        Some("s" | "sec" | "seconds") => Some(TimeUnit::S),
        Some("ms" | "msec" | "milliseconds") => Some(TimeUnit::Ms),
        Some("us" | "µs" | "μs" | "microseconds") => Some(TimeUnit::Us),
        _ => None,
    };
    words.truncate(words.len() - usize::from(unit.is_some()));
    (words.join("_"), unit)
}

fn alias(heading: &str) -> Option<&'static str> {
    let name = split_unit(heading).0;
    TIMES.contains(&&*name).then_some("time").or(NEURONS.contains(&&*name).then_some("neuron"))
}

/// `key` is that of the file's path, and `input` says what the file does not.
pub fn read(key: &str, path: &Path, bytes: &[u8], input: &Input, wanted: Wanted) -> Result<SpikeTable> {
    let wanted = Wanted {
        required: &["time", "neuron"],
        optional: &["sample"],
        alias: Some(alias),
        headings: input.columns.as_deref(),
        named: Some(("neuron", input.channels.is_some())),
        alone: (input.size == 1).then_some("time"),
        help: "add them, or give the input `columns = [\"time\", \"neuron\"]` in the file's order",
        ..wanted
    };
    let mut columns = column_file::read(path, bytes, wanted)?;
    let has_neurons = columns.names.contains(&"neuron");
    let is_headed = |name: &str| columns.heading(name).eq_ignore_ascii_case(name);
    let is_own_format = input.columns.is_none() && is_headed("time") && (is_headed("neuron") || !has_neurons);
    let unit = match (split_unit(columns.heading("time")).1, input.time_unit) {
        (Some(own), Some(given)) if own != given => {
            return Err(Error::at(key, format!("`time_unit` is not that of the column {:?}", columns.heading("time"))));
        }
        (None, None) if !is_own_format => {
            return Err(Error::at(key, format!("the unit of the times in {} is not known", path.display()))
                .help("add `time_unit = \"ms\"`, `\"s\"` or `\"us\"` to the input"));
        }
        (own, given) => own.or(given),
    };
    let samples = columns.take_whole("sample")?.into_iter().chain(std::iter::repeat(0));
    let is_single_precision = columns.is_single_precision("time");
    let times = columns.take("time").unwrap_or_default();
    let channels = channel_names(&columns, input);
    let neurons = if has_neurons { neurons(key, &mut columns, &channels, input)? } else { vec![0; times.len()] };
    let rows = neurons.into_iter().zip(times);
    let spike = |((neuron, time), sample)| Spike { sample, time: unit.unwrap_or(TimeUnit::Ms).to_ms(time), neuron };
    Ok(SpikeTable {
        spikes: rows.zip(samples).map(spike).collect(),
        samples: 0,
        unit_is_assumed: unit.is_none(),
        channels,
        is_single_precision,
        origin: columns.origin,
    })
}

/// Those that the input lists, or else those of the file in their natural order.
fn channel_names(columns: &Columns, input: &Input) -> Vec<String> {
    let mut found = Vec::from_iter(columns.labels.iter().flatten().cloned());
    found.sort_by_cached_key(|name| natural_order(name));
    input.channels.clone().unwrap_or(found)
}

fn neurons(key: &str, columns: &mut Columns, channels: &[String], input: &Input) -> Result<Vec<u32>> {
    let (ids, size) = (columns.take_whole("neuron")?, input.size as usize);
    let fault = |row: usize, message: String| Error::data(columns.origin.row(key, row), message);
    let Some(labels) = &columns.labels else {
        if input.channels.is_some() && !ids.is_empty() {
            return Err(Error::at(key, "`channels` lists names, but these neurons are numbers; give them as text"));
        }
        let Some(first) = input.first_id else { return Ok(ids) };
        let number = |(row, id): (usize, &u32)| {
            let outside =
                || fault(row, format!("the id {id} is not among the {size} from `first_id`, which is {first}"));
            id.checked_sub(first).filter(|number| *number < input.size).ok_or_else(outside)
        };
        return ids.iter().enumerate().map(number).collect();
    };
    if input.first_id.is_some() {
        return Err(Error::at(key, "its channels have names, so they take no `first_id`"));
    } else if channels.len() != size {
        let message = format!("{} channels have names, but `size` is {size}", channels.len());
        return Err(
            Error::at(key, message).help("set `size` to that, or list them all, the silent ones too, as `channels`")
        );
    }
    let places: HashMap<_, _> = channels.iter().zip(0..).collect();
    if let Some((name, _)) = channels.iter().zip(0..).find(|(name, place)| places[name] != *place) {
        return Err(Error::at(key, format!("`channels` lists {name:?} twice")));
    }
    let place = |(row, id): (usize, &u32)| {
        let name = &labels[*id as usize];
        places.get(name).copied().ok_or_else(|| fault(row, format!("the channel {name:?} is not among the `channels`")))
    };
    ids.iter().enumerate().map(place).collect()
}
