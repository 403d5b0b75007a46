// Reading a call's arguments and building its result. Declared in src/bridge/ffi.rs.
#pragma once

#include <ATen/core/ivalue.h>

#include <exception>
#include <memory>
#include <vector>

#include "rust/cxx.h"

namespace graphbolt {

enum class Class : uint8_t;
enum class Item : uint8_t;
struct Object;

using Value = c10::IValue;
using Stack = std::vector<Value>;

std::unique_ptr<Stack> new_stack();
void call_op(rust::Str name, Stack& stack);
bool signal_handler_raises();
// What the handler raised, unless it has been taken.
std::exception_ptr take_interruption();
size_t depth(const Stack& stack);
const Value& peek(const Stack& stack, size_t position);

bool is_none(const Value& value);
bool is_int(const Value& value);
bool is_tensor(const Value& value);
bool to_bool(const Value& value);
int64_t to_int(const Value& value);
double to_float(const Value& value);
const std::string& to_text(const Value& value);
const at::Tensor& to_tensor(const Value& value);
const Object& to_object(const Value& value);
std::unique_ptr<Stack> to_items(const Value& value);

void push_none(Stack& stack);
void push_bool(Stack& stack, bool value);
void push_int(Stack& stack, int64_t value);
void push_text(Stack& stack, rust::Str value);
void push_tensor(Stack& stack, const at::Tensor& value);
void push_object(Stack& stack, Class cls, rust::Box<Object> value);
void pack_tuple(Stack& stack, size_t count);
void pack_list(Stack& stack, size_t count, Item item);
void pack_dict(Stack& stack, size_t count, Item item);
void pack_subgraph(Stack& stack);

}  // namespace graphbolt
