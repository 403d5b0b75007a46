//! An edge attribute. Kernels read it by position, and users read and write it by edge id.
//!
//! Where the two orders differ, users get a copy that the graph keeps. Before an attribute is used,
//! a write to either of the two is applied to the other.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use tch::Tensor;

use super::Graph;
use super::indexes::cached::Cached;
use super::indexes::partners::ByEnd;
use super::indexes::turned::ByDirection;
use super::relation::Relation;
use super::reordering::{is_large_table, reordered};
use crate::primitives::select::select_beside;
use crate::runtime::error::Result;
use crate::runtime::tensor::{Shared, dense_layout};
use crate::runtime::torch::{Layout, layout_of};
use crate::storage::state::{self, Attributes, no_such_attribute};

#[derive(Clone, Debug)]
pub(crate) struct Attribute {
    /// By position, like `indices`, and in the shape that was given.
    pub(crate) rows: Shared,
    /// The same memory as weights or times: see [`flattened`].
    pub(crate) values: Shared,
    pub(crate) indexes: Arc<WeightIndexes>,
    by_id: Arc<ArcSwapOption<ById>>,
}

/// What is derived from an attribute in use as weights, times or relations.
#[derive(Debug, Default)]
pub(crate) struct WeightIndexes {
    pub(crate) hubs: Cached,
    pub(crate) checked: Cached,
    pub(crate) masses: Cached,
    pub(crate) slots: Cached,
    pub(crate) out_weights: Cached,
    pub(crate) partners: ByEnd,
    pub(crate) timeline: Cached,
    pub(crate) turned: ByDirection,
    pub(crate) turned_timelines: ByDirection,
}

impl WeightIndexes {
    pub(super) fn has_timeline(&self) -> bool {
        self.timeline.is_built() || self.turned_timelines.is_any_built()
    }
}

/// The copy in edge-id order, and how it and the rows by position stood when they last agreed.
#[derive(Debug)]
struct ById {
    rows: Shared,
    agreed: [Layout; 2],
}

/// A column of shape `(N, 1)` as a vector, and any other tensor as it is.
pub(crate) fn flattened(rows: &Tensor) -> Result<Tensor> {
    let is_column = dense_layout("an attribute", rows)?.rank == 2 && rows.size()[1] == 1;
    Ok(if is_column { rows.f_select(1, 0)? } else { rows.shallow_clone() })
}

impl Attribute {
    pub(crate) fn new(rows: Tensor, indexes: Arc<WeightIndexes>) -> Result<Self> {
        let values = flattened(&rows)?.into();
        Ok(Self { rows: rows.into(), values, indexes, by_id: Arc::default() })
    }

    fn agreeing(&self, by_id: &Tensor) -> Result<Arc<ById>> {
        let agreed = [layout_of(by_id)?, layout_of(&self.rows)?];
        Ok(Arc::new(ById { rows: Shared::of(by_id), agreed }))
    }
}

impl Relation {
    /// Copies that the graph does not keep, unless the ids are the positions.
    pub(crate) fn attributes_by_id(&self) -> Result<Attributes> {
        let mut attributes = self.attributes_by_position();
        if let Some(positions) = if attributes.is_empty() { None } else { self.positions()? } {
            for values in attributes.values_mut() {
                *values = reordered(values, &positions)?;
            }
        }
        Ok(attributes)
    }

    /// The same of one attribute, [`flattened`].
    pub(crate) fn column_by_id(&self, name: &str) -> Result<Tensor> {
        let values = &*self.attributes[name].values;
        self.positions()?.map_or(Ok(values.shallow_clone()), |it| select_beside(values, &it))
    }

    fn by_id(&self, attribute: &Attribute) -> Result<Tensor> {
        if let Some(kept) = &*attribute.by_id.load() {
            return Ok(kept.rows.shallow_clone());
        }
        let Some(positions) = self.positions()? else { return Ok(attribute.rows.shallow_clone()) };
        let rows = reordered(&attribute.rows, &positions)?;
        let kept = attribute.agreeing(&rows)?;
        // Torch counts no writes to what is made in inference mode, and refuses them outside it.
        if kept.agreed[1].version < 0 {
            return Ok(rows);
        }
        // Of two threads that make a copy at once, both hand out the one that is kept.
        let earlier = attribute.by_id.compare_and_swap(&None::<Arc<ById>>, Some(kept));
        Ok(earlier.as_ref().map_or(rows, |kept| kept.rows.shallow_clone()))
    }

