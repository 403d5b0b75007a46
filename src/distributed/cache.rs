//! Keeps the rows of other parts that are asked for most often.
//!
//! Every request for a node is counted, and the counts are halved now and then. A row that had to
//! be fetched takes the place of a kept one only if it has been asked for more often, as in TinyLFU
//! (Einziger, Friedman and Manes, 2017). A pass over rare nodes so leaves the popular ones alone.
//!
//! Each node type has its own slots. They are shared out again from time to time, so that the bytes
//! go to the most wanted nodes of any type, and only to attributes that are fetched.

use foldhash::HashMap;

use crate::runtime::error::Result;
use crate::runtime::memory;

/// How many kept rows are compared, to find one that is seldom asked for.
const CANDIDATES: usize = 4;

/// The kept rows of all node types.
#[derive(Debug, Default)]
pub(super) struct Caches {
    bytes: usize,
    /// It is empty if there is no cache.
    pub(super) of_type: Vec<Cache>,
    fetches: usize,
    /// How many attributes had been fetched when the slots were last shared out.
    tables: usize,
}

impl Caches {
    /// `remote` has how many nodes of each type the other parts own.
    pub(super) fn new(bytes: usize, remote: impl Iterator<Item = usize>) -> Self {
        let each = remote.filter(|_| bytes > 0).map(|remote| Cache { remote, ..Cache::default() });
        Self { bytes, of_type: each.collect(), ..Self::default() }
    }

    /// Ends a fetch's requests. Sharing out reads every count, so it is done ever more seldom, and
    /// then once for as many requests as there are counts.
    pub(super) fn share_out(&mut self) {
        let sum = |of: fn(&Cache) -> usize| self.of_type.iter().map(of).sum::<usize>();
        let (tables, is_due) =
            (sum(|it| it.tables.len()), sum(|it| it.requests) > sum(|it| it.counts.len()));
        self.fetches += 1;
        if !(is_due || self.fetches.is_power_of_two() || tables > self.tables) {
            return;
        }
        self.tables = tables;
        // A row saves its own size each time that it is asked for, so only its count matters.
        let levels = Vec::from_iter(self.of_type.iter().map(Cache::nodes_by_count));
        let (mut left, mut slots) = (self.bytes as f64, vec![0.0; levels.len()]);
        let widths = Vec::from_iter(self.of_type.iter().map(|it| it.width() as f64));
        for count in (1..=usize::from(u8::MAX)).rev() {
            let bytes: f64 =
                levels.iter().zip(&widths).map(|(it, width)| it[count] as f64 * width).sum();
            let share = if bytes > left { left / bytes } else { 1.0 };
            slots
                .iter_mut()
                .zip(&levels)
                .for_each(|(slots, it)| *slots += share * it[count] as f64);
            left = (left - bytes).max(0.0);
        }
        // What is left is for nodes that have not been asked for yet.
        let scale = self.bytes as f64 / (self.bytes as f64 - left).max(1.0);
        for (cache, slots) in self.of_type.iter_mut().zip(slots) {
            cache.resize((slots * scale) as usize);
        }
    }
}

/// One attribute's rows, and whether each slot has its row.
#[derive(Debug, Default)]
struct Kept {
    width: usize,
    rows: Vec<u8>,
    are_kept: Vec<bool>,
}

/// The kept rows of one node type.
#[derive(Debug, Default)]
pub(super) struct Cache {
    capacity: usize,
    remote: usize,
    /// Since the slots were last shared out.
    requests: usize,
    /// For each node of the whole graph. It is empty until the first request.
    counts: Vec<u8>,
    /// How many counts have stood at their limit since they were last halved.
    saturated: usize,
    slots: HashMap<i64, usize>,
    /// The node in each slot, and the slot that is next looked at for eviction.
    nodes: Vec<i64>,
    hand: usize,
    /// For each attribute that has been fetched.
    tables: HashMap<String, Kept>,
}

