//! Refusing a folder on a mount that caches "no such file".
//!
//! A former owner would not see its successor's fence, and a takeover would not see a newer checkpoint.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::publish::objects::Address;

/// Only Linux lists its mounts here.
const MOUNTS: &str = "/proc/self/mountinfo";

pub(crate) fn check_mount(store: &Address) -> Result<()> {
    match store {
        Address::Folder(path) => check(path, &String::from_utf8_lossy(&fs::read(MOUNTS).unwrap_or_default())),
        Address::S3 { .. } => Ok(()),
    }
}

struct Mount<'a> {
    point: PathBuf,
    kind: &'a str,
    options: &'a str,
}

impl<'a> Mount<'a> {
    /// `ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - KIND SOURCE OPTIONS`
    fn parse(line: &'a str) -> Option<Self> {
        let (place, system) = line.split_once(" - ")?;
        let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
        let point = place.split(' ').nth(4)?.to_owned();
        let point = escapes.iter().fold(point, |point, (escape, plain)| point.replace(escape, plain));
        let mut system = system.split(' ');
        Some(Self { point: point.into(), kind: system.next()?, options: system.nth(1)? })
    }

    fn caches_absence(&self) -> bool {
        let is_cure = |option| matches!(option, "lookupcache=pos" | "lookupcache=positive" | "lookupcache=none");
        matches!(self.kind, "nfs" | "nfs4") && !self.options.split(',').any(is_cure)
    }
}

fn check(store: &Path, mounts: &str) -> Result<()> {
    let above = mounts.lines().filter_map(Mount::parse).filter(|mount| store.starts_with(&mount.point));
    // Of several at one point, the last hides the others.
    match above.max_by_key(|mount| mount.point.as_os_str().len()).filter(Mount::caches_absence) {
        None => Ok(()),
        Some(mount) => Err(Error::invalid(format!(
            "the store {} is on NFS, which caches \"no such file\", so commits could be lost: \
             mount {} with lookupcache=positive",
            store.display(),
            mount.point.display()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nfs_is_refused_unless_it_asks_the_server_about_missing_files() {
        let mounts = "\
            21 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n\
            30 21 0:40 / /mnt/a rw shared:9 - autofs systemd-1 rw,fd=5\n\
            31 30 0:41 / /mnt/a rw,relatime shared:10 - nfs4 nas:/a rw,vers=4.2,hard\n\
            32 31 8:2 / /mnt/a/disk rw - xfs /dev/sdb rw\n\
            33 21 0:42 / /mnt/b rw - nfs4 nas:/b rw,vers=4.2,lookupcache=pos,addr=192.0.2.1\n\
            34 21 0:43 / /mnt/c rw - nfs nas:/c rw,vers=3,lookupcache=none\n\
            35 21 0:44 / /mnt/my\\040share rw - nfs nas:/d rw,vers=3\n\
            junk\n";
        for store in ["/data", "/mnt/ab", "/mnt/a/disk/store", "/mnt/b/store", "/mnt/c"] {
            check(Path::new(store), mounts).unwrap();
        }
        for (store, point) in [("/mnt/a/store", "/mnt/a"), ("/mnt/my share/store", "/mnt/my share")] {
            let error = check(Path::new(store), mounts).unwrap_err().to_string();
            assert!(error.contains(&format!("mount {point} with lookupcache=positive")), "{error}");
        }
    }
}
