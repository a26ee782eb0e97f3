//! Drops a job's own files from the page cache, and no others.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

/// The kernel skips pages that are busy at that moment.
const ATTEMPTS: usize = 20;

/// Evicts every file under `dir` but `spared`, nameless ones included. No other thread may be mapping or unmapping them.
pub fn evict(dir: &Path, spared: &Path) -> Result<()> {
    let (dir, spared) = (dir.canonicalize()?, spared.canonicalize()?);
    let is_ours = |path: &Path| path.starts_with(&dir) && path != spared;
    ensure!(!is_in_memory(&File::open(&dir)?)?, "{} is on tmpfs: give --dir a folder on a disk", dir.display());
    let files = files(&dir, &is_ours)?;
    for mapping in mappings(&is_ours)? {
        if files.contains_key(&mapping.inode) { mapping.advise(libc::MADV_DONTNEED)? } else { mapping.page_out()? }
    }
    for file in files.values() {
        file.sync_data()?;
        // SAFETY: the descriptor is open, and the call takes no pointer.
        let code = unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, 0, libc::POSIX_FADV_DONTNEED) };
        ensure!(code == 0, "cannot evict a file: {}", io::Error::from_raw_os_error(code));
    }
    Ok(())
}

fn is_in_memory(file: &File) -> io::Result<bool> {
    // SAFETY: `statfs` holds only integers, for which zero is valid.
    let mut about: libc::statfs = unsafe { std::mem::zeroed() };
    // SAFETY: the descriptor is open, and `about` outlives the call.
    checked(unsafe { libc::fstatfs(file.as_raw_fd(), &mut about) })?;
    Ok(about.f_type == libc::TMPFS_MAGIC)
}

/// The files that have a name or a descriptor, by inode.
fn files(dir: &Path, is_ours: &dyn Fn(&Path) -> bool) -> Result<BTreeMap<u64, File>> {
    let (mut paths, mut files) = (vec![dir.to_owned()], BTreeMap::new());
    for entry in fs::read_dir("/proc/self/fd")? {
        let link = entry?.path();
        if fs::read_link(&link).is_ok_and(|target| is_ours(&target)) && link.is_file() {
            paths.push(link);
        }
    }
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            let children = fs::read_dir(&path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
            paths.extend(children.into_iter().filter(|child| is_ours(child)));
            continue;
        }
        match File::open(&path) {
            Ok(file) => drop(files.insert(file.metadata()?.ino(), file)),
            // A store may still be deleting what it has compacted.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => bail!("cannot open {}: {error}", path.display()),
        }
    }
    Ok(files)
}

/// A shared mapping of a file in this process.
struct Mapping {
    start: *mut libc::c_void,
    len: usize,
    inode: u64,
}

fn mappings(is_ours: &dyn Fn(&Path) -> bool) -> Result<Vec<Mapping>> {
    let mut mappings = Vec::new();
    for line in fs::read_to_string("/proc/self/maps")?.lines() {
        let fields: Vec<&str> = line.splitn(6, ' ').collect();
        if let [range, access, _, _, inode, path] = fields[..]
            && access.starts_with('r')
            && access.ends_with('s')
            && is_ours(Path::new(path.trim_start()))
        {
            let (start, end) = range.split_once('-').context("a mapping has no range")?;
            let (start, end) = (usize::from_str_radix(start, 16)?, usize::from_str_radix(end, 16)?);
            mappings.push(Mapping { start: start as *mut libc::c_void, len: end - start, inode: inode.parse()? });
        }
    }
    Ok(mappings)
}

impl Mapping {
    /// Evicts a file that only this mapping can reach.
    fn page_out(&self) -> Result<()> {
        // SAFETY: the range is mapped, and syncing changes none of its bytes.
        checked(unsafe { libc::msync(self.start, self.len, libc::MS_SYNC) })?;
        for _ in 0..ATTEMPTS {
            // The kernel pages out only what this process has touched.
            for offset in self.cached_offsets()? {
                // SAFETY: the page is in a readable mapping, and within the file since it is cached.
                unsafe { self.start.cast::<u8>().add(offset).read_volatile() };
            }
            self.advise(libc::MADV_PAGEOUT)?;
            if self.cached_offsets()?.len() * page_bytes() <= self.len / 100 {
                return Ok(());
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        bail!("the kernel keeps a file of {} bytes in the page cache", self.len)
    }

    fn cached_offsets(&self) -> io::Result<Vec<usize>> {
        let mut pages = vec![0_u8; self.len.div_ceil(page_bytes())];
        // SAFETY: `pages` has a byte for each page of the range.
        checked(unsafe { libc::mincore(self.start, self.len, pages.as_mut_ptr()) })?;
        let offsets = (0..self.len).step_by(page_bytes());
        Ok(offsets.zip(pages).filter(|(_, state)| state & 1 == 1).map(|(offset, _)| offset).collect())
    }

    fn advise(&self, advice: libc::c_int) -> io::Result<()> {
        // SAFETY: the mapping is shared, so a page that is dropped comes back from the file unchanged.
        checked(unsafe { libc::madvise(self.start, self.len, advice) })
    }
}

fn page_bytes() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn checked(code: libc::c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use memmap2::Mmap;

    use super::*;

    #[test]
    fn named_and_nameless_files_are_evicted_and_the_spared_one_stays() {
        // Beside the test program, since the temp folder may be in memory.
        let dir = tempfile::tempdir_in(std::env::current_exe().unwrap().parent().unwrap()).unwrap();
        let create = |name| File::create_new(dir.path().join(name)).unwrap();
        let maps = [create("named"), tempfile::tempfile_in(&dir).unwrap(), create("spared")].map(|mut file| {
            file.write_all(&vec![7; 4 << 20]).unwrap();
            // SAFETY: the file is this test's alone.
            unsafe { Mmap::map(&file) }.unwrap()
        });
        evict(dir.path(), &dir.path().join("spared")).unwrap();
        let is_mostly_cached = maps.each_ref().map(|map| {
            let mapping = Mapping { start: map.as_ptr().cast_mut().cast(), len: map.len(), inode: 0 };
            mapping.cached_offsets().unwrap().len() * page_bytes() > map.len() / 2
        });
        assert_eq!(is_mostly_cached, [false, false, true]);
        assert!(maps.iter().all(|map| map[..] == vec![7; 4 << 20]));
    }
}
