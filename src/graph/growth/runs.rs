//! The added edges in the order that a call samples them: a few runs, each much shorter than the
//! last.
//!
//! A call sorts the edges that no run has yet, and merges them into the short runs. The versions
//! that follow one another form a *line*, and pass their runs on through it. That works even when
//! the next version was made before this one was sampled, as in a server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arc_swap::ArcSwap;
use indexmap::IndexMap;
use tch::Tensor;

use super::Growth;
use crate::cpu::recent::{Entry, Recent};
use crate::graph::Graph;
use crate::graph::attribute::flattened;
use crate::graph::direction::{Direction, Followed};
use crate::graph::indexes::node_times::NodeTimes;
use crate::graph::indexes::time_keys::{checked_keys, keys_among};
use crate::graph::indexes::timeline::earlier_if_tied;
use crate::graph::relation::Relation;
use crate::runtime::error::Result;
use crate::runtime::memory;
use crate::runtime::parallel::in_pieces;
use crate::runtime::tensor::Array;

/// A run is at least so many times as long as the next. More means fewer runs to search, and more
/// copying.
const RATIO: usize = 32;

#[derive(Clone, Default)]
struct Runs {
    list: Vec<Arc<Recent>>,
    /// The base's times of the far and the near ends. A write to those outdates the runs.
    node_times: [Option<Arc<NodeTimes>>; 2],
}

/// By edge type, direction and time attribute.
type ByUse = ArcSwap<IndexMap<(usize, Direction, Option<String>), Runs>>;

#[derive(Default)]
struct Line {
    /// The position of its latest version.
    last: AtomicUsize,
    longest: ByUse,
}

/// The runs that one version has made, and those of its line.
#[derive(Default)]
pub(super) struct KnownRuns {
    own: ByUse,
    line: Arc<Line>,
    position: usize,
}

impl KnownRuns {
    /// Those of a version that follows this one. A second such version has other edges under the
    /// same ids, so it starts a new line, with the runs that are this version's own.
    pub(super) fn next(&self) -> Self {
        let (position, order) = (self.position + 1, Ordering::AcqRel);
        let line = match self.line.last.compare_exchange(
            self.position,
            position,
            order,
            Ordering::Acquire,
        ) {
            Ok(_) => Arc::clone(&self.line),
            Err(_) => {
                Arc::new(Line { last: position.into(), longest: self.own.load_full().into() })
            }
        };
        Self { own: ArcSwap::default(), line, position }
    }
}

impl Runs {
    fn end(&self) -> usize {
        self.list.last().map_or(0, |run| run.edge_ids.end)
    }

    fn is_like(&self, other: &Self) -> bool {
        let address = |times: &Option<Arc<NodeTimes>>| times.as_ref().map(Arc::as_ptr);
        self.node_times.iter().map(address).eq(other.node_times.iter().map(address))
    }

    fn push(&mut self, mut run: Recent) -> Result<()> {
        while let Some(last) = self.list.pop_if(|it| it.edge_ids.len() < RATIO * run.edge_ids.len())
        {
            run = last.merged(&run)?;
        }
        self.list.push(Arc::new(run));
        Ok(())
    }
}

/// One edge type's additions, as a call follows them.
struct Following<'a> {
    growth: &'a Growth,
    base: &'a Graph,
    followed: Followed,
    /// The base's edges, turned that way.
    edges: &'a Relation,
    time: Option<&'a str>,
}

impl Growth {
    /// The runs of one type's added edges. There are none to be had if an edge's time depends on
    /// other edges, as in a mirror, or if some edge is earlier than its source.
    pub(super) fn recent(
        &self,
        base: &Graph,
        followed: Followed,
        time: Option<&str>,
    ) -> Result<Option<Vec<Arc<Recent>>>> {
        let Followed { edge_type, direction } = followed;
        let stored = &base.relations[edge_type];
        let turned =
            (direction != Direction::In).then(|| stored.turned(direction, None)).transpose()?;
        let (edges, mut runs) = (turned.as_deref().unwrap_or(stored), Runs::default());
        let end = stored.num_edges + self.edges[edge_type].len;
        if let Some(name) = time {
            let is_undated = end > 0 && !stored.attributes.contains_key(name);
            if is_undated && stored.may_mirror(&base.relations, name) {
                return Ok(None);
            }
            let far = base.nodes[edges.source].times(name)?;
            if far.is_some()
                && matches!(
                    base.timeline((followed, edges), name, far.as_ref())?,
                    Some((_, Some(_)))
                )
            {
                return Ok(None);
            }
            let near = edges.role.sees_ties().then(|| base.nodes[edges.destination].times(name));
            runs.node_times = [far, near.transpose()?.flatten()];
        }
        if end == stored.num_edges {
            return Ok(Some(Vec::new()));
        }

        let (key, caches) = (
            (edge_type, direction, time.map(str::to_owned)),
            [&self.runs.own, &self.runs.line.longest],
        );
        for cache in caches {
            if let Some(known) = cache.load().get(&key).filter(|known| known.is_like(&runs)) {
                runs.list =
                    known.list.iter().take_while(|it| it.edge_ids.end <= end).cloned().collect();
                break;
            }
        }
        if runs.end() < end {
            let following = Following { growth: self, base, followed, edges, time };
            let Some(run) = following.sorted(runs.end().max(stored.num_edges)..end, &runs)? else {
                return Ok(None);
            };
            runs.push(run)?;
            for cache in caches {
                cache.rcu(|known| {
                    let mut known = IndexMap::clone(known);
                    if known.get(&key).is_none_or(|it| it.end() < end || !it.is_like(&runs)) {
                        known.insert(key.clone(), runs.clone());
                    }
                    known
                });
            }
        }
        Ok(Some(runs.list))
    }
}

