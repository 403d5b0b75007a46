#include "graphbolt/cpp/autograd.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "graphbolt/src/runtime/torch.rs.h"

namespace graphbolt {
namespace {

// Where a gradient is wanted, ATen's indexing records it, for traced tensors as well.
at::Tensor index_select(const at::Tensor& input, const at::Tensor& index) {
  static const auto op = c10::Dispatcher::singleton()
                             .findSchemaOrThrow("graphbolt::index_select", "")
                             .typed<decltype(index_select)>();
  if (!needs_grad(input)) {
    const at::AutoDispatchBelowADInplaceOrView guard;
    return op.call(input, index);
  }
  // Our own checks come first: on a GPU, ATen would assert on a bad index and kill the context.
  const bool is_traced = at::isTensorSubclassLike(input) || at::isTensorSubclassLike(index);
  if (!is_traced && input.dim() > 0) {
    TORCH_CHECK(!layout_of(input).freed, "input's storage has been freed or shrunk");
    op.call(input.new_empty({input.size(0), 0}), index);
  }
  return input.index(c10::List<std::optional<at::Tensor>>({index.to(at::kLong)})).contiguous();
}

}  // namespace

void register_gradients(torch::Library& library) {
  library.impl("index_select", torch::dispatch(c10::DispatchKey::Autograd, &index_select));
}

}  // namespace graphbolt
