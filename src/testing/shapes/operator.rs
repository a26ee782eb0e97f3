//! A host's operator, which competes with the stores: for memory with a reservation, and for disk with a spill file.

use std::io::{Read, Seek, SeekFrom, Write};

use super::shape::{Room, mix};
use crate::testing::Choices;
use crate::{Error, MemoryReservation, Result, SpillFile};

pub(super) struct Operator {
    /// The file holds `mix` of each number below this.
    words: u64,
    held: Option<(MemoryReservation, SpillFile)>,
}

impl Operator {
    pub(super) fn choose(choices: &mut Choices<'_>) -> Self {
        Self { words: choices.pick(&[1, 5000, 150_000]), held: None }
    }

    /// With room for the frames' trailers.
    pub(super) fn stored_bytes(&self) -> u64 {
        9 * self.words + 16
    }

    pub(super) fn start(&mut self, room: &Room) -> Result<()> {
        let reservation = room.budget.reserve(room.memory_bytes / 8)?;
        let mut writer = SpillFile::create(&room.budget)?;
        let written = (0..self.words).try_for_each(|number| writer.write_all(&mix(number).to_le_bytes()));
        written.map_err(|error| error.downcast::<Error>().unwrap())?;
        self.held = Some((reservation, writer.finish()?));
        Ok(())
    }

    /// Its reader gets the memory that it has held.
    pub(super) fn check(self, choices: &mut Choices<'_>) {
        let (reservation, file) = self.held.unwrap();
        drop(reservation);
        let (mut reader, first, mut rest) = (file.reader().unwrap(), choices.below(self.words as usize) as u64, vec![]);
        reader.seek(SeekFrom::Start(8 * first)).and_then(|_| reader.read_to_end(&mut rest)).unwrap();
        assert!(rest.as_chunks().0.iter().copied().eq((first..self.words).map(|number| mix(number).to_le_bytes())));
    }
}