impl Following<'_> {
    /// The edges that have these ids, which are the last, as one run.
    fn sorted(&self, ids: std::ops::Range<usize>, like: &Runs) -> Result<Option<Recent>> {
        let Self { growth, base, followed: Followed { edge_type, direction }, edges, time } = *self;
        let stored = &base.relations[edge_type];
        let column = |at| growth.edges[edge_type].column(at, ids.start - stored.num_edges);
        let (src, dst, name) = (column(0)?, column(1)?, time.unwrap_or_default());
        let own = time.and_then(|name| stored.attributes.get_index_of(name)).map(|at| {
            checked_keys(&format!("edge attribute '{name}'"), &flattened(&column(2 + at)?)?)
        });
        let own = own.transpose()?;
        let sides = match direction {
            Direction::In => vec![(&dst, &src)],
            Direction::Out => vec![(&src, &dst)],
            Direction::Both => vec![(&dst, &src), (&src, &dst)],
        };
        let (mut entries, mut kept) = (Vec::new(), (false, false));
        memory::reserve(&mut entries, sides.len() * ids.len())?;
        for (side, (near, far)) in sides.into_iter().enumerate() {
            let (mut keys, mut end_keys) = (own.as_ref().map(|it| it.1.shallow_clone()), None);
            if like.node_times[0].is_some() {
                let values = growth.node_times(base, edges.source, name, far)?;
                let (_, of_sources) = checked_keys(&format!("node attribute '{name}'"), &values)?;
                if let Some((kind, keys)) = &own {
                    if keys_among(*kind, &values)?.f_gt_tensor(keys)?.f_any()?.f_int64_value(&[])?
                        != 0
                    {
                        return Ok(None);
                    }
                } else if like.node_times[1].is_some() {
                    let of_rows = growth.node_times(base, edges.destination, name, near)?;
                    end_keys = Some(earlier_if_tied(&of_sources, &values, &of_rows)?);
                    keys = Some(of_sources);
                } else {
                    keys = Some(of_sources);
                }
            }
            kept = (keys.is_some(), end_keys.is_some());
            list(
                [Some(near), keys.as_ref(), Some(far), end_keys.as_ref()],
                ids.start,
                side > 0,
                &mut entries,
            )?;
        }
        let num_rows = edges.num_destinations + growth.nodes[edges.destination].len;
        Recent::new(ids, (&entries, num_rows), kept, base.is_wide()?).map(Some)
    }
}

/// Appends an entry for each edge, from its row, its key, its far end and its key for the end of a
/// period.
fn list(
    columns: [Option<&Tensor>; 4],
    first_id: usize,
    skips_loops: bool,
    out: &mut Vec<Entry>,
) -> Result<()> {
    let mut arrays = [None, None, None, None];
    for (array, column) in arrays.iter_mut().zip(columns) {
        *array = column.map(|values| Array::vector("the new edges", values)).transpose()?;
    }
    let mut columns = [None; 4];
    for (column, array) in columns.iter_mut().zip(&arrays) {
        *column = array.as_ref().map(Array::ids).transpose()?;
    }
    in_pieces(0..columns[0].map_or(0, |rows| rows.len()), |piece| {
        for at in piece {
            let [row, key, far, end_keys] = columns.map(|it| it.map_or(0, |values| values.get(at)));
            out.extend((!skips_loops || row != far).then_some([
                row,
                key,
                (first_id + at) as i64,
                far,
                end_keys,
            ]));
        }
        Ok(())
    })
}
