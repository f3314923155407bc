//! The search for the records that a server refuses without naming them.

use std::ops::Range;

/// Gives out pieces to try, in order. One that is refused is halved, until a record is refused alone.
pub(super) struct Halving {
    /// The last comes first.
    waiting: Vec<Range<usize>>,
    /// The end of a refused piece in which no record has been found yet. What is left of it need not be tried whole.
    refused_end: Option<usize>,
}

impl Halving {
    /// `is_refused` says that the records have been tried together already.
    pub fn of(records: Range<usize>, is_refused: bool) -> Self {
        Self { refused_end: is_refused.then_some(records.end), waiting: vec![records] }
    }

    pub fn next_piece(&mut self) -> Option<Range<usize>> {
        let mut piece = self.waiting.pop().filter(|piece| !piece.is_empty())?;
        if self.refused_end == Some(piece.end) && piece.len() > 1 {
            let middle = piece.start + piece.len().div_ceil(2);
            self.waiting.push(middle..piece.end);
            piece.end = middle;
        }
        Some(piece)
    }

    /// Takes back a piece that was refused. Returns its record if it has only one.
    pub fn narrow(&mut self, piece: Range<usize>) -> Option<usize> {
        self.refused_end = (piece.len() > 1).then_some(piece.end);
        if piece.len() == 1 {
            return Some(piece.start);
        }
        self.waiting.push(piece);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_record_is_either_taken_once_or_refused_alone_in_order() {
        for refused in 0..1 << 7 {
            let is_refused = |at: usize| refused >> at & 1 == 1;
            let mut search = Halving::of(0..7, refused != 0);
            let mut settled = Vec::new();
            while let Some(piece) = search.next_piece() {
                match piece.clone().any(is_refused) {
                    true => settled.extend(search.narrow(piece)),
                    false => settled.extend(piece),
                }
            }
            assert_eq!(settled, Vec::from_iter(0..7));
        }
    }
}
