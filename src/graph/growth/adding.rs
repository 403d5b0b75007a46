//! Checks new edges and nodes against a graph, and makes its next version.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use tch::{Kind, Tensor};

use super::chunks::Chunks;
use super::{GrowingGraph, Growth};
use crate::graph::attribute::{Attribute, flattened};
use crate::graph::build::{TypedEdges, TypedNodes};
use crate::graph::dates::{any_finer, edge_key, node_key};
use crate::graph::names::NodeNames;
use crate::graph::{Graph, typed};
use crate::primitives::ids;
use crate::runtime::error::{Error, Result, ensure, error};
use crate::runtime::id::Id;
use crate::runtime::tensor::{self, Shared, dense_layout, is_floating};
use crate::runtime::torch;
use crate::storage::state::{self, Attributes, no_such_attribute};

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

    /// One type's count with the new nodes, and a row for each of those in every attribute that it has.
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

/// The new rows of one type of nodes or edges.
struct NewRows<'a> {
    /// "node" or "edge".
    thing: &'a str,
    count: usize,
    attributes: &'a Attributes,
    dates: &'a BTreeSet<String>,
    /// The key of an attribute among a graph's dates.
    key: Box<dyn Fn(&str) -> String>,
}

impl GrowingGraph {
    /// The next version, in which the new edges have the next ids. This one stays as it is.
    ///
    /// It costs about as much as the new edges do, amortised. Ids and attributes take the graph's dtypes.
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
        match checked.needs_other_dtypes(self)? {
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
            // With rows to count, the number of new nodes cannot be mistaken for the total.
            (Some(total), Some(rows)) => {
                ensure!(
                    total == old + rows || total == rows,
                    "num_nodes is {total}, but there are {old} nodes, and names or attributes for {rows} more"
                );
            }
            (Some(total), None) => {
                ensure!(
                    total >= old,
                    "num_nodes is {total}, but there are {old} nodes already; give the total with the new ones"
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
    fn needs_other_dtypes(&self, graph: &GrowingGraph) -> Result<bool> {
        let (base, mut needs) = (graph.outline(), false);
        for (at, rows, _) in &self.nodes {
            let old = &base.nodes[*at];
            needs |=
                old.count == 0 || !rows.finer_dates(&base, |it| old.attributes.get(it))?.is_empty();
        }
        for (at, rows, _) in &self.edges {
            let old = &base.relations[*at];
            let finer =
                rows.finer_dates(&base, |name| old.attributes.get(name).map(|it| &it.rows))?;
            needs |= old.num_edges == 0 || !finer.is_empty();
        }
        Ok(needs)
    }

    /// The graph with attributes that can hold the new rows.
    fn retyped(&self, old: &Graph) -> Result<Graph> {
        old.apply_writes()?;
        let mut graph = old.clone();
        for (at, rows, names) in &self.nodes {
            let nodes = &mut graph.nodes[*at];
            let changed = rows.retyped(
                old,
                nodes.count,
                |it| old.nodes[*at].attributes.get(it),
                &mut graph.dates,
            )?;
            nodes.attributes.extend(state::share(changed));
            if let Some(names) = names.filter(|_| nodes.count == 0) {
                let none = |(key, names): (&String, &Tensor)| {
                    Ok((
                        key.clone(),
                        names
                            .f_new_zeros(
                                [i64::from(key == "offsets")],
                                (names.f_kind()?, names.device()),
                            )?
                            .into(),
                    ))
                };
                nodes.names = names.iter().map(none).collect::<Result<_>>()?;
            }
        }
        for (at, rows, _) in &self.edges {
            let (edges, known) = (&mut graph.relations[*at], &old.relations[*at].attributes);
            for (name, values) in rows.retyped(
                old,
                edges.num_edges,
                |name| known.get(name).map(|it| &it.rows),
                &mut graph.dates,
            )? {
                edges.attributes.insert(name, Attribute::new(values, Arc::default())?);
            }
        }
        Ok(graph)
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
                    rows.columns(base, old.attributes.iter())?,
                    name_columns(&old.names, *names, rows.count)?,
                ])
            };
            let columns = columns().map_err(|error| base.about_nodes(*at, error))?;
            nodes[*at].push(rows.count, columns.into_iter().flatten().collect())?;
        }
        for (at, rows, [src, dst]) in &self.edges {
            let old = &base.relations[*at];
            let attributes =
                rows.columns(base, old.attributes.iter().map(|(name, it)| (name, &it.rows)))?;
            for (name, values) in old.attributes.keys().zip(&attributes) {
                ensure!(
                    torch::layout_of(values)?.on_cpu,
                    "add_edges runs on the CPU, but edge attribute '{name}' is not there; move the graph with .to('cpu')"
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

impl NewRows<'_> {
    /// The attributes that hold dates in whole seconds, and now get fractions.
    fn finer_dates<'a>(
        &self,
        graph: &Graph,
        old: impl Fn(&str) -> Option<&'a Shared>,
    ) -> Result<Vec<&String>> {
        let mut finer = Vec::new();
        for (name, values) in
            self.attributes.iter().filter(|it| graph.dates.contains(&(self.key)(it.0)))
        {
            let is_whole =
                old(name).is_some_and(|old| old.f_kind().is_ok_and(|it| !is_floating(it)));
            if is_whole
                && values.f_kind().is_ok_and(is_floating)
                && !values.f_floor()?.f_equal(values)?
            {
                finer.push(name);
            }
        }
        Ok(finer)
    }

    /// The attributes to replace, in a type that has `count` rows. With none, it takes on those given.
    fn retyped<'a>(
        &self,
        graph: &Graph,
        count: usize,
        old: impl Fn(&str) -> Option<&'a Shared>,
        dates: &mut BTreeSet<String>,
    ) -> Result<Attributes> {
        if count == 0 {
            dates.extend(self.dates.iter().map(|name| (self.key)(name)));
            let empty = |values: &Tensor| copy_as(&values.f_narrow(0, 0, 0)?, values);
            return self
                .attributes
                .iter()
                .map(|(name, it)| Ok((name.clone(), empty(it)?)))
                .collect();
        }
        let finer =
            self.finer_dates(graph, &old)?.into_iter().filter_map(|it| Some((it, old(it)?)));
        finer.map(|(name, old)| Ok((name.clone(), ids::converted(old, Kind::Double)?))).collect()
    }

    /// A copy of the new rows of each of the `old` attributes, in its dtype.
    fn columns<'a>(
        &self,
        graph: &Graph,
        old: impl Iterator<Item = (&'a String, &'a Shared)> + Clone,
    ) -> Result<Vec<Tensor>> {
        let Self { thing, count, .. } = *self;
        if let Some(name) = self.attributes.keys().find(|name| old.clone().all(|it| it.0 != *name))
        {
            return Err(no_such_attribute(name, thing, old.map(|it| it.0)));
        }
        let column = |(name, old): (&String, &Shared)| {
            let missing = || {
                error!(
                    "{thing}_attributes needs '{name}' too, with a row for each of the {count} new {thing}s"
                )
            };
            let values = self.attributes.get(name).ok_or_else(missing)?;
            let (holds_dates, are_dates) =
                (graph.dates.contains(&(self.key)(name)), self.dates.contains(name));
            ensure!(
                holds_dates || !are_dates,
                "{thing} attribute '{name}' is given as dates, but the graph has plain numbers there, of no \
                 known unit; give numbers in that unit"
            );
            if holds_dates && !are_dates {
                any_finer(name, &values.f_flatten(0, -1)?)?;
            }
            conformed(values, old)
                .map_err(|error| error.within(format!("{thing} attribute '{name}'")))
        };
        old.clone().map(column).collect()
    }
}

