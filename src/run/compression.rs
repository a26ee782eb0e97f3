//! zstd for frames, and the choice of when it pays.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use zstd::zstd_safe::{CCtx, DCtx};

use crate::budget::{Budget, Compression};
use crate::error::{Error, Result};

const AUTO_LEVEL: i32 = -1;
/// While zstd is off, one frame in this many is compressed anyway, to learn what it would save.
const SAMPLE_EVERY: u32 = 512;
/// Shorter writes mostly measure the system call.
const LEAST_TIMED_BYTES: usize = 32 << 10;

pub(super) struct Compressor {
    budget: Budget,
    setting: Compression,
    active: bool,
    frames: u32,
    context: Option<CCtx<'static>>,
    output: Vec<u8>,
    saved_bytes: usize,
    spent: Duration,
}

impl Compressor {
    pub(super) fn new(budget: &Budget, setting: Compression) -> Self {
        let mut compressor = Self {
            budget: budget.clone(),
            setting,
            active: false,
            frames: 0,
            context: None,
            output: Vec::new(),
            saved_bytes: 0,
            spent: Duration::ZERO,
        };
        compressor.decide();
        compressor
    }

    pub(super) fn is_active(&self) -> bool {
        self.active
    }

    /// `plain`, or something shorter that [`decompress`] turns back into it.
    #[inline]
    pub(super) fn shrink<'a>(&'a mut self, plain: &'a [u8]) -> &'a [u8] {
        self.frames += 1;
        let level = match self.setting {
            Compression::Zstd(level) => level,
            Compression::Auto if self.active || self.frames % SAMPLE_EVERY == 16 => AUTO_LEVEL,
            _ => return plain,
        };
        self.output.clear();
        self.output.reserve(zstd::zstd_safe::compress_bound(plain.len()));
        let context = self.context.get_or_insert_with(|| {
            // The first use sets up tables, which must not count as the cost of every frame.
            let mut context = CCtx::create();
            let _ = context.compress(&mut self.output, plain, level);
            context
        });
        let started = Instant::now();
        let shorter = context.compress(&mut self.output, plain, level).ok().filter(|&len| len < plain.len());
        self.spent += started.elapsed();
        self.saved_bytes += shorter.map_or(0, |len| plain.len() - len);
        if shorter.is_some() { &self.output } else { plain }
    }

    /// Learns from one write to the disk.
    pub(super) fn note_write(&mut self, bytes: usize, took: Duration) {
        if self.setting != Compression::Auto {
            return;
        }
        let counters = self.budget.counters();
        if bytes >= LEAST_TIMED_BYTES {
            // Averaged as time for each byte: a disk that stalls now and then is a slow disk.
            blend(&counters.disk_bytes_per_second, per_second(bytes, took), |old, new| 8.0 / (7.0 / old + 1.0 / new));
        }
        if !self.spent.is_zero() {
            let speed = per_second(std::mem::take(&mut self.saved_bytes), std::mem::take(&mut self.spent));
            blend(&counters.zstd_saved_bytes_per_second, speed, |old, new| (3.0 * old + new) / 4.0);
        }
        self.decide();
    }

    fn decide(&mut self) {
        let counters = self.budget.counters();
        let disk = counters.disk_bytes_per_second.load(Relaxed);
        let quota = self.budget.settings().temp_limit_bytes;
        self.active = match self.setting {
            Compression::None => false,
            Compression::Zstd(_) => true,
            Compression::Auto => {
                (disk > 0 && disk < counters.zstd_saved_bytes_per_second.load(Relaxed))
                    || quota.is_some_and(|quota| self.budget.temp_room_bytes() <= quota / 2)
            }
        };
    }
}

fn per_second(bytes: usize, took: Duration) -> f64 {
    (bytes as f64 / took.as_secs_f64().max(1e-9)).max(1.0)
}

fn blend(average: &AtomicU64, sample: f64, mix: impl Fn(f64, f64) -> f64) {
    let old = average.load(Relaxed);
    average.store(if old == 0 { sample } else { mix(old as f64, sample) } as u64, Relaxed);
}

/// Fills `plain` from the `packed_len` bytes that `read_packed` provides.
pub(super) fn decompress(
    packed_len: usize,
    read_packed: impl FnOnce(&mut [u8]) -> Result<()>,
    plain: &mut [u8],
) -> Result<()> {
    thread_local! {
        static STATE: RefCell<(DCtx<'static>, Vec<u8>)> = RefCell::new((DCtx::create(), Vec::new()));
    }
    STATE.with_borrow_mut(|(context, packed)| {
        packed.resize(packed_len, 0);
        read_packed(packed)?;
        match context.decompress(plain, packed) {
            Ok(len) if len == plain.len() => Ok(()),
            _ => Err(Error::corrupt("a block does not decompress")),
        }
    })
}
