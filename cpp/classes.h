// The C++ types behind torch.classes.graphbolt.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <optional>

#include "graphbolt/src/bridge/ffi.rs.h"

namespace graphbolt {

// A Rust object.
struct Holder : torch::CustomClassHolder {
  explicit Holder(rust::Box<Object> object) : object(std::move(object)) {}
  rust::Box<Object> object;
};

// Torch tells classes apart by their C++ type, so each needs its own.
template <Class>
struct HolderOf : Holder {
  using Holder::Holder;
};

// Calls `visit.template operator()<C>()` for each class that holds a Rust object.
template <typename Visit>
void for_each_class(Visit visit) {
  visit.template operator()<Class::FusedCSCSamplingGraph>();
  visit.template operator()<Class::Graph>();
  visit.template operator()<Class::GraphPart>();
  visit.template operator()<Class::Batches>();
  visit.template operator()<Class::NameIndex>();
}

struct FusedSampledSubgraph : torch::CustomClassHolder {
  at::Tensor indptr;
  at::Tensor indices;
  at::Tensor original_column_node_ids;
  std::optional<at::Tensor> original_row_node_ids;
  std::optional<at::Tensor> original_edge_ids;
  std::optional<at::Tensor> type_per_edge;
};

}  // namespace graphbolt
