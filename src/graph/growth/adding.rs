//! Checks new edges and nodes against a graph, and makes its next version.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use tch::{Kind, Tensor};

use super::chunks::Chunks;
use super::rows::{NewRows, copy_as, has_fractions, name_columns};
use super::{GrowingGraph, Growth};
use crate::graph::attribute::Attribute;
use crate::graph::build::{TypedEdges, TypedNodes};
use crate::graph::dates::{edge_key, node_key};
use crate::graph::names::NodeNames;
use crate::graph::{Graph, typed};
use crate::primitives::ids;
use crate::runtime::error::{Error, Result, ensure};
use crate::runtime::id::Id;
use crate::runtime::tensor::dense_layout;
use crate::runtime::torch;
use crate::storage::state::{self, Attributes};

/// Additions are compacted when they have more rows than this share of the base's, and then some.
const SHARE: usize = 8;
const SLACK: usize = 4096;

/// Edges of one type to add to a graph, and the nodes that come with them. All of it is copied.
#[derive(Debug)]
pub struct Addition {
    edge_type: usize,
    edges: TypedEdges,
    nodes: IndexMap<usize, NewNodes>,
    /// The edge attributes that are dates.
    dates: BTreeSet<String>,
}

#[derive(Debug, Default)]
struct NewNodes {
    rows: TypedNodes,
    /// With their number.
    names: Option<(Attributes, usize)>,
    dates: BTreeSet<String>,
}

impl Addition {
    /// Edges of type 0. Ids past the last node make new nodes.
    pub fn new(src: &Tensor, dst: &Tensor) -> Self {
        let (src, dst, attributes) = (src.shallow_clone(), dst.shallow_clone(), Attributes::new());
        let (nodes, dates) = Default::default();
        Self { edge_type: 0, edges: TypedEdges { src, dst, attributes }, nodes, dates }
    }

    /// The type of the edges. If the graph knows its reverse, that gets them too.
    pub fn edge_type(self, edge_type: usize) -> Self {
        Self { edge_type, ..self }
    }

    /// A row for each new edge, in every attribute that the type has.
    pub fn edge_attributes(mut self, attributes: Attributes) -> Self {
        self.edges.attributes = attributes;
        self
    }

    /// One type's count with the new nodes, and a row for each of those in every attribute that it
    /// has.
    pub fn nodes(mut self, node_type: usize, nodes: TypedNodes) -> Self {
        self.nodes.entry(node_type).or_default().rows = nodes;
        self
    }

    /// A name for each new node of a type that has names.
    pub fn node_names(mut self, node_type: usize, names: NodeNames) -> Result<Self> {
        let count = names.count()?;
        names.check(count)?;
        self.nodes.entry(node_type).or_default().names = Some((names.into_tensors(), count));
        Ok(self)
    }

    /// Says that an edge attribute was given as dates. See [`Graph::with_edge_dates`].
    pub fn edge_dates(mut self, name: &str) -> Self {
        self.dates.insert(name.into());
        self
    }

    /// Likewise for a node attribute.
    pub fn node_dates(mut self, node_type: usize, name: &str) -> Self {
        self.nodes.entry(node_type).or_default().dates.insert(name.into());
        self
    }
}

