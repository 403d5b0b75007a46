//! The indexes in a saved graph.
//!
//! The section `indexes` has their `format`. Each index has a section `index.PATH`, where the path
//! leads from an edge type to it, and a tensor for each of its fields. Attributes go by position.
//!
//! One walk over the graph serves both saving and loading. It asks for each index as a call would,
//! so an outdated one is never saved, and a loaded one is dropped by the same writes as a built one.

use std::sync::Arc;

use super::cached::Cached;
use super::timeline::Timeline;
use crate::cpu::hub_sources::HubSources;
use crate::cpu::out_edges::OutEdges;
use crate::cpu::pairs::Pairs;
use crate::cpu::partners::{End, History, Partners};
use crate::cpu::sample::HubWeights;
use crate::cpu::walk::alias::Slot;
use crate::cpu::walk::by_degree::EdgesByDegree;
use crate::cpu::walk::node2vec::RowWeights;
use crate::graph::Graph;
use crate::graph::csc::Csc;
use crate::graph::direction::{Direction, Followed};
use crate::graph::relation::Relation;
use crate::runtime::error::Result;
use crate::runtime::id::Id;
use crate::runtime::memory::Buffer;
use crate::runtime::stored::{Piece, Pieces, Stored, Tensors};
use crate::runtime::tensor::Shared;
use crate::storage::state::State;

/// Indexes of another format are not read, but built again when they are needed.
const FORMAT: usize = 1;
const FIELDS: &str = "index";

/// The sections of some indexes.
pub(crate) type Saved = Vec<(String, Arc<dyn Stored>)>;

