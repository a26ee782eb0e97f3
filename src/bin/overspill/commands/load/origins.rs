//! Which line each document of this load came from, so that a conflict can name both lines.

use overspill::{Budget, Records, Scan};

use crate::failure::Result;

/// Documents mostly follow their lines one for one, so only stretches are kept. Those spill like any other records.
pub struct Origins {
    /// From a stretch's first number to the rest of it.
    earlier: Records,
    current: Stretch,
}

#[derive(Clone, Copy, Default)]
struct Stretch {
    first: u64,
    len: u64,
    file: u64,
    line: u64,
}

impl Origins {
    pub fn new(budget: &Budget) -> Result<Self> {
        Ok(Self { earlier: Records::new(budget)?, current: Stretch::default() })
    }

    /// Notes that the new document `number` came from `line` of the file at `file` in the list.
    #[inline]
    pub fn add(&mut self, number: u64, file: usize, line: u64) -> Result<()> {
        let (current, file) = (&mut self.current, file as u64);
        if (current.first + current.len, current.file, current.line + current.len) == (number, file, line) {
            current.len += 1;
            return Ok(());
        }
        let ended = std::mem::replace(current, Stretch { first: number, len: 1, file, line });
        if ended.len > 0 {
            let rest = [ended.len, ended.file, ended.line].map(u64::to_be_bytes);
            self.earlier.put(ended.first.to_be_bytes(), rest.as_flattened())?;
        }
        Ok(())
    }

    /// The file and line of document `number`, if this load added it.
    pub fn find(&self, number: u64) -> Result<Option<(usize, u64)>> {
        if let Some(origin) = self.current.origin(number) {
            return Ok(Some(origin));
        }
        let scan = Scan::all().reverse().after((number + 1).to_be_bytes()).limit(1);
        let Some(page) = self.earlier.snapshot()?.scan(scan).next().transpose()? else { return Ok(None) };
        Ok(page.iter().next().and_then(|record| {
            let first = u64::from_be_bytes(record.key().try_into().ok()?);
            let [len, file, line] = <[_; 3]>::try_from(record.value()?.as_chunks().0).ok()?.map(u64::from_be_bytes);
            Stretch { first, len, file, line }.origin(number)
        }))
    }
}

impl Stretch {
    fn origin(self, number: u64) -> Option<(usize, u64)> {
        let offset = number.checked_sub(self.first).filter(|offset| *offset < self.len)?;
        Some((self.file as usize, self.line + offset))
    }
}