impl GrowingGraph {
    /// The next version, in which the new edges have the next ids. This one stays as it is.
    ///
    /// It costs about as much as the new edges do, amortised. Ids and attributes take the graph's
    /// dtypes.
    pub fn add_edges(&self, addition: Addition) -> Result<Self> {
        let (outline, Addition { edge_type, edges, .. }) = (self.outline(), &addition);
        outline.ensure_on_cpu("add_edges", [&edges.src, &edges.dst])?;
        let (counts, (greatest, _)) =
            (self.node_counts(), edges.survey().map_err(Error::index_as_invalid)?);
        let (own, mut new_nodes) = (outline.relation(*edge_type)?, vec![0; counts.len()]);
        for (end, id) in [own.source, own.destination].into_iter().zip(greatest) {
            new_nodes[end] = new_nodes[end].max(id.saturating_add(1) - counts[end]).max(0);
        }
        for (&at, nodes) in &addition.nodes {
            let count = nodes
                .count(*typed(&counts, at, "node")?)
                .map_err(|it| outline.about_nodes(at, it))?;
            new_nodes[at] = count.unwrap_or(new_nodes[at]);
        }
        let totals =
            Vec::from_iter(counts.iter().zip(&new_nodes).map(|(old, new)| (old + new) as usize));
        let sum = totals.iter().try_fold(0_i64, |sum, &total| sum.checked_add(total as i64));
        ensure!(sum.is_some(), "the node types have 2^63 nodes or more together");
        for (name, ids, end) in
            [("src", &edges.src, own.source), ("dst", &edges.dst, own.destination)]
        {
            ids::ensure_below(name, ids, totals[end], "nodes").map_err(Error::index_as_invalid)?;
        }
        let (has_wide_offsets, has_wide_ids) = outline.is_wide()?;
        if !has_wide_ids {
            totals.iter().try_for_each(|&total| i32::ensure_holds(total, "nodes"))?;
        }
        if !has_wide_offsets {
            i32::ensure_holds(
                self.edge_counts()[*edge_type] as usize + edges.src.numel(),
                "edges",
            )?;
        }
        let (none, new_nodes) = (NewNodes::default(), new_nodes.iter().enumerate());
        let new_nodes = new_nodes.filter(|it| *it.1 > 0).map(|(at, &count)| {
            let nodes = addition.nodes.get(&at).unwrap_or(&none);
            let (attributes, dates, key) = (
                &nodes.rows.attributes,
                &nodes.dates,
                Box::new(move |name: &str| node_key(at, name)),
            );
            (
                at,
                NewRows { thing: "node", count: count as usize, attributes, dates, key },
                nodes.names.as_ref().map(|it| &it.0),
            )
        });
        let forward = |at: usize| outline.relations[at].role.reverse_of.unwrap_or(at);
        let types = (0..outline.relations.len()).filter(|&at| forward(at) == forward(*edge_type));
        let new_edges = types.filter(|_| edges.src.numel() > 0).map(|at| {
            let is_turned = (forward(at) == at) != (forward(*edge_type) == *edge_type);
            let ends = if is_turned { [&edges.dst, &edges.src] } else { [&edges.src, &edges.dst] };
            let (count, key) = (edges.src.numel(), Box::new(move |name: &str| edge_key(at, name)));
            (
                at,
                NewRows {
                    thing: "edge",
                    count,
                    attributes: &edges.attributes,
                    dates: &addition.dates,
                    key,
                },
                ends,
            )
        });
        let checked = Checked { nodes: new_nodes.collect(), edges: new_edges.collect() };
        match checked.needs_other_dtypes(&self.outline())? {
            true => checked.append_to(&checked.retyped(&*self.graph()?)?.into()),
            false => checked.append_to(self),
        }
    }
}

impl NewNodes {
    /// How many are new, if that is said, for a type that has `old` nodes.
    fn count(&self, old: i64) -> Result<Option<i64>> {
        let mut rows = self.names.as_ref().map(|it| it.1 as i64);
        for (name, values) in &self.rows.attributes {
            dense_layout(name, values)?;
            let count = *rows.get_or_insert(values.size().first().copied().unwrap_or_default());
            state::ensure_rows(name, values, count, "new node")?;
        }
        match (self.rows.count, rows) {
            // The number of new nodes is taken too, where it cannot be meant as the total.
            (Some(total), Some(rows)) => {
                ensure!(
                    total == old + rows || (total == rows && total < old),
                    "num_nodes is {total}, but there are {old} nodes, and names or attributes for \
                     {rows} more"
                );
            }
            (Some(total), None) => {
                ensure!(
                    total >= old,
                    "num_nodes is {total}, but there are {old} nodes already; give the total with \
                     the new ones"
                );
            }
            (None, _) => {}
        }
        Ok(rows.or(self.rows.count.map(|total| total - old)))
    }
}

/// An addition whose ids and counts are valid. It has the types that gain rows.
struct Checked<'a> {
    /// With their names.
    nodes: Vec<(usize, NewRows<'a>, Option<&'a Attributes>)>,
    /// With their sources and destinations.
    edges: Vec<(usize, NewRows<'a>, [&'a Tensor; 2])>,
}

