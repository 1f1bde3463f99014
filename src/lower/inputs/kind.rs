//! Takes an input's keys, and gives the kind of its data, or refuses keys that do not go together.

use crate::error::{Error, Result};
use crate::model::{Code, Input, Model};

/// Where an input's data comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InputKind {
    Spikes,
    Raster,
    Events,
    Values,
    Wave,
    Images,
    Features,
    Feed,
    Poisson,
}

impl InputKind {
    /// Those whose key is given. A sound input has exactly one.
    pub fn all_of(input: &Input) -> Vec<Self> {
        let kinds = [
            (Self::Spikes, input.spikes.is_some()),
            (Self::Raster, input.raster.is_some()),
            (Self::Events, input.events.is_some()),
            (Self::Values, input.values.is_some()),
            (Self::Wave, input.wave.is_some()),
            (Self::Images, input.images.is_some()),
            (Self::Features, input.features.is_some()),
            (Self::Feed, input.feed.is_some()),
            (Self::Poisson, input.poisson.is_some() && input.values.is_none() && input.wave.is_none()),
        ];
        kinds.into_iter().filter_map(|(kind, is_given)| is_given.then_some(kind)).collect()
    }

    /// Its key in a model file.
    pub fn key(self) -> &'static str {
        match self {
            Self::Spikes => "spikes",
            Self::Raster => "raster",
            Self::Events => "events",
            Self::Values => "values",
            Self::Wave => "wave",
            Self::Images => "images",
            Self::Features => "features",
            Self::Feed => "feed",
            Self::Poisson => "poisson",
        }
    }

    pub fn has_file(self) -> bool {
        !matches!(self, Self::Wave | Self::Feed | Self::Poisson)
    }
}

/// Returns the input's kind.
pub fn check_keys(model: &Model, key: &str, input: &Input) -> Result<InputKind> {
    let [kind] = InputKind::all_of(input)[..] else {
        let kinds = "`spikes`, `raster`, `events`, `poisson`, `values`, `wave`, `images`, `features` and `feed`";
        return Err(
            Error::at(key, format!("give exactly one of {kinds}")).help("`poisson` may join `values` or `wave`")
        );
    };
    let (is_spikes, is_array) = (
        matches!(kind, InputKind::Spikes | InputKind::Raster | InputKind::Events),
        matches!(kind, InputKind::Images | InputKind::Features),
    );
    let code = is_array.then(|| input.code.unwrap_or(Code::Rate));
    let (is_rate, is_latency) = (code == Some(Code::Rate), code == Some(Code::Latency));
    let has_samples = is_spikes || is_array || kind == InputKind::Values;
    let can_crop = has_samples && (!is_array || input.range.is_some() || input.per_trial);
    const ARRAYS: &str = "`images` or `features`";
    for (option, is_given, is_allowed, owner) in [
        ("crop", input.crop, can_crop, "`spikes`, `raster`, `events`, `values`, a `range` or `per_trial`"),
        ("window", input.window.is_some(), is_spikes || is_latency, "`spikes`, `raster`, `events` or a latency code"),
        ("sensor", input.sensor.is_some(), kind == InputKind::Events, "`events`"),
        (
            "time_unit",
            input.time_unit.is_some(),
            matches!(kind, InputKind::Spikes | InputKind::Events),
            "`spikes` or `events`",
        ),
        ("columns", input.columns.is_some(), kind == InputKind::Spikes || is_array, "`spikes`, `images` or `features`"),
        (
            "first_id",
            input.first_id.is_some(),
            kind == InputKind::Spikes && input.channels.is_none(),
            "numbered `spikes`",
        ),
        ("channels", input.channels.is_some(), kind == InputKind::Spikes, "`spikes`"),
        ("interval", input.interval.is_some(), kind == InputKind::Values, "`values`"),
        (
            "amplitude",
            input.amplitude.is_some(),
            input.is_analog() && kind != InputKind::Feed,
            "analog values of its own",
        ),
        ("range", input.range.is_some(), is_array, ARRAYS),
        ("tuning", input.tuning.is_some(), is_array, ARRAYS),
        ("filter", input.filter.is_some(), is_array, ARRAYS),
        ("code", input.code.is_some(), is_array, ARRAYS),
        ("max_rate", input.max_rate.is_some(), is_rate, "`images` or `features` in a rate code"),
        ("total_rate", input.total_rate.is_some(), is_rate, "`images` or `features` in a rate code"),
        ("cutoff", input.cutoff.is_some(), is_latency, "a latency code"),
        ("per_trial", input.per_trial, has_samples, "samples"),
        ("cycle", input.cycle, has_samples, "samples"),
    ] {
        if is_given && !is_allowed {
            return Err(Error::at(format!("{key}.{option}"), format!("only an input with {owner} takes it")));
        }
    }
    if is_rate && input.max_rate.is_some() == input.total_rate.is_some() {
        return Err(Error::at(key, "a rate code needs exactly one of `max_rate` and `total_rate`")
            .help("`max_rate` is the rate of a white pixel, and `total_rate` that of a whole image"));
    } else if input.cutoff.is_some_and(|cutoff| !(0.0..1.0).contains(&cutoff)) {
        return Err(Error::at(format!("{key}.cutoff"), "must be from 0 to just under 1"));
    } else if input.per_trial && model.trials.is_none() {
        return Err(Error::at(
            format!("{key}.per_trial"),
            "the model has one trial, so only the first sample would play",
        )
        .help("set `trials` to the number of samples"));
    }
    Ok(kind)
}
