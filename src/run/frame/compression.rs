//! zstd for frames, and the choice of when it pays.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use zstd::zstd_safe::{CCtx, DCtx};

use crate::budget::{Budget, Compression, TempUse};
use crate::error::{Error, Result};

const AUTO_LEVEL: i32 = -1;
/// While zstd is off and the disk is slow, it is tried on the first frames of so many, to learn what it would save.
const TRIAL_EVERY_FRAMES: u64 = 4096;
/// A lone frame, small and with cold caches, makes zstd look several times slower than it is.
const TRIAL_FRAMES: u64 = 24;
const WARMING_FRAMES: u64 = 4;
/// zstd seldom saves bytes faster than this.
const FAST_DISK_BYTES_PER_SECOND: u64 = 512 << 20;
/// Shorter writes mostly measure the system call.
const LEAST_TIMED_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Frequency {
    Never,
    InTrials,
    Always,
}

pub(super) struct Compressor {
    budget: Budget,
    setting: Compression,
    frequency: Frequency,
    frames: u64,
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
            frequency: Frequency::Never,
            frames: budget.speeds().frames.load(Relaxed),
            context: None,
            output: Vec::new(),
            saved_bytes: 0,
            spent: Duration::ZERO,
        };
        compressor.decide();
        compressor
    }

    pub(super) fn is_active(&self) -> bool {
        self.frequency == Frequency::Always
            || (self.frequency == Frequency::InTrials && self.frames % TRIAL_EVERY_FRAMES < TRIAL_FRAMES)
    }

    /// `plain`, or something shorter that [`decompress`] turns back into it.
    #[inline]
    pub(super) fn shrink<'a>(&'a mut self, plain: &'a [u8]) -> &'a [u8] {
        let (is_active, is_warm) = (self.is_active(), self.frames % TRIAL_EVERY_FRAMES >= WARMING_FRAMES);
        self.frames += u64::from(self.frequency != Frequency::Never);
        if !is_active {
            return plain;
        }
        self.shrink_now(plain, is_warm)
    }

    /// As [`Compressor::shrink`], whatever the setting. What it saves is noted if it `is_measured`.
    pub(super) fn shrink_now<'a>(&'a mut self, plain: &'a [u8], is_measured: bool) -> &'a [u8] {
        let level = if let Compression::Zstd(level) = self.setting { level } else { AUTO_LEVEL };
        self.output.clear();
        self.output.reserve(zstd::zstd_safe::compress_bound(plain.len()));
        let context = self.context.get_or_insert_with(CCtx::create);
        let started = Instant::now();
        let shorter = context.compress(&mut self.output, plain, level).ok().filter(|&len| len < plain.len());
        if is_measured {
            self.spent += started.elapsed();
            self.saved_bytes += shorter.map_or(0, |len| plain.len() - len);
        }
        if shorter.is_some() { &self.output } else { plain }
    }

    /// Learns from one write to the disk.
    pub(super) fn note_write(&mut self, bytes: usize, took: Duration) {
        if self.setting != Compression::Auto {
            return;
        }
        let speeds = self.budget.speeds();
        speeds.frames.fetch_max(self.frames, Relaxed);
        if bytes >= LEAST_TIMED_BYTES {
            // Averaged as time for each byte: a disk that stalls now and then is a slow disk.
            blend(&speeds.disk_bytes_per_second, per_second(bytes, took), |old, new| 8.0 / (7.0 / old + 1.0 / new));
        }
        if !self.spent.is_zero() {
            let speed = per_second(std::mem::take(&mut self.saved_bytes), std::mem::take(&mut self.spent));
            blend(&speeds.zstd_saved_bytes_per_second, speed, |old, new| (3.0 * old + new) / 4.0);
        }
        self.decide();
    }

    fn decide(&mut self) {
        let speeds = self.budget.speeds();
        let disk = speeds.disk_bytes_per_second.load(Relaxed);
        let quota = self.budget.quota_bytes();
        let is_short_of_room = || quota.is_some_and(|quota| self.budget.temp_room_bytes(TempUse::Merge) <= quota / 2);
        self.frequency = match self.setting {
            Compression::None => Frequency::Never,
            Compression::Zstd(_) => Frequency::Always,
            Compression::Auto if is_short_of_room() => Frequency::Always,
            Compression::Auto if !(1..FAST_DISK_BYTES_PER_SECOND).contains(&disk) => Frequency::Never,
            Compression::Auto if disk < speeds.zstd_saved_bytes_per_second.load(Relaxed) => Frequency::Always,
            Compression::Auto => Frequency::InTrials,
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

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 100 frames are compressed after each of two writes of a MiB that took this long.
    fn compressed_frames(write_time: Duration) -> [usize; 2] {
        let mut compressor = Compressor::new(&Budget::default(), Compression::Auto);
        [(); 2].map(|()| {
            compressor.note_write(1 << 20, write_time);
            (0..100).filter(|_| compressor.shrink(&[7; 8192]).len() < 8192).count()
        })
    }

    #[test]
    fn auto_tries_zstd_on_a_slow_disk_and_keeps_it_but_never_tries_it_on_a_fast_one() {
        assert_eq!(compressed_frames(Duration::from_secs(3600)), [TRIAL_FRAMES as usize, 100]);
        assert_eq!(compressed_frames(Duration::from_micros(100)), [0, 0]);
    }
}
