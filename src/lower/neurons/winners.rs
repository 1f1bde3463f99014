//! Takes a population's `winners`, and gives the fields and the code of k-winners-take-all in an episode. Each winner bars
//! its own map and its neighbourhood.

use crate::equations::{Arithmetic, Op, Value};
use crate::error::{Error, Result};
use crate::ir::{Announcement, FieldId, GroupId, Role, Slot, TRIAL, Table};
use crate::lower::allocator::Allocator;
use crate::lower::compiler::Compiler;
use crate::model::{Population, WinnerTakeAll, Winners};

/// The shift and the bits of the row, column and map in a neuron's tag. The top bit keeps a tag from being 0.
const PARTS: [(u32, u32); 3] = [(21, 10), (11, 10), (0, 11)];

pub struct KWinners {
    pub announcement: Announcement,
    settings: Winners,
    /// A mask.
    barred: FieldId,
    /// The winners so far.
    wins: FieldId,
}

impl KWinners {
    pub fn new(allocator: &mut Allocator, name: &str, population: &Population, group: GroupId) -> Result<Option<Self>> {
        let Some(settings) = population.winners else { return Ok(None) };
        let key = format!("populations.{name}.winners");
        let fits = |shape: &[u32; 3]| shape.iter().zip(PARTS).all(|(length, (_, bits))| *length <= 1 << bits);
        let Some([_, width, maps]) = population.shape.filter(fits) else {
            return Err(Error::at(key, "the population needs a `shape`, of at most [1024, 1024, 2048]"));
        };
        if population.winner_take_all != WinnerTakeAll::Off || settings.count == 0 {
            return Err(Error::at(key, "give a `count` of at least 1, and no `winner_take_all`"));
        }
        let tag = |neuron: u32| {
            let place = [neuron / maps / width, neuron / maps % width, neuron % maps];
            place.into_iter().zip(PARTS).fold(1 << 31, |tag, (part, (shift, _))| tag | part << shift)
        };
        let tags =
            allocator.coefficient(group, Table::from_fn(1, population.size as usize, |_, neuron| tag(neuron as u32)));
        let announcement =
            Announcement { tags, winner: allocator.field(format!("{name}.winner"), TRIAL, Role::Internal) };
        let [barred, wins] =
            ["barred", "wins"].map(|what| allocator.field(format!("{name}.{what}"), group, Role::Internal));
        Ok(Some(Self { announcement, settings, barred, wins }))
    }

    pub fn state(&self) -> [FieldId; 2] {
        [self.barred, self.wins]
    }

    /// Takes note of the last step's winner, and returns the mask of the neurons that may no longer fire.
    pub fn barred(&self, compiler: &mut Compiler) -> Value {
        let [own, winner, barred, wins] = [self.announcement.tags, self.announcement.winner, self.barred, self.wins]
            .map(|field| compiler.load(field));
        let tape = &mut compiler.tape;
        let (zero, step) = (tape.constant(0), tape.load(Slot::Step));
        let (has_begun, has_tag) = (tape.op(Op::IntLess, zero, step), tape.op(Op::IntLess, zero, winner));
        let has_won = tape.op(Op::And, has_begun, has_tag);
        let radius = self.settings.radius.min(1 << 10);
        let [row, column, map] = [0, 1, 2].map(|axis| {
            let ((shift, bits), reach) = (PARTS[axis], if axis < 2 { radius } else { 0 });
            let [own, winner] = [own, winner].map(|tag| {
                let shifted = tape.with_bits(Op::ShiftRight, tag, shift);
                tape.with_bits(Op::And, shifted, (1 << bits) - 1)
            });
            let start = tape.with_bits(Op::IntSub, winner, reach);
            let offset = tape.op(Op::IntSub, own, start);
            tape.with_bits(Op::IntLess, offset, 2 * reach + 1)
        });
        let is_near = tape.op(Op::And, row, column);
        let is_rival = tape.op(Op::Or, is_near, map);
        let is_beaten = tape.op(Op::And, has_won, is_rival);
        let (barred, wins) = (tape.op(Op::Or, barred, is_beaten), tape.op(Op::IntSub, wins, has_won));
        let last = tape.constant(self.settings.count - 1);
        let is_over = tape.op(Op::IntLess, last, wins);
        compiler.store(self.barred, barred);
        compiler.store(self.wins, wins);
        compiler.tape.op(Op::Or, barred, is_over)
    }
}
