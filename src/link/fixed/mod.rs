//! Link batches of a fixed shape, as PyG has them.
