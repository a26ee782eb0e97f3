//! zstd, within a limit on memory. Each frame names a window, which the decoder holds whole.

use std::io::{self, BufReader, Read};

use indicatif::HumanBytes;
use zstd::stream::raw::{DParameter, Decoder, InBuffer, Operation, OutBuffer, WriteBuf};
use zstd::zstd_safe::{FrameHeaderStatus, get_frame_header};

const LONGEST_HEADER_BYTES: usize = 18;
/// The most that zstd allows. Its default is less than `zstd --long=31` asks for.
const WINDOW_LOG_MAX: u32 = if usize::BITS < 64 { 30 } else { 31 };

/// A window past `memory_bytes` is an error of the kind `QuotaExceeded`.
pub fn open(stream: impl Read, memory_bytes: u64) -> io::Result<impl Read> {
    let mut decoder = Decoder::new()?;
    decoder.set_parameter(DParameter::WindowLogMax(WINDOW_LOG_MAX))?;
    Ok(zstd::stream::zio::Reader::new(
        BufReader::new(stream),
        Bounded { decoder, header: Some(Vec::new()), memory_bytes },
    ))
}

struct Bounded {
    decoder: Decoder<'static>,
    /// The start of the frame, until its header is whole.
    header: Option<Vec<u8>>,
    memory_bytes: u64,
}

impl Operation for Bounded {
    fn run<C: WriteBuf + ?Sized>(&mut self, input: &mut InBuffer<'_>, out: &mut OutBuffer<'_, C>) -> io::Result<usize> {
        if let Some(mut header) = self.header.take() {
            header.extend(input.src[input.pos()..].iter().take(LONGEST_HEADER_BYTES));
            match get_frame_header(&header) {
                Ok(FrameHeaderStatus::Incomplete { .. }) => self.header = Some(header),
                Ok(FrameHeaderStatus::Complete(frame)) => self.admit(frame.windowSize.min(frame.frameContentSize))?,
                // The decoder names the damage.
                Err(_) => {}
            }
        }
        self.decoder.run(input, out)
    }

    fn reinit(&mut self) -> io::Result<()> {
        self.header = Some(Vec::new());
        self.decoder.reinit()
    }

    fn finish<C: WriteBuf + ?Sized>(&mut self, out: &mut OutBuffer<'_, C>, finished_frame: bool) -> io::Result<usize> {
        self.decoder.finish(out, finished_frame)
    }
}

impl Bounded {
    fn admit(&self, window_bytes: u64) -> io::Result<()> {
        if window_bytes <= self.memory_bytes {
            return Ok(());
        }
        let (size, enough) = (HumanBytes(window_bytes), window_bytes.div_ceil(1 << 20));
        let advice = format!("pass --memory {enough}MiB, or pipe it through `zstd -dc --long=31` and load `-`");
        let message = format!("its zstd window of {size} is more than --memory holds; {advice}");
        Err(io::Error::new(io::ErrorKind::QuotaExceeded, message))
    }
}
