//! The uniform that tells a launch what to do.

use bytemuck::{Pod, Zeroable};

use super::script::Script;
use crate::engine::Span;

/// When an entry point is launched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    Begin,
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
    /// 0 and 2, where no compiler can see them.
    zero,
    two,
    /// Those in use in this wave.
    trials,
    replicas,
    /// Counted within the submission.
    first_episode,
    end_episode,
    first_step,
    end_step,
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

    pub fn is_due(&self, when: When) -> bool {
        match when {
            When::Begin => self.begin != 0,
            When::Step => self.first_step < self.end_step,
            When::End => self.end != 0,
            When::Close => self.close != 0,
            _ => true,
        }
    }
}