impl Checked<'_> {
    /// The attributes that cannot take the new rows as they are, for each type of nodes and then of
    /// edges.
    fn misfits(&self, graph: &Graph) -> Result<Vec<Vec<&String>>> {
        let of_nodes = self.nodes.iter().map(|(at, rows, _)| {
            let old = &graph.nodes[*at];
            rows.misfits(graph, old.count, |name| old.attributes.get(name))
        });
        let of_edges = self.edges.iter().map(|(at, rows, _)| {
            let old = &graph.relations[*at];
            rows.misfits(graph, old.num_edges, |name| old.attributes.get(name).map(|it| &it.rows))
        });
        of_nodes.chain(of_edges).collect()
    }

    fn needs_other_dtypes(&self, graph: &Graph) -> Result<bool> {
        let has_other_names = |(at, _, names): &(usize, NewRows<'_>, Option<&Attributes>)| {
            let old = &graph.nodes[*at];
            old.count == 0 && names.is_some_and(|new| !new.keys().eq(old.names.keys()))
        };
        Ok(self.nodes.iter().any(has_other_names)
            || self.misfits(graph)?.iter().any(|it| !it.is_empty()))
    }

    /// The graph with attributes that can hold the new rows. A type that has none takes on those
    /// given.
    fn retyped(&self, old: &Graph) -> Result<Graph> {
        old.apply_writes()?;
        let (mut graph, mut misfits, mut finer) =
            (old.clone(), self.misfits(old)?.into_iter(), BTreeSet::new());
        let mut adopt = |rows: &NewRows<'_>, count: usize, dates: &mut BTreeSet<String>| {
            let mut adopted = Attributes::new();
            for name in misfits.next().unwrap_or_default() {
                let (values, holds_dates) = (
                    &rows.attributes[name],
                    rows.dates.contains(name) || old.has_dates_named(name),
                );
                dates.extend(holds_dates.then(|| (rows.key)(name)));
                let is_finer = holds_dates && has_fractions(values)?;
                finer.extend(
                    (is_finer || (holds_dates && old.has_fractional_dates(name)))
                        .then_some(name.clone()),
                );
                if count == 0 {
                    let none = copy_as(&values.f_narrow(0, 0, 0)?, values)?;
                    adopted.insert(
                        name.clone(),
                        if holds_dates { none.f_to_kind(Kind::Int64)? } else { none },
                    );
                }
            }
            Ok::<_, Error>(adopted)
        };
        for (at, rows, names) in &self.nodes {
            let nodes = &mut graph.nodes[*at];
            nodes.attributes.extend(state::share(adopt(rows, nodes.count, &mut graph.dates)?));
            if let Some(names) = names.filter(|_| nodes.count == 0) {
                let none = |(key, names): (&String, &Tensor)| {
                    let (len, options) =
                        (i64::from(key == "offsets"), (names.f_kind()?, names.device()));
                    Ok((key.clone(), Tensor::f_zeros([len], options)?.into()))
                };
                nodes.names = names.iter().map(none).collect::<Result<_>>()?;
            }
        }
        for (at, rows, _) in &self.edges {
            let edges = &mut graph.relations[*at];
            for (name, values) in adopt(rows, edges.num_edges, &mut graph.dates)? {
                edges.attributes.insert(name, Attribute::new(values, Arc::default())?);
            }
        }
        finer.iter().try_fold(graph, |graph, name| graph.with_fractional_dates(name))
    }

    fn append_to(&self, graph: &GrowingGraph) -> Result<GrowingGraph> {
        let parts = graph.0.load_full();
        let base = &*parts.base;
        let (mut edges, mut nodes) = match &parts.growth {
            Some(growth) => (growth.edges.clone(), growth.nodes.clone()),
            None => (
                vec![Chunks::default(); base.relations.len()],
                vec![Chunks::default(); base.nodes.len()],
            ),
        };
        for (at, rows, names) in &self.nodes {
            let old = &base.nodes[*at];
            let columns = || {
                Ok([
                    rows.columns(base, old.attributes.iter(), |name| {
                        old.times.of(name).is_built()
                    })?,
                    name_columns(&old.names, *names, rows.count)?,
                ])
            };
            let columns = columns().map_err(|error| base.about_nodes(*at, error))?;
            nodes[*at].push(rows.count, columns.into_iter().flatten().collect())?;
        }
        for (at, rows, [src, dst]) in &self.edges {
            let old = &base.relations[*at];
            let attributes = rows.columns(
                base,
                old.attributes.iter().map(|(name, it)| (name, &it.rows)),
                |name| old.attributes[name].indexes.has_timeline(),
            )?;
            for (name, values) in old.attributes.keys().zip(&attributes) {
                ensure!(
                    torch::layout_of(values)?.on_cpu,
                    "add_edges runs on the CPU, but edge attribute '{name}' is not there; move the \
                     graph with .to('cpu')"
                );
            }
            let ends = [copy_as(src, &old.indices)?, copy_as(dst, &old.indices)?];
            edges[*at].push(rows.count, ends.into_iter().chain(attributes).collect())?;
        }

        let added: usize = edges.iter().chain(&nodes).map(|rows| rows.len).sum();
        let runs = parts.growth.as_ref().map(|it| it.runs.next()).unwrap_or_default();
        let growth = Growth { edges, nodes, runs, whole: Default::default() };
        if added > (base.num_edges() as usize + base.num_nodes() as usize) / SHARE + SLACK {
            return growth.compact(base).map(GrowingGraph::from);
        }
        Ok(GrowingGraph::of(Arc::clone(&parts.base), (added > 0).then(|| Arc::new(growth))))
    }
}