    fn apply_writes(&self, name: &str, attribute: &Attribute) -> Result<()> {
        let (Some(kept), Some(ids)) = (attribute.by_id.load_full(), &self.edge_ids) else {
            return Ok(());
        };
        let by_id = layout_of(&kept.rows)?;
        if by_id != kept.agreed[0] || by_id.version < 0 {
            state::ensure_rows(name, &kept.rows, self.num_edges as i64, "edge")?;
            attribute.rows.f_detach()?.f_copy_(&select_beside(&kept.rows.f_detach()?, ids)?)?;
        } else if layout_of(&attribute.rows)? != kept.agreed[1]
            && let Some(positions) = self.positions()?
        {
            kept.rows.f_detach()?.f_copy_(&select_beside(&attribute.rows, &positions)?)?;
        } else {
            return Ok(());
        }
        attribute.by_id.store(Some(attribute.agreeing(&kept.rows)?));
        Ok(())
    }
}

impl Graph {
    /// One attribute of one type's edges, in edge-id order. An in-place write to it takes effect.
    ///
    /// Unless the graph came from [`Self::from_csc`], the first call makes a copy in that order,
    /// which the graph keeps.
    pub fn edge_attribute(&self, edge_type: usize, name: &str) -> Result<Tensor> {
        self.ensure_intact()?;
        let edges = self.relation(edge_type)?;
        let missing = || no_such_attribute(name, "edge", edges.attributes.keys());
        let attribute = edges.attributes.get(name).ok_or_else(missing)?;
        edges.apply_writes(name, attribute)?;
        edges.by_id(attribute)
    }

    /// An edge attribute as it is stored, and the row of each edge id, unless that is the id
    /// itself.
    pub(crate) fn stored_edge_attribute(
        &self,
        edge_type: usize,
        name: &str,
    ) -> Result<(Shared, Option<Shared>)> {
        let edges = self.relation(edge_type)?;
        let missing = || no_such_attribute(name, "edge", edges.attributes.keys());
        let rows = edges.attributes.get(name).ok_or_else(missing)?.rows.clone();
        let invert = || Ok(edges.positions()?.map(Shared::from));
        let positions = edges.indexes.positions.get(&edges.structure(), invert)?;
        Ok((rows, Option::clone(&positions)))
    }

    /// Each [`Self::edge_attribute`] of one type.
    pub fn edge_attributes(&self, edge_type: usize) -> Result<Attributes> {
        let names = self.relation(edge_type)?.attributes.keys();
        names.map(|name| Ok((name.clone(), self.edge_attribute(edge_type, name)?))).collect()
    }

    /// The names of those whose copy in edge-id order is so large that it is made only on demand.
    pub(crate) fn large_edge_attributes(&self, edge_type: usize) -> Result<Vec<String>> {
        let (edges, mut names) = (self.relation(edge_type)?, Vec::new());
        for (name, attribute) in &edges.attributes {
            if edges.edge_ids.is_some() && is_large_table(&attribute.rows)? {
                names.push(name.clone());
            }
        }
        Ok(names)
    }

    /// Numbers that change whenever torch counts a write to an attribute with one of `names`.
    pub(crate) fn write_counts(&self, names: &[&str]) -> Result<Vec<i64>> {
        self.apply_writes()?;
        let each = names.iter().flat_map(|&name| {
            let of_edges = self.relations.iter().filter_map(move |it| it.attributes.get(name));
            let of_nodes = self.nodes.iter().filter_map(move |it| it.attributes.get(name));
            of_edges.map(|attribute| &attribute.rows).chain(of_nodes)
        });
        each.map(|rows| Ok(layout_of(rows)?.version)).collect()
    }

    /// Brings every edge attribute up to date with what was written to it.
    pub(crate) fn apply_writes(&self) -> Result<()> {
        self.relations.iter().try_for_each(|edges| {
            edges.attributes.iter().try_for_each(|(name, it)| edges.apply_writes(name, it))
        })
    }
}
