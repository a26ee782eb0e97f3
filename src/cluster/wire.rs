//! The messages between clients and a shard's owner, on the subject `NAME.shard.s0042`.
//!
//! ```text
//! request = version 1, u64 root ID, kind, ...        reply = version 1, kind, ...
//! 0 get:    strict, key                              0 value:   optional value
//! 1 page:   strict, flags, start, [end], limit       1 page:    changes, optional resume key
//! 2 stage:  upload ID, index, changes                2 staged   3 applied   4 conflict: index   5 forgotten
//! 3 commit: request ID, conditions, changes          6 unstaged
//! 4 commit: request ID, conditions, upload ID, parts 7 retry: text   8 failed: error kind, text
//! ```

use super::Consistency;
use super::changes::{Changes, check_limits, page_of, put_optional, read_optional};
use super::shard::{RequestId, Verdict};
use crate::codec::{Reader, put_bytes, put_varint};
use crate::error::{Error, ErrorKind, Result};
use crate::publish::Shard;
use crate::records::KeyRange;
use crate::{Page, Scan};

const VERSION: u8 = 1;
/// The kinds of error that keep their kind on the way to a client. Any other becomes the first.
const ERROR_KINDS: [ErrorKind; 8] = {
    use ErrorKind::*;
    [Io, InvalidInput, TooLarge, OutOfMemory, TempQuota, DiskFull, Corrupt, UnsupportedFormat]
};

pub(crate) fn shard_subject(cluster: &str, shard: Shard) -> String {
    format!("{cluster}.shard.{shard}")
}

#[derive(Debug)]
pub(crate) enum Request {
    Read(Consistency, Read),
    /// One part of a large transaction. Parts come in order.
    Stage {
        upload: RequestId,
        index: u64,
        changes: Changes,
    },
    Commit {
        id: RequestId,
        conditions: Changes,
        body: Body,
    },
}

#[derive(Debug)]
pub(crate) enum Read {
    Get(Vec<u8>),
    Page(Scan),
}

#[derive(Clone, Debug)]
pub(crate) enum Body {
    Inline(Changes),
    Staged { upload: RequestId, parts: u64 },
}

#[derive(Debug)]
pub(crate) enum Reply {
    Value(Option<Vec<u8>>),
    Page(Page),
    Staged,
    Verdict(Verdict),
    /// Not the owner, too busy, or the outcome is unknown: send the same request again.
    Retry(String),
    /// This copy of the request changed nothing.
    Failed(ErrorKind, String),
}

impl Request {
    pub(crate) fn encode(&self, root: u64) -> Vec<u8> {
        let mut out = [&[VERSION][..], &root.to_le_bytes()].concat();
        match self {
            Self::Read(consistency, Read::Get(key)) => {
                out.extend([0, (*consistency == Consistency::Strict).into()]);
                put_bytes(&mut out, key);
            }
            Self::Read(consistency, Read::Page(scan)) => {
                let (KeyRange { start, end }, reverse) =
                    (scan.remaining_range(), scan.direction != Scan::all().direction);
                out.extend([1, (*consistency == Consistency::Strict).into(), reverse.into()]);
                put_bytes(&mut out, &start);
                put_optional(&mut out, end.as_deref());
                put_varint(&mut out, scan.limit.unwrap_or(u64::MAX));
            }
            Self::Stage { upload, index, changes } => {
                out.push(2);
                out.extend(upload.0);
                put_varint(&mut out, *index);
                changes.write(&mut out);
            }
            Self::Commit { id, conditions, body } => {
                out.push(if matches!(body, Body::Inline(_)) { 3 } else { 4 });
                out.extend(id.0);
                conditions.write(&mut out);
                match body {
                    Body::Inline(changes) => changes.write(&mut out),
                    Body::Staged { upload, parts } => {
                        out.extend(upload.0);
                        put_varint(&mut out, *parts);
                    }
                }
            }
        }
        out
    }

