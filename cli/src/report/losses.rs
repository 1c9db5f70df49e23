//! What one node's sessions cost, with no moment counted twice.

use std::cmp::Reverse;

use jiff::Timestamp;
use kube::ResourceExt;
use sickbay_api::{
    Quarantine,
    quarantine::{Activity, Stretch},
};
use sickbay_core::account::stretches_of;

use super::range::Range;

/// A stretch of a session, or the part of it that counts.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub session: &'a Quarantine,
    pub range: Range,
    pub stretch: Stretch,
}

impl Piece<'_> {
    pub fn is_out(&self) -> bool {
        self.stretch.activity != Activity::InService
    }

    fn lone_gpu(&self) -> Option<&str> {
        let gpu = self.session.scope().and_then(|scope| scope.gpu.as_ref());
        self.stretch.lone_gpu.then(|| gpu.map_or("", |gpu| &gpu.pci))
    }

    /// Whether nothing of `other` is left to count beside this one.
    fn hides(&self, other: &Self) -> bool {
        !other.is_out() || self.lone_gpu().is_none() || self.lone_gpu() == other.lone_gpu()
    }
}

/// All of the session's stretches. That of an open one ends now.
pub fn pieces_of(session: &Quarantine, now: Timestamp) -> Vec<Piece<'_>> {
    let stretches = stretches_of(session);
    let end = session.status.as_ref().and_then(|status| status.closed_at).unwrap_or(now);
    let ends = stretches.iter().skip(1).map(|next| next.since.min(end)).chain([end]);
    let piece = |(stretch, until): (&Stretch, _)| Piece {
        session,
        range: Range { since: stretch.since, until },
        stretch: *stretch,
    };
    stretches.iter().zip(ends).map(piece).filter(|piece| piece.range.since < piece.range.until).collect()
}

/// The parts of one node's sessions that lie in `range`. Where sessions overlap, the time goes to the one that has most
/// of the node out, then to a fault, then to the one that came first.
pub fn counted<'a>(sessions: &[&'a Quarantine], range: Range, now: Timestamp) -> Vec<Piece<'a>> {
    let clip = |piece: Piece<'a>, range| Some(Piece { range: piece.range.within(range)?, ..piece });
    let mut pieces: Vec<_> =
        sessions.iter().flat_map(|it| pieces_of(it, now)).filter_map(|it| clip(it, range)).collect();
    pieces.sort_by_cached_key(|it| {
        (Reverse(it.is_out()), it.stretch.lone_gpu, it.stretch.planned, it.stretch.since, it.session.name_any())
    });
    let mut counted: Vec<Piece> = Vec::new();
    for piece in pieces {
        let mut left = vec![piece];
        for taken in counted.iter().filter(|taken| taken.range.within(piece.range).is_some() && taken.hides(&piece)) {
            let outside = [Range { until: taken.range.since, ..range }, Range { since: taken.range.until, ..range }];
            left = left.into_iter().flat_map(|piece| outside.map(|side| clip(piece, side))).flatten().collect();
        }
        counted.extend(left);
    }
    counted
}