/// A contiguous copy of `values`, with the dtype and the device of `like`.
fn copy_as(values: &Tensor, like: &Tensor) -> Result<Tensor> {
    let copy = torch::empty_of_dtype(like, values.numel(), torch::layout_of(like)?.dtype)?;
    let mut copy = copy.f_view(&values.size()[..])?;
    copy.f_copy_(&values.f_detach()?)?;
    Ok(copy)
}

/// A copy of `values` as rows of `old`. Only a float may be rounded, and only to a float.
fn conformed(values: &Tensor, old: &Tensor) -> Result<Tensor> {
    let (given, wanted) = (flattened(values)?.size(), flattened(old)?.size());
    ensure!(
        given[1..] == wanted[1..],
        "the new rows have shape {:?}, but the old ones {:?}",
        &given[1..],
        &wanted[1..]
    );
    let copy = copy_as(values, old)?;
    let dtypes = [torch::layout_of(values)?.dtype, torch::layout_of(old)?.dtype];
    let are_floats =
        dtypes.iter().all(|&it| tensor::kind_of_code(it.into()).is_some_and(is_floating));
    ensure!(
        dtypes[0] == dtypes[1] || are_floats || copy_as(&copy, values)?.f_equal(values)?,
        "it is {}, which cannot hold the new {} values; build the graph with a dtype that can",
        torch::dtype_name(dtypes[1])?,
        torch::dtype_name(dtypes[0])?
    );
    Ok(copy.f_view(&[&given[..1], &old.size()[1..]].concat()[..])?)
}

/// Copies of the tensors of `count` new names, with lengths in place of offsets.
fn name_columns(
    old: &state::SharedAttributes,
    new: Option<&Attributes>,
    count: usize,
) -> Result<Vec<Tensor>> {
    let Some(new) = new else {
        ensure!(
            old.is_empty(),
            "the nodes have names, so node_names needs one for each of the {count} new nodes"
        );
        return Ok(Vec::new());
    };
    ensure!(!old.is_empty(), "the nodes have no names, so new ones cannot have any");
    ensure!(
        old.keys().eq(new.keys()),
        "the new names must be like the old ones: integers, strings or bytes"
    );
    let column = |(key, values): (&String, &Tensor)| match key.as_str() {
        "offsets" => Ok(values.f_diff(1, 0, None::<Tensor>, None::<Tensor>)?),
        _ => copy_as(values, values),
    };
    new.iter().map(column).collect()
}
