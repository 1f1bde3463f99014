//! Lets serde treat a long list of numbers as one block of bytes.

use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serializer};

pub fn serialize<T: Pod, S: Serializer>(words: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytemuck::cast_slice(words))
}

pub fn deserialize<'de, T: Pod, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    serde_bytes::ByteBuf::deserialize(deserializer).map(|bytes| bytemuck::pod_collect_to_vec(&bytes))
}
