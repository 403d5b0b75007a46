#include "graphbolt/cpp/values.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/jit_type.h>
#include <ATen/core/stack.h>

#include <utility>

#include "graphbolt/cpp/classes.h"

namespace graphbolt {
namespace {

thread_local std::exception_ptr interruption;

c10::TypePtr type_of(Item item) {
  switch (item) {
    case Item::Int:
      return c10::IntType::get();
    case Item::IntList:
      return c10::ListType::ofInts();
    case Item::Text:
      return c10::StringType::get();
    case Item::Tensor:
      return c10::TensorType::get();
    case Item::TensorList:
      return c10::ListType::ofTensors();
    default:
      return c10::DictType::create(c10::StringType::get(), c10::TensorType::get());
  }
}

// Torch checks an argument against the schema, but not the values in a dict of options.
const Value& expect(const Value& value, bool is_right, const char* expected) {
  TORCH_CHECK(is_right, "expected ", expected, ", got ", value.tagKind());
  return value;
}

}  // namespace

std::unique_ptr<Stack> new_stack() { return std::make_unique<Stack>(); }

void call_op(rust::Str name, Stack& stack) {
  c10::Dispatcher::singleton().findSchemaOrThrow(std::string(name).c_str(), "").callBoxed(stack);
}

// Python runs its handlers on entering any function, so the op does nothing. A program that has not
// imported the Python package has no such op.
bool signal_handler_raises() {
  try {
    const auto op = c10::Dispatcher::singleton().findSchema({"graphbolt_python::run_handlers", ""});
    if (op && op->hasKernelForDispatchKey(c10::DispatchKey::CPU)) {
      Stack stack;
      op->callBoxedForDispatchKey(c10::DispatchKey::CPU, stack);  // Unseen by tracers.
    }
    return false;
  } catch (...) {
    interruption = std::current_exception();
    return true;
  }
}

std::exception_ptr take_interruption() { return std::exchange(interruption, nullptr); }

size_t depth(const Stack& stack) { return stack.size(); }
const Value& peek(const Stack& stack, size_t position) { return stack.at(position); }

// A field of an empty FusedSampledSubgraph is an undefined tensor, which Python shows as None.
bool is_none(const Value& value) {
  return value.isNone() || (value.isTensor() && !value.toTensor().defined());
}
bool is_int(const Value& value) { return value.isInt(); }
bool is_tensor(const Value& value) { return value.isTensor(); }

bool to_bool(const Value& value) { return expect(value, value.isBool(), "a bool").toBool(); }

int64_t to_int(const Value& value) {
  return expect(value, value.isInt() || value.isSymInt(), "an int").toInt();
}

double to_float(const Value& value) {
  if (value.isInt()) {
    return static_cast<double>(value.toInt());
  }
  return expect(value, value.isDouble() || value.isSymFloat(), "a number").toDouble();
}

const std::string& to_text(const Value& value) {
  return expect(value, value.isString(), "a string").toStringRef();
}

const at::Tensor& to_tensor(const Value& value) {
  TORCH_CHECK(!is_none(value), "expected a tensor, got None");
  return expect(value, value.isTensor(), "a tensor").toTensor();
}

const Object& to_object(const Value& value) {
  TORCH_CHECK(value.isObject() && value.toObjectRef().slots().size() == 1 &&
                  value.toObjectRef().getSlot(0).isCapsule(),
              "the graph is not initialised");
  const auto* holder = dynamic_cast<Holder*>(value.toObjectRef().getSlot(0).toCapsule().get());
  TORCH_CHECK(holder != nullptr, "expected a graph");
  return *holder->object;
}

std::unique_ptr<Stack> to_items(const Value& value) {
  if (value.isTuple()) {
    return std::make_unique<Stack>(value.toTupleRef().elements().vec());
  }
  if (value.isList()) {
    return std::make_unique<Stack>(value.toListRef().vec());
  }
  auto items = std::make_unique<Stack>();
  for (const auto& entry : expect(value, value.isGenericDict(), "a list").toGenericDict()) {
    items->push_back(entry.key());
    items->push_back(entry.value());
  }
  return items;
}

void push_none(Stack& stack) { stack.emplace_back(); }
void push_bool(Stack& stack, bool value) { stack.emplace_back(value); }
void push_int(Stack& stack, int64_t value) { stack.emplace_back(value); }
void push_text(Stack& stack, rust::Str value) { stack.emplace_back(std::string(value)); }
void push_tensor(Stack& stack, const at::Tensor& value) { stack.emplace_back(value); }

void push_object(Stack& stack, Class cls, rust::Box<Object> value) {
  for_each_class([&]<Class C>() {
    if (C == cls) {
      stack.emplace_back(c10::make_intrusive<HolderOf<C>>(std::move(value)));
    }
  });
}

void pack_tuple(Stack& stack, size_t count) {
  stack.emplace_back(c10::ivalue::Tuple::create(torch::jit::pop(stack, count)));
}

void pack_list(Stack& stack, size_t count, Item item) {
  c10::impl::GenericList list(type_of(item));
  for (auto& value : torch::jit::pop(stack, count)) {
    list.push_back(std::move(value));
  }
  stack.emplace_back(std::move(list));
}

void pack_dict(Stack& stack, size_t count, Item item) {
  c10::impl::GenericDict dict(c10::StringType::get(), type_of(item));
  const auto values = torch::jit::pop(stack, 2 * count);
  for (size_t i = 0; i < values.size(); i += 2) {
    dict.insert(values[i], values[i + 1]);
  }
  stack.emplace_back(std::move(dict));
}

void pack_subgraph(Stack& stack) {
  auto sub = c10::make_intrusive<FusedSampledSubgraph>();
  torch::jit::pop(stack, sub->indptr, sub->indices, sub->original_column_node_ids,
                  sub->original_row_node_ids, sub->original_edge_ids, sub->type_per_edge);
  stack.emplace_back(std::move(sub));
}

}  // namespace graphbolt