    pub(crate) fn decode(bytes: &[u8], root: u64) -> Result<Self> {
        let mut reader = Reader::new(bytes, "a request");
        check_version(&mut reader)?;
        if u64::from_le_bytes(reader.array()?) != root {
            return Err(Error::invalid("the worker uses another store than the client first found in this cluster"));
        }
        let checked = |reader: &mut Reader| {
            let changes = Changes::read(reader)?;
            changes.iter().try_for_each(check_limits)?;
            Ok::<_, Error>(changes)
        };
        let request = match reader.byte()? {
            kind @ (0 | 1) => {
                let consistency = if reader.flags(1)? == 1 { Consistency::Strict } else { Consistency::Stale };
                let read =
                    if kind == 0 { Read::Get(reader.bytes()?.to_vec()) } else { Read::Page(read_scan(&mut reader)?) };
                Self::Read(consistency, read)
            }
            2 => Self::Stage {
                upload: RequestId(reader.array()?),
                index: reader.varint()?,
                changes: checked(&mut reader)?,
            },
            kind @ (3 | 4) => Self::Commit {
                id: RequestId(reader.array()?),
                conditions: checked(&mut reader)?,
                body: match kind {
                    3 => Body::Inline(checked(&mut reader)?),
                    _ => Body::Staged { upload: RequestId(reader.array()?), parts: reader.varint()? },
                },
            },
            _ => return Err(reader.damaged("is of an unknown kind")),
        };
        reader.finish().map(|()| request)
    }
}

fn check_version(reader: &mut Reader) -> Result<()> {
    match reader.byte()? {
        VERSION => Ok(()),
        other => {
            let message = format!("a message has version {other} of the protocol, and this release speaks {VERSION}");
            Err(Error::new(ErrorKind::UnsupportedFormat, message))
        }
    }
}

fn read_scan(reader: &mut Reader) -> Result<Scan> {
    let scan = if reader.flags(1)? == 1 { Scan::all().reverse() } else { Scan::all() };
    let range = KeyRange { start: reader.bytes()?.to_vec(), end: read_optional(reader)?.map(<[u8]>::to_vec) };
    Ok(Scan { range, ..scan }.limit(reader.varint()?))
}

