//! A population as the model describes it, with the connections onto it.

use crate::lower::synapses::connections::Connection;
use crate::model;

#[derive(Clone, Copy)]
pub struct PopulationSpec<'a> {
    pub index: usize,
    pub name: &'a str,
    pub settings: &'a model::Population,
    pub incoming: &'a [&'a Connection],
}
