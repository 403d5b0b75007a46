// Registers the `graphbolt` namespace when the library loads. The ops and methods are listed,
// with their schemas, in src/bridge; each is a boxed kernel that hands torch's stack to Rust.

#include <torch/csrc/jit/runtime/interpreter.h>
#include <torch/custom_class.h>
#include <torch/library.h>

#include <iostream>
#include <utility>

#include "graphbolt/cpp/autograd.h"
#include "graphbolt/cpp/classes.h"

namespace graphbolt {
namespace {

using State = c10::Dict<std::string, c10::Dict<std::string, at::Tensor>>;

// While one of these lives, TorchScript lets an exception through as it is. It would otherwise turn
// KeyboardInterrupt into RuntimeError.
struct Rethrowing : torch::CustomClassHolder {
  ~Rethrowing() override { FLAGS_torch_jit_enable_rethrow_caught_exception = before; }
  const bool before = std::exchange(FLAGS_torch_jit_enable_rethrow_caught_exception, true);
};

void throw_on_failure(const Outcome& outcome, Stack& stack) {
  if (outcome.status == Status::Interrupted) {
    if (const auto raised = take_interruption()) {
      // The interpreter's stack is dropped just after the exception has left it.
      stack.push_back(Value::make_capsule(c10::make_intrusive<Rethrowing>()));
      std::rethrow_exception(raised);
    }
  }
  if (outcome.status == Status::IndexError) {
    throw c10::IndexError(std::string(outcome.message));
  }
  if (outcome.status != Status::Done) {
    throw c10::Error(std::string(outcome.message));
  }
}

// Replaces the arguments on top of the stack with the entry's one result.
void invoke(size_t entry, size_t arity, Stack& stack) {
  const Stack arguments = torch::jit::pop(stack, arity);
  throw_on_failure(call(entry, arguments, stack), stack);
}

struct Op : c10::OperatorKernel {
  explicit Op(size_t entry) : entry(entry) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, Stack* stack) const {
    invoke(entry, op.schema().arguments().size(), *stack);
    const size_t results = op.schema().returns().size();
    if (results == 0) {
      stack->pop_back();
    } else if (results > 1) {
      const auto tuple = torch::jit::pop(*stack).toTuple();
      stack->insert(stack->end(), tuple->elements().begin(), tuple->elements().end());
    }
  }

  size_t entry;
};

template <Class C>
void define_methods(torch::class_<HolderOf<C>> cls) {
  using Self = c10::intrusive_ptr<HolderOf<C>>;
  for (const Entry& method : methods(C)) {
    auto schema = torch::jit::parseSchema(std::string(method.schema));
    const std::string name = schema.name();
    auto run = [entry = method.index, arity = schema.arguments().size()](Stack& stack) {
      invoke(entry, arity, stack);
    };
    cls._def_unboxed(name, run, std::move(schema));
  }
  cls.def_pickle(
      [](const Self& self) -> State {
        Stack result;
        throw_on_failure(get_state(*self->object, result), result);
        return result.back().to<State>();
      },
      [](State state) -> Self {
        Stack result;
        throw_on_failure(from_state(C, Value(std::move(state)), result), result);
        return result.back().toCustomClass<HolderOf<C>>();
      });
}

void define_op(torch::Library& library, const Entry& op) {
  // Conservative, or TorchScript would drop `set_seed` and merge equal random calls.
  auto schema = torch::schema(std::string(op.schema).c_str(), c10::AliasAnalysisKind::CONSERVATIVE);
  const std::string name = c10::toString(schema.operator_name());
  const bool takes_graph =
      !schema.arguments().empty() && schema.arguments()[0].type()->kind() == c10::ClassType::Kind;
  std::vector<at::Tag> tags;
  if (op.random) {
    tags.push_back(at::Tag::nondeterministic_seeded);
  }
  if (op.traceable) {
    tags.push_back(at::Tag::pt2_compliant_tag);
  }
  library.def(std::move(schema), std::as_const(tags));
  // A tracer keeps an explicit op whole. An implicit one runs above autograd, which so sees the
  // ATen calls that it makes.
  const auto key = op.traceable ? c10::DispatchKey::CompositeExplicitAutograd
                                : c10::DispatchKey::CompositeImplicitAutograd;
  const auto implement = [&](c10::DispatchKey key) {
    auto kernel = torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Op>(op.index));
    library.impl(name.c_str(), torch::dispatch(key, std::move(kernel)));
  };
  implement(key);
  // Inside a torch.func transform, an op's tensors are put in wrappers that have no memory to read.
  // An op on a graph runs before that happens, as the graph's methods do.
  if (takes_graph) {
    implement(c10::DispatchKey::FuncTorchDynamicLayerFrontMode);
  }
}

void define(torch::Library& library) {
  using Sub = FusedSampledSubgraph;
  library.class_<Sub>("FusedSampledSubgraph")
      .def(torch::init<>())
      .def_readwrite("indptr", &Sub::indptr)
      .def_readwrite("indices", &Sub::indices)
      .def_readwrite("original_column_node_ids", &Sub::original_column_node_ids)
      .def_readwrite("original_row_node_ids", &Sub::original_row_node_ids)
      .def_readwrite("original_edge_ids", &Sub::original_edge_ids)
      .def_readwrite("type_per_edge", &Sub::type_per_edge);

  for_each_class([&]<Class C>() {
    define_methods<C>(library.class_<HolderOf<C>>(std::string(class_name(C))));
  });

  for (const Entry& op : ops()) {
    define_op(library, op);
  }
  register_gradients(library);
}

// Not TORCH_LIBRARY: an exception from its static initialiser aborts the process, and there is
// one whenever another library already has the namespace.
[[maybe_unused]] const bool registered = [] {
  try {
    // Never destroyed, since threads may still be sampling while the process exits.
    define(*new torch::Library(torch::Library::DEF, "graphbolt", std::nullopt, __FILE__, __LINE__));
    return true;
  } catch (const c10::Error& error) {
    const std::ios_base::Init streams;
    std::cerr << "graphbolt: registered nothing, as torch.ops.graphbolt is taken, by DGL or by "
                 "another copy of this library. Load only one of them in a process.\n"
              << error.what_without_backtrace() << '\n';
    return false;
  }
}();

}  // namespace
}  // namespace graphbolt
