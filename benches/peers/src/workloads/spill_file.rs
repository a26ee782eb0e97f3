//! An operator's own file: written once, a record at a time, and read back the same way.

use std::io::{BufReader, BufWriter, Read, Seek, Write};

use anyhow::Result;
use overspill::SpillFile;

use super::Bench;
use crate::catalog::{StoreName, Workload};
use crate::data::{Values, ascending_key};
use crate::stores;
use crate::tally::Tally;

const PLAIN_BUFFER_BYTES: usize = 256 << 10;

pub fn write_and_read(bench: &mut Bench) -> Result<()> {
    let (job, values) = (bench.job, bench.values);
    let budget = stores::overspill::budget(job)?;
    let mut clock = bench.start(Workload::SpillFile);
    let rows = clock.planned;
    // The file is kept until the clock has stopped, since Overspill would free it in the background.
    let (tally, _file): (_, Box<dyn Read>) = if job.store == StoreName::Write {
        let writer = BufWriter::with_capacity(PLAIN_BUFFER_BYTES, tempfile::tempfile_in(&job.dir)?);
        let mut file = write(writer, values, rows)?.into_inner()?;
        file.rewind()?;
        let mut reader = BufReader::with_capacity(PLAIN_BUFFER_BYTES, file);
        (read(&mut reader, rows)?, Box::new(reader))
    } else {
        let mut reader = write(SpillFile::create(&budget)?, values, rows)?.finish()?.reader()?;
        (read(&mut reader, rows)?, Box::new(reader))
    };
    clock.done = rows;
    let measurement = bench.stop(&clock, || None)?;
    tally.check((0..rows).map(|row| (ascending_key(row), values.long(row))))?;
    bench.submit(measurement)
}

fn write<W: Write>(mut file: W, values: Values, rows: u64) -> Result<W> {
    for row in 0..rows {
        file.write_all(&ascending_key(row))?;
        file.write_all(values.long(row))?;
    }
    Ok(file)
}

fn read(file: &mut impl Read, rows: u64) -> Result<Tally> {
    let (mut tally, mut key, mut value) = (Tally::default(), [0; 9], [0; 200]);
    for _ in 0..rows {
        file.read_exact(&mut key)?;
        file.read_exact(&mut value)?;
        tally.add(&key, &value);
    }
    Ok(tally)
}
