// Lets torch-sys 0.24 build against a torch that has dropped ops it wraps. Forced into every C++
// file through CXXFLAGS; see python/graphbolt_build/native.py. A call to one of them throws.
#pragma once

// Only torch-sys has this header on its include path.
#if __has_include(<torch/torch.h>)
#include <torch/torch.h>

#include <stdexcept>
#include <tuple>
#include <vector>

namespace torch {

template <typename Result, typename... Arguments>
Result removed_op(Arguments&&...) {
  throw std::runtime_error("this op is not available in this version of torch");
}

}  // namespace torch

#define align_tensors(...) removed_op<std::vector<at::Tensor>>(__VA_ARGS__)
#define cholesky(...) removed_op<at::Tensor>(__VA_ARGS__)
#define cholesky_out(...) removed_op<at::Tensor>(__VA_ARGS__)
#define qr(...) removed_op<std::tuple<at::Tensor, at::Tensor>>(__VA_ARGS__)
#define qr_out(...) removed_op<std::tuple<at::Tensor, at::Tensor>>(__VA_ARGS__)
// A method cannot be added to Tensor, so this calls one that exists with an argument that throws.
#define align_as(...) add(torch::removed_op<at::Tensor>(__VA_ARGS__))
#endif