enum Walk<'a> {
    Saving(&'a mut Saved),
    Loading(&'a State),
}

impl Walk<'_> {
    /// Saves the index in `cache` or fills that from the file, if there is one. `get` asks for it.
    fn index<T: Stored, R>(
        &mut self,
        path: String,
        cache: &Cached,
        get: impl FnOnce() -> Result<R>,
    ) -> Result<Option<Arc<T>>> {
        let section = format!("index.{path}");
        match self {
            Self::Saving(_) if !cache.is_built() => {}
            Self::Saving(saved) => {
                get()?;
                saved.extend(cache.peek::<T>().map(|index| (section, index as Arc<dyn Stored>)));
            }
            Self::Loading(state) => {
                if let Some(tensors) = state.get(&section) {
                    cache.fill(T::load(FIELDS, tensors)?, || get().map(drop))?;
                }
            }
        }
        Ok(cache.peek())
    }

    fn graph(&mut self, graph: &Graph) -> Result<()> {
        for (edge_type, edges) in graph.relations.iter().enumerate() {
            let path = edge_type.to_string();
            match graph.is_huge() {
                true => self.out_edges::<i64>(&path, edges)?,
                false => self.out_edges::<i32>(&path, edges)?,
            }
            self.in_edges(graph, (&path, edge_type))?;
            for direction in [Direction::In, Direction::Out, Direction::Both] {
                let path = format!("{path}.{direction:?}").to_lowercase();
                let rows = match direction {
                    Direction::In => Some(Arc::new(edges.clone())),
                    _ => self.index(path.clone(), edges.indexes.turned.of(direction), || {
                        edges.turned(direction, None)
                    })?,
                };
                if let Some(rows) = rows {
                    self.hubs(&path, &rows)?;
                    self.timelines(graph, &path, (Followed { edge_type, direction }, &rows))?;
                }
            }
        }
        Ok(())
    }

    fn hubs(&mut self, path: &str, edges: &Relation) -> Result<()> {
        let get = || edges.view(None)?.hub_sources();
        self.index::<HubSources, _>(format!("{path}.hub_sources"), &edges.indexes.hub_sources, get)
            .map(drop)
    }

    fn in_edges(&mut self, graph: &Graph, (path, edge_type): (&str, usize)) -> Result<()> {
        let edges = &graph.relations[edge_type];
        for (side, end) in End::BOTH.into_iter().enumerate() {
            let cache = &edges.indexes.partners[side];
            self.index::<Partners, _>(format!("{path}.partners.{side}"), cache, || {
                edges.partners(end)
            })?;
        }
        for (at, (name, attribute)) in edges.attributes.iter().enumerate() {
            if at == 0 {
                let get = || graph.stored_edge_attribute(edge_type, name);
                self.index::<Option<Shared>, _>(
                    format!("{path}.positions"),
                    &edges.indexes.positions,
                    get,
                )?;
            }
            let (path, caches) = (format!("{path}.attribute.{at}"), &attribute.indexes);
            self.index::<HubWeights, _>(format!("{path}.hubs"), &caches.hubs, || {
                edges.view(Some(name))
            })?;
            for (side, end) in End::BOTH.into_iter().enumerate() {
                let get = || edges.partners_in(Some(name), end);
                self.index::<Partners, _>(
                    format!("{path}.partners.{side}"),
                    &caches.partners[side],
                    get,
                )?;
            }
        }
        Ok(())
    }

    fn out_edges<W: Id>(&mut self, path: &str, edges: &Relation) -> Result<()>
    where
        [W; 2]: bytemuck::Pod,
        OutEdges<W>: Stored,
        EdgesByDegree<W>: Stored,
    {
        let caches = &edges.indexes;
        let get = || edges.edges_by_degree::<W>();
        self.index::<EdgesByDegree<W>, _>(
            format!("{path}.by_degree"),
            &caches.edges_by_degree,
            get,
        )?;
        let index =
            self.index::<OutEdges<W>, _>(format!("{path}.out_edges"), &caches.out_edges, || {
                edges.out_edges::<W>()
            })?;
        let Some(rows) = index.as_deref().map(OutEdges::rows) else { return Ok(()) };
        self.index::<Pairs, _>(format!("{path}.pairs"), &caches.pairs, || edges.pairs(rows))?;
        for (at, (name, attribute)) in edges.attributes.iter().enumerate() {
            let (path, caches, name) =
                (format!("{path}.attribute.{at}"), &attribute.indexes, Some(&**name));
            self.index::<Buffer<Slot>, _>(format!("{path}.slots"), &caches.slots, || {
                edges.slots(rows, name)
            })?;
            self.index::<RowWeights, _>(
                format!("{path}.out_weights"),
                &caches.out_weights,
                || edges.out_weights(rows, name),
            )?;
        }
        Ok(())
    }

    /// The timelines of some followed `rows`: by their own times, their sources' or a mirror's.
    fn timelines(
        &mut self,
        graph: &Graph,
        path: &str,
        (followed, rows): (Followed, &Relation),
    ) -> Result<()> {
        let (Followed { edge_type, direction }, sources) = (followed, &graph.nodes[rows.source]);
        let (edges, siblings) = (&graph.relations[edge_type], &graph.relations[..]);
        let mut found = Vec::new();
        for (at, (name, attribute)) in edges.attributes.iter().enumerate() {
            let cache = match direction {
                Direction::In => &attribute.indexes.timeline,
                _ => attribute.indexes.turned_timelines.of(direction),
            };
            let path = format!("{path}.by_edge.{at}");
            let timeline = self
                .index(path.clone(), cache, || edges.timeline_towards(direction, siblings, name))?;
            found.push((path, name, timeline));
        }
        for (at, name) in sources.attributes.keys().enumerate() {
            let get = || graph.timeline((followed, rows), name, sources.times(name)?.as_ref());
            let path = format!("{path}.by_node.{at}");
            found.push((
                path.clone(),
                name,
                self.index(path, &rows.indexes.timelines.of(name), get)?,
            ));
        }
        let named = siblings
            .iter()
            .enumerate()
            .filter(|it| direction == Direction::In && edges.is_named_after(it.1));
        for (other, mirrored) in named {
            for (at, name) in mirrored.attributes.keys().enumerate() {
                let (path, cache) = (
                    format!("{path}.by_mirror.{other}.{at}"),
                    edges.indexes.named_mirror_timelines.of(name),
                );
                let timeline =
                    self.index::<Option<Arc<Timeline>>, _>(path.clone(), &cache, || {
                        edges.edge_timeline(siblings, name)
                    })?;
                found.push((path, name, timeline.and_then(|it| Option::clone(&it))));
            }
        }

        for (path, name, timeline) in found.into_iter().filter_map(|it| Some((it.0, it.1, it.2?))) {
            let get =
                || sources.times(name)?.map(|it| timeline.has_late_sources(rows, &it)).transpose();
            self.index::<bool, _>(
                format!("{path}.has_late_sources"),
                &timeline.has_late_sources,
                get,
            )?;
            let sorted =
                self.index::<Relation, _>(format!("{path}.sorted"), &timeline.sorted, || {
                    timeline.sorted(rows, None)
                })?;
            sorted.map_or(Ok(()), |sorted| self.hubs(&format!("{path}.sorted"), &sorted))?;
            for (side, end) in End::BOTH.into_iter().enumerate() {
                let (partners, histories) = (&timeline.partners[side], &timeline.histories[side]);
                self.index::<Partners, _>(format!("{path}.partners.{side}"), partners, || {
                    timeline.partners(rows, end)
                })?;
                self.index::<History, _>(format!("{path}.history.{side}"), histories, || {
                    timeline.history(rows, end)
                })?;
            }
        }
        Ok(())
    }
}

