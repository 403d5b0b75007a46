//! Writing a graph as parts. Rows stream from the graph's tensors to the files, so a mapped graph
//! may be larger than memory.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use tch::{Kind, Tensor};

use super::owners::{MAX_PARTS, Ranks};
use super::{FILE, is_part, part_path};
use crate::graph::Graph;
use crate::primitives::ids;
use crate::runtime::error::{Result, ensure};
use crate::runtime::id::{Ids, with_ids};
use crate::runtime::parallel::Pace;
use crate::runtime::tensor::{ArgumentInfo, Array, Shared};
use crate::storage::atomic::{FileSet, cannot_save};
use crate::storage::file::{self, Entry, Sections};
use crate::storage::state::{self, Attributes, State, TypeIds, encode_integers};

/// Progress is reported after about this many bytes.
const STEP: usize = 16 << 20;

/// How [`Graph::partition`] divides a graph.
pub struct PartitionOptions<'a> {
    num_parts: usize,
    assignment: Vec<(usize, Shared)>,
    features: Vec<(usize, String, Shared)>,
    progress: Option<&'a dyn Fn(u64, u64) -> Result<()>>,
}

impl<'a> PartitionOptions<'a> {
    /// Cuts each node type into `num_parts` ranges of ids, with about equally many in-edges in
    /// each.
    pub fn new(num_parts: usize) -> Self {
        Self { num_parts, assignment: Vec::new(), features: Vec::new(), progress: None }
    }

    /// Assigns node `v` of that type to the part `parts[v]`, instead of cutting it into ranges.
    pub fn assign(mut self, node_type: usize, parts: &Tensor) -> Self {
        self.assignment.push((node_type, Shared::of(parts)));
        self
    }

    /// A table with a row for each node of that type, to be stored as one more attribute.
    pub fn feature(mut self, node_type: usize, name: impl Into<String>, rows: &Tensor) -> Self {
        self.features.push((node_type, name.into(), Shared::of(rows)));
        self
    }

    /// Calls `report` with the bytes written so far and the total. An error from it stops the work.
    pub fn progress(self, report: &'a dyn Fn(u64, u64) -> Result<()>) -> Self {
        Self { progress: Some(report), ..self }
    }
}

/// Counts the bytes of the graph's rows as they are written.
struct Meter<'a> {
    done: Cell<usize>,
    total: usize,
    report: Option<&'a dyn Fn(u64, u64) -> Result<()>>,
}

impl Meter<'_> {
    fn write(&self, out: &mut dyn Write, bytes: &[u8]) -> Result<()> {
        for bytes in bytes.chunks(STEP) {
            file::write_in_steps(out, bytes)?;
            let before = self.done.replace(self.done.get() + bytes.len());
            if self.done.get() / STEP > before / STEP {
                self.tell()?;
            }
        }
        Ok(())
    }

    fn tell(&self) -> Result<()> {
        self.report.map_or(Ok(()), |report| report(self.done.get() as u64, self.total as u64))
    }
}

impl Graph {
    /// Writes the graph and its attributes into `folder`, as a file for each
    /// [`Part`](crate::distributed::Part). Each has all the nodes' names. The new parts replace
    /// all those that the folder held, in one step.
    pub fn partition(&self, folder: impl AsRef<Path>, options: PartitionOptions<'_>) -> Result<()> {
        let count = options.num_parts;
        ensure!(
            (1..=MAX_PARTS).contains(&count),
            "num_parts must be from 1 to {MAX_PARTS}, not {}",
            count as i64
        );
        let graph = self.with_features(&options)?;
        let maps: Vec<_> =
            (0..graph.nodes.len()).map(|at| graph.rank_map(at, &options)).collect::<Result<_>>()?;
        let state = graph.state()?;
        let bytes = |tensor: &Tensor| {
            crate::runtime::torch::layout_of(tensor).map_or(0, |it| it.len * it.item_size)
        };
        let rows = graph.nodes.iter().flat_map(|nodes| nodes.attributes.values()).chain(
            graph.relations.iter().flat_map(|edges| {
                [&edges.indices]
                    .into_iter()
                    .chain(&edges.edge_ids)
                    .chain(edges.attributes.values().map(|it| &it.values))
            }),
        );
        let meter = Meter {
            done: Cell::new(0),
            total: rows.map(|it| bytes(it)).sum(),
            report: options.progress,
        };
        let run = std::hash::RandomState::new().hash_one(std::time::SystemTime::now()) as i64;

        let folder = folder.as_ref();
        std::fs::create_dir_all(folder).map_err(|error| {
            crate::runtime::error::Error::from(error)
                .within(format!("cannot make '{}'", folder.display()))
        })?;
        let mut files = FileSet::new(folder).map_err(|error| cannot_save(folder, error))?;
        for index in 0..count {
            let header = [("index", index as i64), ("count", count as i64), ("run", run)];
            let mut added = State::from([(
                "part".into(),
                encode_integers(&TypeIds::from(header.map(|(key, value)| (key.into(), value))))?,
            )]);
            let mut ranks = Vec::new();
            for (at, (map, nodes)) in maps.iter().zip(&graph.nodes).enumerate() {
                let copy = || -> Attributes { [(map.0.into(), map.1.shallow_clone())].into() };
                ranks.push(Ranks::from_tensors(copy(), nodes.count, (index, count))?);
                added.insert(format!("owners.{at}"), copy());
            }
            for (at, edges) in graph.relations.iter().enumerate() {
                let total = TypeIds::from([("num_edges".into(), edges.num_edges as i64)]);
                added.insert(format!("whole.{at}"), encode_integers(&total)?);
            }
            let mut sections = file::sections(&state)?;
            sections.extend(file::sections(&added)?);
            graph.cut(&mut sections, &ranks, &meter)?;
            let path = part_path(folder, index);
            let written = files.add(&path, |file| FILE.write_to(file, sections));
            written.map_err(|error| cannot_save(&path, error))?;
        }
        meter.tell()?;
        files.publish(is_part).map_err(|error| cannot_save(folder, error))
    }

