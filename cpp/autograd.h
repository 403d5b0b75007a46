#pragma once

#include <torch/library.h>

namespace graphbolt {

// Makes `index_select`, the one op with a gradient, differentiable.
void register_gradients(torch::Library& library);

}  // namespace graphbolt
