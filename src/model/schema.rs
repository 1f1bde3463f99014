//! The JSON Schema of model files, for the types that read themselves in a way of their own.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::connect::{ConnectTable, NAMED};
use super::neuron::{SYNAPSE_KINDS, SynapseTable};
use super::value::ValueTable;
use super::{Connect, Data, Model, Synapse, Value, WinnerTakeAll};

/// The schema with which editors complete and check model files.
pub fn json_schema() -> String {
    format!("{:#}\n", SchemaSettings::draft07().into_generator().into_root_schema_for::<Model>().to_value())
}

macro_rules! schema {
    ($name:ident $(<$parameter:ident>)?, $generator:ident => $($json:tt)*) => {
        impl$(<$parameter>)? JsonSchema for $name$(<$parameter>)? {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                json_schema!({ $($json)* })
            }
        }
    };
}

schema!(Data<T>, _generator => "type": "string", "description": "The path of a data file.");
schema!(WinnerTakeAll, _generator => "enum": [false, true, "reset_all"]);
schema!(Connect, generator => "anyOf": [{ "enum": NAMED }, generator.subschema_for::<ConnectTable>()]);
schema!(Synapse, generator => "anyOf": [{ "enum": SYNAPSE_KINDS[..2] }, generator.subschema_for::<SynapseTable>()]);
schema!(Value, generator => "anyOf": [
    { "type": "number" },
    generator.subschema_for::<Vec<f64>>(),
    generator.subschema_for::<ValueTable>(),
]);
