//! Negatives on a GPU, through `cuda/negative.rs`.

use super::{Draw, RuledOut};
use crate::cuda::{self, Gpu};
use crate::runtime::error::Result;
use tch::Tensor;

impl Draw<'_> {
    pub(crate) fn on_gpu(&self, gpu: &Gpu) -> Result<Tensor> {
        let mut lists = [None, None, None];
        for (out, list) in lists.iter_mut().zip(&self.ruled_out) {
            let Some(RuledOut { edges, dated, .. }) = list else { continue };
            *out = Some(match dated {
                Some((timeline, by)) => (timeline.out_edges_for_gpu(edges)?, Some(by)),
                None => (edges.out_edges_for_gpu()?, None),
            });
        }
        let corruption = cuda::negative::Corruption {
            linked: lists.each_ref().map(|list| {
                cuda::negative::Linked(list.as_ref().map(|(edges, by)| (&**edges, *by)))
            }),
            existing: self.existing.dated.as_ref().map_or([None; 3], |(nodes, by)| {
                [nodes.order.as_deref(), Some(&nodes.keys), Some(by)]
            }),
            num_destinations: self.edges.num_destinations,
            exclude_loops: self.edges.source == self.edges.destination,
            key: self.key,
        };
        corruption.draw(gpu, &self.targets.src, &self.targets.dst, self.count)
    }
}