impl Cache {
    /// Notes that an attribute with rows of `width` bytes is fetched.
    pub(super) fn note(&mut self, name: &str, width: usize) {
        self.tables.entry(name.to_owned()).or_default().width = width;
    }

    /// The bytes of a slot.
    fn width(&self) -> usize {
        self.tables.values().map(|it| it.width).sum()
    }

    fn nodes_by_count(&self) -> [usize; 256] {
        let mut nodes = [0; 256];
        self.counts.iter().for_each(|&count| nodes[usize::from(count)] += 1);
        nodes
    }

    fn resize(&mut self, capacity: usize) {
        (self.capacity, self.requests) = (capacity.min(self.remote), 0);
        for node in self.nodes.drain(self.capacity.min(self.nodes.len())..) {
            self.slots.remove(&node);
        }
        for Kept { width, rows, are_kept } in self.tables.values_mut() {
            rows.truncate(self.nodes.len() * *width);
            rows.shrink_to_fit();
            are_kept.truncate(self.nodes.len());
        }
    }

    /// Counts a request for one of `total` nodes. Returns its slot, if it has one.
    pub(super) fn request(&mut self, node: i64, total: usize) -> Result<Option<usize>> {
        memory::resize(&mut self.counts, total, 0)?;
        self.requests += 1;
        let count = &mut self.counts[node as usize];
        self.saturated += usize::from(*count == u8::MAX);
        *count = count.saturating_add(1);
        // Halving reads every count, so it waits until that is little work for each request.
        if self.saturated > self.capacity.max(total / 4) {
            self.counts.iter_mut().for_each(|count| *count /= 2);
            self.saturated = 0;
        }
        Ok(self.slots.get(&node).copied())
    }

    /// The kept rows of an attribute, and whether each slot has its row.
    pub(super) fn table(&self, name: &str) -> (&[u8], &[bool]) {
        self.tables.get(name).map_or((&[], &[]), |it| (&it.rows, &it.are_kept))
    }

    /// The slot for a node that was requested and fetched, unless it is not worth one.
    pub(super) fn admit(&mut self, node: i64) -> Result<Option<usize>> {
        if let Some(&slot) = self.slots.get(&node) {
            return Ok(Some(slot));
        }
        if self.capacity == 0 {
            return Ok(None);
        }
        let mut slot = self.nodes.len();
        if slot < self.capacity {
            memory::push(&mut self.nodes, node)?;
        } else {
            let count = |slot: &usize| self.counts[self.nodes[*slot] as usize];
            let candidates = (self.hand..self.hand + CANDIDATES).map(|slot| slot % self.capacity);
            slot = candidates.min_by_key(count).unwrap_or(0);
            let is_rarer = count(&slot) < self.counts[node as usize];
            self.hand = (self.hand + CANDIDATES) % self.capacity;
            if !is_rarer {
                return Ok(None);
            }
            self.slots.remove(&std::mem::replace(&mut self.nodes[slot], node));
            for is_kept in self.tables.values_mut().filter_map(|it| it.are_kept.get_mut(slot)) {
                *is_kept = false;
            }
        }
        self.slots.insert(node, slot);
        Ok(Some(slot))
    }

    /// Keeps rows of `width` bytes of an attribute, each given with its node and its slot.
    pub(super) fn keep<'a>(
        &mut self,
        (name, width): (&str, usize),
        fetched: impl Iterator<Item = (i64, usize, &'a [u8])>,
    ) -> Result<()> {
        let Kept { rows, are_kept, .. } = self.tables.get_mut(name).expect("it has been noted");
        memory::resize(rows, self.nodes.len() * width, 0)?;
        memory::resize(are_kept, self.nodes.len(), false)?;
        // A later node of the same request may have taken the slot.
        for (_, slot, row) in fetched.filter(|&(node, slot, _)| self.nodes[slot] == node) {
            rows[slot * width..][..width].copy_from_slice(row);
            are_kept[slot] = true;
        }
        Ok(())
    }
}