impl Reply {
    pub(crate) fn failed(error: &Error) -> Self {
        Self::Failed(error.kind(), error.to_string())
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = vec![VERSION];
        match self {
            Self::Value(value) => {
                out.push(0);
                put_optional(&mut out, value.as_deref());
            }
            Self::Page(page) => {
                out.push(1);
                Changes::from_iter(page.iter().map(|record| (record.key(), record.value()))).write(&mut out);
                put_optional(&mut out, page.resume());
            }
            Self::Staged => out.push(2),
            Self::Verdict(Verdict::Applied) => out.push(3),
            Self::Verdict(Verdict::Conflict(index)) => {
                out.push(4);
                put_varint(&mut out, (*index).into());
            }
            Self::Verdict(Verdict::Forgotten) => out.push(5),
            Self::Verdict(Verdict::Unstaged) => out.push(6),
            Self::Retry(reason) => {
                out.push(7);
                put_bytes(&mut out, reason.as_bytes());
            }
            Self::Failed(kind, message) => {
                out.extend([8, ERROR_KINDS.iter().position(|known| known == kind).unwrap_or(0) as u8]);
                put_bytes(&mut out, message.as_bytes());
            }
        }
        out
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes, "a worker's reply");
        check_version(&mut reader)?;
        let reply = match reader.byte()? {
            0 => Self::Value(read_optional(&mut reader)?.map(<[u8]>::to_vec)),
            1 => Self::Page(page_of(Changes::read(&mut reader)?.iter(), read_optional(&mut reader)?)),
            2 => Self::Staged,
            3 => Self::Verdict(Verdict::Applied),
            4 => Self::Verdict(Verdict::Conflict(reader.varint()?)),
            5 => Self::Verdict(Verdict::Forgotten),
            6 => Self::Verdict(Verdict::Unstaged),
            7 => Self::Retry(reader.text()?.into()),
            8 => {
                let kind = ERROR_KINDS.get(usize::from(reader.byte()?)).copied().unwrap_or(ErrorKind::Io);
                Self::Failed(kind, reader.text()?.into())
            }
            _ => return Err(reader.damaged("is of an unknown kind")),
        };
        reader.finish().map(|()| reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes() -> Changes {
        Changes::from_iter([(&b"k"[..], Some(&b"v"[..])), (b"", None)])
    }

    const CHANGES: &[u8] = b"\x07\x01k\x01\x01v\0\0";

    /// Whatever is cut short or has another version is refused, and no other damage panics.
    fn check_damage(bytes: &[u8], decode: impl Fn(&[u8]) -> Result<()>) {
        assert_eq!(decode(&[&[2], &bytes[1..]].concat()).unwrap_err().kind(), ErrorKind::UnsupportedFormat);
        for at in 0..bytes.len() {
            assert!(decode(&bytes[..at]).is_err());
            let _ = decode(&[&bytes[..at], &[0xff], &bytes[at + 1..]].concat());
        }
    }

    #[test]
    fn requests_keep_their_subject_and_their_bytes() {
        assert_eq!(shard_subject("orders", Shard::new(42)), "orders.shard.s0042");
        let (id, upload) = (RequestId([5; 24]), RequestId([6; 24]));
        let commit = |body| Request::Commit { id, conditions: Changes::default(), body };
        let scan = Scan::prefix("a").reverse().after("ab").limit(3);
        let requests: [(_, &[&[u8]]); _] = [
            (Request::Read(Consistency::Stale, Read::Get(b"k".to_vec())), &[b"\0\0\x01k"]),
            (Request::Read(Consistency::Strict, Read::Page(scan)), &[b"\x01\x01\x01\x01a\x01\x02ab\x03"]),
            (Request::Stage { upload, index: 300, changes: changes() }, &[&[2], &upload.0, b"\xac\x02", CHANGES]),
            (commit(Body::Inline(changes())), &[&[3], &id.0, &[0], CHANGES]),
            (commit(Body::Staged { upload, parts: 2 }), &[&[4], &id.0, &[0], &upload.0, &[2]]),
        ];
        for (request, body) in requests {
            let bytes = [&b"\x01\x07\0\0\0\0\0\0\0"[..], &body.concat()].concat();
            assert_eq!(request.encode(7), bytes);
            assert_eq!(Request::decode(&bytes, 7).unwrap().encode(7), bytes);
            assert!(Request::decode(&bytes, 8).unwrap_err().to_string().contains("another store"));
            check_damage(&bytes, |bytes| Request::decode(bytes, 7).map(drop));
        }
    }

    #[test]
    fn replies_keep_their_bytes() {
        use ErrorKind::*;
        let mut replies = vec![
            (Reply::Value(None), vec![0, 0]),
            (Reply::Value(Some(b"v".to_vec())), b"\0\x01\x01v".to_vec()),
            (Reply::Page(page_of(changes().iter(), Some(b"k"))), [&[1], CHANGES, b"\x01\x01k"].concat()),
            (Reply::Staged, vec![2]),
            (Reply::Verdict(Verdict::Applied), vec![3]),
            (Reply::Verdict(Verdict::Conflict(9)), vec![4, 9]),
            (Reply::Verdict(Verdict::Forgotten), vec![5]),
            (Reply::Verdict(Verdict::Unstaged), vec![6]),
            (Reply::Retry("why".into()), b"\x07\x03why".to_vec()),
        ];
        let kinds = [Io, InvalidInput, TooLarge, OutOfMemory, TempQuota, DiskFull, Corrupt, UnsupportedFormat];
        replies.extend((0..).zip(kinds).map(|(code, kind)| (Reply::Failed(kind, String::new()), vec![8, code, 0])));
        for (reply, body) in replies {
            let bytes = [vec![1], body].concat();
            assert_eq!(reply.encode(), bytes);
            assert_eq!(Reply::decode(&bytes).unwrap().encode(), bytes);
            check_damage(&bytes, |bytes| Reply::decode(bytes).map(drop));
        }
    }
}