impl Graph {
    /// The indexes that have been built so far, brought up to date.
    pub(crate) fn built_indexes(&self) -> Result<Saved> {
        let mut saved: Saved = vec![("indexes".into(), Arc::new(FORMAT))];
        Walk::Saving(&mut saved).graph(self).map(|()| saved)
    }

    /// Takes the indexes that `state` has, which is that of a file.
    pub(crate) fn load_indexes(&self, state: &State) -> Result<()> {
        match state.get("indexes").map(|it| usize::load(FIELDS, it)).transpose()? {
            Some(FORMAT) => Walk::Loading(state).graph(self),
            _ => Ok(()),
        }
    }
}

pub(crate) fn pieces(index: &dyn Stored) -> Pieces<'_> {
    let mut pieces = Pieces::new();
    index.save(FIELDS, &mut pieces);
    pieces
}

/// A relation that is derived from another, and has no attributes.
impl Stored for Relation {
    fn save<'a>(&'a self, name: &str, out: &mut Pieces<'a>) {
        let ends = [self.source, self.num_sources, self.destination, self.num_destinations];
        out.push((format!("{name}.name"), Piece::Bytes(self.name.as_bytes(), 1)));
        out.push((format!("{name}.ends"), Piece::Words(ends.map(|it| it as i64).into())));
        self.indptr.save(&format!("{name}.indptr"), out);
        self.indices.save(&format!("{name}.indices"), out);
        self.edge_ids.save(&format!("{name}.edge_ids"), out);
        self.is_outgoing.save(&format!("{name}.is_outgoing"), out);
        self.role.save(&format!("{name}.role"), out);
    }

    fn load(name: &str, tensors: &Tensors) -> Result<Self> {
        fn field<T: Stored>((name, tensors): (&str, &Tensors), field: &str) -> Result<T> {
            T::load(&format!("{name}.{field}"), tensors)
        }

        let from = (name, tensors);
        let tensor = |name| field::<Shared>(from, name).map(|it| it.shallow_clone());
        let ends = field::<Vec<usize>>(from, "ends")?;
        let &[source, num_sources, destination, num_destinations] = &ends[..] else {
            return Err(crate::runtime::stored::damaged(name));
        };
        let csc = Csc {
            indptr: tensor("indptr")?,
            indices: tensor("indices")?,
            edge_ids: field::<Option<Shared>>(from, "edge_ids")?.map(|it| it.shallow_clone()),
            attributes: Default::default(),
        };
        let own_name = String::from_utf8_lossy(&field::<Vec<u8>>(from, "name")?).into_owned();
        Ok(Self {
            is_outgoing: field(from, "is_outgoing")?,
            role: field(from, "role")?,
            ..Self::between(
                own_name,
                [(source, num_sources), (destination, num_destinations)],
                csc,
            )?
        })
    }
}
