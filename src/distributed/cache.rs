//! Keeps the rows of other parts that are asked for most often.
//!
//! Every request for a node is counted, and the counts are halved now and then. A row that had to
//! be fetched takes the place of a kept one only if it has been asked for more often, as in TinyLFU
//! (Einziger, Friedman and Manes, 2017). A pass over rare nodes so leaves the popular ones alone.

use foldhash::HashMap;

use crate::runtime::error::Result;
use crate::runtime::memory;

/// How many kept rows are compared, to find one that is seldom asked for.
const CANDIDATES: usize = 4;

/// The kept rows of one node type.
#[derive(Debug, Default)]
pub(super) struct Cache {
    capacity: usize,
    /// For each node of the whole graph. It is empty until the first request.
    counts: Vec<u8>,
    /// How many counts have stood at their limit since they were last halved.
    saturated: usize,
    slots: HashMap<i64, usize>,
    /// The node in each slot, and the slot that is next looked at for eviction.
    nodes: Vec<i64>,
    hand: usize,
    /// For each attribute that has been fetched: its rows, and whether each slot has its row.
    tables: HashMap<String, (Vec<u8>, Vec<bool>)>,
}

impl Cache {
    pub(super) fn new(capacity: usize) -> Self {
        Self { capacity, ..Self::default() }
    }

    pub(super) fn is_off(&self) -> bool {
        self.capacity == 0
    }

    /// Counts a request for one of `total` nodes. Returns its slot, if it has one.
    pub(super) fn request(&mut self, node: i64, total: usize) -> Result<Option<usize>> {
        memory::resize(&mut self.counts, total, 0)?;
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
        self.tables.get(name).map_or((&[], &[]), |(rows, are_kept)| (rows, are_kept))
    }

    /// The slot for a node that was requested and fetched, unless it is not worth one.
    pub(super) fn admit(&mut self, node: i64) -> Result<Option<usize>> {
        if let Some(&slot) = self.slots.get(&node) {
            return Ok(Some(slot));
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
            for (_, are_kept) in self.tables.values_mut() {
                are_kept[slot] = false;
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
        if !self.tables.contains_key(name) {
            let table =
                (memory::filled(self.capacity * width, 0)?, memory::filled(self.capacity, false)?);
            self.tables.insert(name.to_owned(), table);
        }
        let (rows, are_kept) = self.tables.get_mut(name).expect("it has just been added");
        // A later node of the same request may have taken the slot.
        for (_, slot, row) in fetched.filter(|&(node, slot, _)| self.nodes[slot] == node) {
            rows[slot * width..][..width].copy_from_slice(row);
            are_kept[slot] = true;
        }
        Ok(())
    }
}