    fn with_features(&self, options: &PartitionOptions<'_>) -> Result<Self> {
        let mut graph = self.clone();
        graph.relations.iter().try_for_each(|edges| edges.view(None).map(drop))?;
        for (node_type, name, rows) in &options.features {
            let count = crate::graph::typed(&graph.nodes, *node_type, "node")?.count;
            state::ensure_rows(name, rows, count as i64, "node")?;
            let known = graph.nodes[*node_type].attributes.insert(name.clone(), rows.clone());
            ensure!(known.is_none(), "the graph has a node attribute '{name}' already");
        }
        options
            .assignment
            .iter()
            .try_for_each(|it| crate::graph::typed(&graph.nodes, it.0, "node").map(drop))?;
        Ok(graph)
    }

    /// The one tensor of a section `owners.T`, with its name.
    fn rank_map(
        &self,
        node_type: usize,
        options: &PartitionOptions<'_>,
    ) -> Result<(&'static str, Tensor)> {
        let (total, count) = (self.nodes[node_type].count, options.num_parts);
        if let Some((_, parts)) = options.assignment.iter().rfind(|it| it.0 == node_type) {
            let check = || {
                ArgumentInfo::ids("assignment", parts)?.ensure_len(total, "nodes")?;
                ids::ensure_below("assignment", parts, count, "parts")
            };
            check().map_err(|error| self.about_nodes(node_type, error))?;
            return Ok(("parts", crate::cuda::on_host(parts)?.f_to_kind(Kind::Int16)?));
        }
        let into = self.relations.iter().filter(|edges| edges.destination == node_type);
        let arrays: Vec<_> =
            into.map(|edges| Array::vector("indptr", &edges.indptr)).collect::<Result<_>>()?;
        let offsets: Vec<_> = arrays.iter().map(Array::ids).collect::<Result<_>>()?;
        // Count each node as one more edge, so that nodes without edges are spread evenly too.
        let load =
            |node: usize| offsets.iter().fold(node as u128, |sum, it| sum + it.get(node) as u128);
        let start = |part: usize| {
            let (mut low, mut high) = (0, total);
            while low < high {
                let middle = low.midpoint(high);
                (low, high) = if load(middle) * (count as u128) < load(total) * part as u128 {
                    (middle + 1, high)
                } else {
                    (low, middle)
                };
            }
            low as i64
        };
        Ok(("starts", Tensor::f_from_slice(&(0..=count).map(start).collect::<Vec<_>>())?))
    }

