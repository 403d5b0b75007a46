#include "graphbolt/cpp/autograd.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "graphbolt/cpp/runtime.h"

namespace graphbolt {
namespace {

// Where a gradient is wanted, ATen's indexing records it, for traced tensors as well.
at::Tensor index_select(const at::Tensor& input, const at::Tensor& index) {
  if (needs_grad(input)) {
    return input.index(c10::List<std::optional<at::Tensor>>({index.to(at::kLong)})).contiguous();
  }
  static const auto op = c10::Dispatcher::singleton()
                             .findSchemaOrThrow("graphbolt::index_select", "")
                             .typed<decltype(index_select)>();
  const at::AutoDispatchBelowADInplaceOrView guard;
  return op.call(input, index);
}

}  // namespace

void register_gradients(torch::Library& library) {
  library.impl("index_select", torch::dispatch(c10::DispatchKey::Autograd, &index_select));
}

}  // namespace graphbolt
