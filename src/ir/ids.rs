//! The numbers by which the parts of a plan name its fields and groups.

use std::ops::{Index, IndexMut};

/// A place in [`Plan::fields`](super::Plan::fields), and in any list with an entry for each field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldId(pub usize);

/// A place in [`Plan::groups`](super::Plan::groups), and in any list with an entry for each group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(pub usize);

/// The group with one element in each trial. Every tape may read its fields.
pub const TRIAL: GroupId = GroupId(0);

macro_rules! index_by {
    ($id:ty: $($list:ty),*) => {$(
        impl<T> Index<$id> for $list {
            type Output = T;

            #[inline(always)]
            fn index(&self, id: $id) -> &T {
                &self[id.0]
            }
        }

        impl<T> IndexMut<$id> for $list {
            #[inline(always)]
            fn index_mut(&mut self, id: $id) -> &mut T {
                &mut self[id.0]
            }
        }
    )*};
}

index_by!(FieldId: Vec<T>, [T]);
index_by!(GroupId: Vec<T>, [T]);