    /// Replaces the entries of the graph's state with ones that write only this part's rows.
    fn cut<'a>(
        &'a self,
        sections: &mut Sections<'a>,
        ranks: &'a [Ranks],
        meter: &'a Meter<'_>,
    ) -> Result<()> {
        let mut set = |section: String, name: &str, entry| {
            sections.entry(section).or_default().insert(name.to_owned(), entry);
        };
        for (at, nodes) in self.nodes.iter().enumerate() {
            for (name, values) in &nodes.attributes {
                set(
                    format!("node_attributes.{at}"),
                    name,
                    rows(name, values, None, &ranks[at], meter)?,
                );
            }
        }
        for (at, edges) in self.relations.iter().enumerate() {
            let (ranks, indptr, section) =
                (&ranks[edges.destination], &*edges.indptr, format!("relation.{at}"));
            let by_edge = |name, values| rows(name, values, Some(indptr), ranks, meter);
            set(section.clone(), "indptr", offsets(indptr, ranks, true)?);
            set(section.clone(), "indices", by_edge("indices", &edges.indices)?);
            match &edges.edge_ids {
                Some(ids) => set(section, "edge_ids", by_edge("edge_ids", ids)?),
                None => set(format!("whole.{at}"), "origins", offsets(indptr, ranks, false)?),
            }
            for (name, attribute) in &edges.attributes {
                set(format!("edge_attributes.{at}"), name, by_edge(name, &attribute.rows)?);
            }
        }
        Ok(())
    }
}

/// Calls `visit` with each run of the owned nodes, or of their edges if there is an `indptr`.
fn for_each_run(
    indptr: Option<&Tensor>,
    ranks: &Ranks,
    mut visit: impl FnMut(Range<usize>) -> Result<()>,
) -> Result<()> {
    let array = indptr.map(|indptr| Array::vector("indptr", indptr)).transpose()?;
    let offsets: Option<Ids<'_>> = array.as_ref().map(Array::ids).transpose()?;
    let place = |node: usize| offsets.map_or(node, |offsets| offsets.get(node) as usize);
    let mut pace = Pace::default();
    ranks.runs().try_for_each(|run| {
        pace.advance(1)?;
        visit(place(run.start)..place(run.end))
    })
}

/// The rows of `values` that belong to the owned nodes, or to their edges.
fn rows<'a>(
    name: &'a str,
    values: &'a Tensor,
    indptr: Option<&'a Tensor>,
    ranks: &'a Ranks,
    meter: &'a Meter<'_>,
) -> Result<Entry<'a>> {
    let mut entry = Entry::of(name, values)?;
    ensure!(!entry.shape.is_empty(), "attribute '{name}' has lost its rows");
    let total = std::mem::take(&mut entry.shape[0]);
    for_each_run(indptr, ranks, |run| {
        entry.shape[0] += run.len();
        Ok(())
    })?;
    // Rows that must be copied before they are read, such as strided ones, are copied a window at a
    // time.
    let width = crate::runtime::torch::layout_of(values)?.item_size
        * entry.shape[1..].iter().product::<usize>();
    let step = (STEP / width.max(1)).max(1);
    entry.write = Box::new(move |out| {
        crate::runtime::torch::verify(values)?;
        let (mut start, mut window) = (0, values.f_narrow(0, 0, 0)?);
        let mut len = 0;
        for_each_run(indptr, ranks, |mut run| {
            while !run.is_empty() {
                if !(start..start + len).contains(&run.start) {
                    (start, len) = (run.start, step.min(total.saturating_sub(run.start)));
                    ensure!(len > 0, "indptr changed during the call");
                    let rows =
                        crate::cuda::on_host(&values.f_narrow(0, start as i64, len as i64)?)?;
                    window = Array::new(name, &rows)?.into_copy().unwrap_or(rows);
                }
                let end = run.end.min(start + len);
                meter.write(
                    out,
                    &Array::new(name, &window)?.bytes()
                        [(run.start - start) * width..(end - start) * width],
                )?;
                run.start = end;
            }
            Ok(())
        })
    });
    Ok(entry)
}

/// With `is_own`, the part's own offsets. Otherwise, where each of its rows starts in the whole
/// graph.
fn offsets<'a>(indptr: &'a Tensor, ranks: &'a Ranks, is_own: bool) -> Result<Entry<'a>> {
    fn write<O: crate::runtime::id::Id>(
        indptr: &[O],
        ranks: &Ranks,
        is_own: bool,
        out: &mut dyn Write,
    ) -> Result<()> {
        let (mut total, mut pace) = (0, Pace::default());
        for node in ranks.runs().flatten() {
            pace.advance(1)?;
            out.write_all(bytemuck::bytes_of(&if is_own { O::of(total) } else { indptr[node] }))?;
            total += indptr[node + 1].index().saturating_sub(indptr[node].index());
        }
        if is_own {
            out.write_all(bytemuck::bytes_of(&O::of(total)))?;
        }
        Ok(())
    }

    let write = move |out: &mut dyn Write| {
        let array = Array::vector("indptr", indptr)?;
        let indptr = array.ids()?;
        with_ids!(|indptr| write(indptr, ranks, is_own, out))
    };
    let shape = vec![ranks.owned() + usize::from(is_own)];
    Ok(Entry { shape, write: Box::new(write), ..Entry::of("indptr", indptr)? })
}
