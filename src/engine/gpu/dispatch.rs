//! The uniform that tells a launch what to do.

use bytemuck::{Pod, Zeroable};

use super::script::Script;
use crate::engine::Span;

/// When an entry point is launched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    Begin,
    /// Before the first steps of a round, to get ahead of the neurons.
    Lead,
    Step,
    End,
    Close,
    /// It loops over episodes and steps by itself.
    Always,
    Draw,
    Fork,
    Join,
}

/// Declares the struct once for both languages.
macro_rules! uniform {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        #[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
        #[repr(C)]
        pub struct Dispatch {
            $($(#[$doc])* pub $field: u32,)*
        }

        impl Dispatch {
            pub fn declaration() -> String {
                concat!("struct Dispatch { ", $(stringify!($field), ": u32, ",)* "}\n").into()
            }
        }
    };
}

uniform! {
    /// Those in use in this wave.
    trials,
    replicas,
    /// Counted within the submission.
    first_episode,
    end_episode,
    first_step,
    end_step,
    /// In a launch that only gets ahead, the launches until the neurons start on those steps.
    lag,
    /// As in [`Span`].
    begin,
    end,
    close,
    /// The steps of the whole submission.
    span_first_step,
    span_steps,
    frames_at,
}

impl Dispatch {
    /// The words from one to the next in their buffer: the alignment that every device accepts.
    pub const STRIDE: usize = 64;

    /// For the part `launch` of a submission. The wave's own words are left at zero.
    pub fn new(submission: &Span, launch: &Span, replicas: usize, script: &Script) -> Self {
        let first_episode = (launch.first - submission.first) as u32;
        Self {
            replicas: replicas as u32,
            first_episode,
            end_episode: first_episode + launch.episodes.len() as u32,
            first_step: launch.steps.start,
            end_step: launch.steps.end,
            begin: launch.begin.into(),
            end: launch.end.into(),
            close: launch.close.into(),
            span_first_step: submission.steps.start,
            span_steps: submission.steps.len() as u32,
            frames_at: script.frames_at as u32,
            ..Self::default()
        }
    }

    /// Itself, after those that get `lead` windows ahead if it has the first steps of its round.
    pub fn with_lead_in(self, lead: usize) -> impl Iterator<Item = Self> {
        let is_first = self.first_step == self.span_first_step && self.first_step < self.end_step;
        let lead = if is_first { lead as u32 } else { 0 };
        (0..=lead).rev().map(move |lag| {
            let [begin, end, close] = [(self.begin, lead), (self.end, 0), (self.close, 0)]
                .map(|(flag, due_at)| if lag == due_at { flag } else { 0 });
            Self { lag, begin, end, close, ..self }
        })
    }

    pub fn is_due(&self, when: When) -> bool {
        match when {
            When::Begin => self.begin != 0,
            When::Lead => self.lag > 0,
            When::Step => self.lag == 0 && self.first_step < self.end_step,
            When::End => self.end != 0,
            When::Close => self.close != 0,
            _ => true,
        }
    }
}
