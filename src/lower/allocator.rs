//! Takes requests for groups, fields and timed words, and gives their ids. It only ever grows.
//!
//! Checkpoints store fields by name and in this order, so the order of the requests is part of their format.

use crate::ir::{Field, FieldId, Group, GroupId, GroupKind, Kernel, Role, Slot, Table, TimedWord};

pub struct Allocator {
    pub groups: Vec<Group>,
    pub fields: Vec<Field>,
    /// What fields hold before the first episode.
    pub initial: Vec<(FieldId, Table<u32>)>,
    /// The kernels that run before each episode.
    pub resets: Vec<Kernel>,
    pub timed: Vec<TimedWord>,
    /// Whether any kernel draws random numbers.
    pub has_noise: bool,
    /// The entries of `initial` that are coefficients, which several tapes may share.
    coefficients: Vec<usize>,
}

impl Allocator {
    /// Starts with the group [`TRIAL`](crate::ir::TRIAL), and the timed words that every plan has.
    pub fn new(timed: Vec<TimedWord>) -> Self {
        Self {
            groups: vec![Group { size: 1, kind: GroupKind::Trial, follows_source: false }],
            fields: Vec::new(),
            initial: Vec::new(),
            resets: Vec::new(),
            timed,
            has_noise: false,
            coefficients: Vec::new(),
        }
    }

    pub fn group(&mut self, size: usize, kind: GroupKind) -> GroupId {
        self.groups.push(Group { size, kind, follows_source: false });
        GroupId(self.groups.len() - 1)
    }

    pub fn field(&mut self, name: String, group: GroupId, role: Role) -> FieldId {
        self.fields.push(Field { name, group, role });
        FieldId(self.fields.len() - 1)
    }

    /// A field that follows from the plan, and starts with `words`.
    pub fn setting(&mut self, name: String, group: GroupId, words: Table<u32>) -> FieldId {
        let field = self.field(name, group, Role::Setting);
        self.initial.push((field, words));
        field
    }

    /// A field that holds `words` and never changes.
    pub fn coefficient(&mut self, group: GroupId, words: Table<u32>) -> FieldId {
        let mut known = self.coefficients.iter().map(|&index| &self.initial[index]);
        if let Some((field, _)) = known.find(|(field, table)| self.fields[*field].group == group && *table == words) {
            return *field;
        }
        self.coefficients.push(self.initial.len());
        self.setting(format!("coefficient.{}", self.coefficients.len()), group, words)
    }

    /// A word that the host works out for each episode.
    pub fn timed_word(&mut self, word: TimedWord) -> Slot {
        self.timed.push(word);
        Slot::Timed(self.timed.len() - 1)
    }

    /// The number of elements of a field in one trial.
    pub fn size_of(&self, field: FieldId) -> usize {
        self.groups[self.fields[field].group].size
    }
}
