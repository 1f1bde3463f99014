//! The structs that describe a plan to the kernels. Each is defined once, and gives both its declaration in WGSL and
//! its values as WGSL constants.

use std::fmt;

/// A type that WGSL has too.
trait Value {
    const TYPE: &str;

    fn literal(&self) -> String;
}

impl Value for usize {
    const TYPE: &str = "u32";

    fn literal(&self) -> String {
        format!("{self}u")
    }
}

impl Value for bool {
    const TYPE: &str = "bool";

    fn literal(&self) -> String {
        self.to_string()
    }
}

macro_rules! structs {
    ($($(#[$about:meta])* struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* })*) => {
        $(
            $(#[$about])*
            #[derive(Clone, Copy, Default)]
            pub struct $name {
                $($(#[$doc])* pub $field: $type,)*
            }

            impl Value for $name {
                const TYPE: &str = stringify!($name);

                fn literal(&self) -> String {
                    format!("{}({})", Self::TYPE, [$(self.$field.literal()),*].join(", "))
                }
            }

            impl fmt::Display for $name {
                fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    f.write_str(&self.literal())
                }
            }
        )*

        pub fn declarations() -> String {
            let fields = [$((stringify!($name), [$([stringify!($field), ": ", <$type>::TYPE].concat()),*].join(", "))),*];
            fields.map(|(name, fields)| format!("struct {name} {{ {fields} }}\n")).concat()
        }
    };
}

structs! {
    /// `size` words for each lane, from word `start * lanes` of a buffer.
    struct Region {
        start: usize,
        size: usize,
        /// Further copies, which follow it, so that each step of a window has its own.
        spares: usize,
        /// Its register, while a kernel holds it there, or 0.
        held: usize,
        /// Its place in workgroup memory, or 0, and the words that a workgroup has of it.
        nearby: usize,
        nearby_size: usize,
    }

    /// Spikes or analog values on their way from a source to its projections.
    struct Source {
        size: usize,
        /// Unlike a channel of an input, a neuron sends one spike at most.
        is_population: bool,
        /// What each neuron sends in this step.
        latest: Region,
        /// A ring of the same for the last steps; empty if no projection has a delay.
        history: Region,
        /// A ring of lists of the neurons that fired; empty if no projection walks them.
        lists: Region,
        lengths: Region,
    }

    /// The neurons that compete to fire.
    struct Contest {
        v: Region,
        crossed: Region,
        fired: Region,
        /// The highest bid, and the complement of the winner's index. Both are 0 while no neuron has crossed.
        best: Region,
        resets_all: bool,
        /// Each neuron's tag, and the word that gets the winner's. Both may be empty.
        tags: Region,
        winner: Region,
    }

    /// The geometry of a convolution.
    struct Convolution {
        /// Of the source.
        height: usize,
        width: usize,
        channels: usize,
        target_height: usize,
        target_width: usize,
        /// Zero for a projection that is not a convolution.
        kernel: usize,
        stride: usize,
        padding: usize,
    }

    /// The sparse wiring of a run of branches. Each `_at` is a place in the buffer `commons`.
    struct Csr {
        first_branch: usize,
        /// Zero for a projection that is not sparse.
        branches: usize,
        /// The number of different delays, and their list.
        delays: usize,
        delays_at: usize,
        /// How many of them are shorter than two windows.
        short_delays: usize,
        starts_at: usize,
        targets_at: usize,
        /// Two targets share a word.
        narrow: bool,
        /// How many invocations split a branch, or a column, between them.
        width: usize,
        /// The synapses by target: where each target's start, and a branch and a synapse for each.
        columns_at: usize,
        entries_at: usize,
        /// Where each branch's part for each slice of targets starts.
        parts_at: usize,
        slices: usize,
    }

    /// A shard of a projection: a matrix onto a run of targets, or a run of sparse branches. In the kernels, `column`
    /// counts from its first target, and `synapse` from its first weight.
    struct Synapses {
        source: Source,
        /// The shortest.
        delay: usize,
        first_target: usize,
        columns: usize,
        first_synapse: usize,
        /// There is no synapse from a neuron to itself.
        lateral: bool,
        /// Source i has one synapse, onto target i.
        is_diagonal: bool,
        matrix: Region,
        /// The two further words of each synapse.
        low_words: Region,
        high_words: Region,
        convolution: Convolution,
        /// All trials share the weights.
        is_common: bool,
        csr: Csr,
        /// Whether the workgroup that fires a spike delivers what arrives of it in the next window.
        senders_deliver: bool,
        /// How many invocations split a list of spikes between them.
        shares: usize,
        /// What each branch delivers; empty if that is just its spikes.
        amounts: Region,
        /// The power of two that turns a weight into a whole number.
        scale: Region,
        /// An integer of two words for each target.
        sums: Region,
        received: Region,
    }

    /// As [`crate::ir::OnSpikes`].
    struct OnSpikes {
        /// The population that the synapses end on.
        targets: Source,
        arrived: Region,
        acts_on_arrival: bool,
        /// May be empty.
        source_factor: Region,
    }
}

impl Region {
    /// Whether the kernel that runs the steps keeps it out of its buffer.
    #[cfg(feature = "cli")]
    pub fn has_home(&self) -> bool {
        self.held > 0 || self.nearby > 0
    }
}
