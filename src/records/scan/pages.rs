//! A scan as its caller holds it.

use std::fmt;
use std::iter::FusedIterator;

use super::page::Page;
use super::pager::{Deletions, Pager, Values};
use super::request::Scan;
use crate::budget::CancelToken;
use crate::error::Result;
use crate::records::space::Space;
use crate::records::view::View;

/// The pages of one scan, over a frozen view that later writes and rollbacks do not change.
///
/// It yields at least one page, and ends after a page with no resume key, at the scan's limit, or after an error.
/// The first page costs a seek in each spilled layer; after that, a page costs about as much as it holds.
///
/// For one record at a time, turn it into [`Items`](crate::Items), as [`Pages::pairs`] does.
#[must_use]
pub struct Pages<P = Page> {
    /// `None` once the scan has ended for good.
    pager: Option<Result<Pager>>,
    /// Whether the last page reached the end of the range, from where only a seek goes on.
    is_at_end: bool,
    convert: Box<dyn Fn(Page) -> Result<P> + Send + Sync>,
}

impl View {
    pub(crate) fn scan(&self, space: Space, scan: Scan, deletions: Deletions) -> Pages {
        Pages::new(self.pager(space, scan, deletions, Values::Copied), Ok)
    }
}

impl<P> Pages<P> {
    /// `convert` turns each page of raw records into what the caller gets.
    pub(crate) fn new(pager: Result<Pager>, convert: impl Fn(Page) -> Result<P> + Send + Sync + 'static) -> Self {
        Self { pager: Some(pager), is_at_end: false, convert: Box::new(convert) }
    }

    pub(crate) fn failed(error: crate::Error) -> Self {
        Self::new(Err(error), |_| unreachable!("a failed scan has no pages"))
    }

    /// Leaves deletions out of the pages that follow, so that they do not count toward the limit either.
    pub(crate) fn without_deletions(mut self) -> Self {
        if let Some(Ok(pager)) = &mut self.pager {
            pager.deletions = Deletions::Hidden;
        }
        self
    }

    /// Replaces the token that stops this scan. A scan starts with its store's token; one of a snapshot has none.
    pub fn set_cancel_token(&mut self, token: CancelToken) {
        if let Some(Ok(pager)) = &mut self.pager {
            pager.view.cancel = token;
        }
    }

    /// Makes the next page start at the first key that is not before `key`, in the scan's direction.
    ///
    /// `key` is of the kind that the scan's bounds are, and those bounds and its limit still hold. Going ahead costs a
    /// seek only in the layers that have keys on the way, and going back one in each. Once `next` has returned `None`
    /// or an error, it does nothing.
    pub fn seek(&mut self, key: impl AsRef<[u8]>) {
        if let Some(Ok(pager)) = &mut self.pager {
            pager.seek(key.as_ref());
            self.is_at_end = false;
        }
    }
}

impl<P> Iterator for Pages<P> {
    type Item = Result<P>;

    fn next(&mut self) -> Option<Result<P>> {
        let page = match self.pager.as_mut().filter(|_| !self.is_at_end) {
            Some(Ok(pager)) => pager.next_page().and_then(|page| {
                self.is_at_end = page.resume.is_none();
                Ok(((self.convert)(page)?, pager.has_reached_limit()))
            }),
            _ => return self.pager.take()?.err().map(Err),
        };
        self.pager.take_if(|_| !matches!(page, Ok((_, false))));
        Some(page.map(|(page, _)| page))
    }
}

impl<P> FusedIterator for Pages<P> {}

impl<P> fmt::Debug for Pages<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pages").field("ended", &(self.is_at_end || self.pager.is_none())).finish_non_exhaustive()
    }
}
