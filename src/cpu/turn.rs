//! Lists each node's out-edges, or all its edges, in the form that in-edges have.
//!
//! The edges are first put in order of id. A stable sort by node then leaves each row in that
//! order, as the rows of in-edges are.

use super::csr;
use super::group::{Grouped, group_by_row};
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::Buffer;
use crate::runtime::parallel::{self, in_pieces};
use crate::runtime::simd::prefetch;

/// For each node: the far ends of its edges, and their ids.
pub(crate) type Listed<O, I> = Grouped<O, I, O>;

/// The source and the destination of each edge id, from valid in-edges.
pub(crate) fn ends_by_id<O: Id, I: Id>(
    indptr: &[O],
    sources: &[I],
    ids: Option<&[O]>,
) -> Result<[Buffer<I>; 2]> {
    csr::validate(indptr, sources.len())?;
    let destinations: Buffer<I> = csr::expand(indptr)?;
    let Some(ids) = ids else { return Ok([Buffer::copy_of(sources)?, destinations]) };
    let mut ends = [Buffer::zeroed(ids.len())?, Buffer::zeroed(ids.len())?];
    parallel::for_each(ends.iter_mut().zip([sources, &destinations]), |(by_id, values)| {
        let by_id = &mut by_id[..];
        in_pieces(0..ids.len(), |piece| {
            for at in piece {
                ids.get(at + 32).inspect(|later| prefetch(by_id, later.index()));
                if let Some(place) = by_id.get_mut(ids[at].index()) {
                    *place = values[at];
                }
            }
            Ok(())
        })
    })?;
    Ok(ends)
}

pub(crate) fn out_edges<O: Id, I: Id>(
    [sources, destinations]: [&[I]; 2],
    num_sources: usize,
) -> Result<Listed<O, I>> {
    group_by_row(("indices", sources), (num_sources, "nodes"), |id| (destinations[id], O::of(id)))
}

/// The in-edges and out-edges together, and for each entry whether it is an out-edge. A self-loop
/// is listed once, as an in-edge.
pub(crate) fn all_edges<O: Id, I: Id>(
    [sources, destinations]: [&[I]; 2],
    num_nodes: usize,
) -> Result<(Listed<O, I>, Buffer<u8>)> {
    // Entry `2 * id` is at the destination, and the next at the source. The second entry of a
    // self-loop goes to an extra row, which is then cut off.
    let mut rows = Buffer::<i64>::new(2 * sources.len())?;
    parallel::zip_chunks(sources, rows.as_chunks_mut().0, |first, sources, rows| {
        for ((rows, &source), &destination) in
            rows.iter_mut().zip(sources).zip(&destinations[first..])
        {
            let far = if source == destination { num_nodes as i64 } else { source.wide() };
            *rows = [destination.wide(), far];
        }
        Ok(())
    })?;
    let entry = |at: usize| ([sources, destinations][at % 2][at / 2], O::of(at));
    let mut listed: Listed<O, I> =
        group_by_row(("indices", &rows), (num_nodes + 1, "nodes"), entry)?;
    drop(rows);
    let len = listed.indptr[num_nodes].index();
    listed.indptr.resize(num_nodes + 1)?;
    listed.first.resize(len)?;
    listed.second.resize(len)?;

    let mut is_outgoing = Buffer::new(len)?;
    let chunk = parallel::LIGHT_CHUNK;
    let tasks = listed.second.chunks_mut(chunk).zip(is_outgoing.chunks_mut(chunk));
    parallel::for_each(tasks, |(entries, flags)| {
        for (entry, flag) in entries.iter_mut().zip(flags) {
            (*entry, *flag) = (O::of(entry.index() / 2), (entry.index() % 2) as u8);
        }
        Ok(())
    })?;
    Ok((listed, is_outgoing))
}
