// What the Rust side needs from torch and tch does not offer. Declared in src/runtime/torch.rs.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>
#include <c10/core/StorageImpl.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "rust/cxx.h"

namespace graphbolt {

struct Job;
struct Layout;
struct Owner;

Layout layout_of(const at::Tensor& tensor);
at::Tensor* adopt(uint8_t* data, size_t bytes, rust::Slice<const int64_t> shape, int8_t dtype,
                  rust::Box<Owner> owner);
const Owner* owner_of(const at::Tensor& tensor);
std::unique_ptr<at::Tensor> as_uncounted(const at::Tensor& tensor);
bool needs_grad(const at::Tensor& tensor);
bool same_device(const at::Tensor& a, const at::Tensor& b);
rust::String dtype_name(int8_t dtype);

rust::String device_name(const at::Tensor& tensor);
std::unique_ptr<at::Tensor> empty_beside(const at::Tensor& like, int64_t len, int8_t dtype);
std::unique_ptr<at::Tensor> range_beside(const at::Tensor& like, int64_t start, int64_t end,
                                         int8_t dtype);
std::unique_ptr<at::Tensor> moved_beside(const at::Tensor& tensor, const at::Tensor& like,
                                         bool non_blocking);
std::unique_ptr<at::Tensor> pinned(const at::Tensor& tensor);
bool is_pinned(const at::Tensor& tensor);
int32_t current_accelerator();
rust::Slice<const uint8_t> storage_bytes(const at::Tensor& tensor);
void unregister_when_freed(const at::Tensor& tensor, rust::Box<Owner> registration);
bool is_registered(const at::Tensor& tensor);
size_t current_stream(const at::Tensor& like);
int64_t new_stream(const at::Tensor& like);
void set_stream(const at::Tensor& like, int64_t id);
std::unique_ptr<c10::Event> record_event(const at::Tensor& like);
void wait_for_event(const c10::Event& event, const at::Tensor& like);
void record_stream(const at::Tensor& tensor);
rust::String library_file();

using WeakStorageImpl = c10::weak_intrusive_ptr<c10::StorageImpl>;
std::unique_ptr<WeakStorageImpl> weak_storage(const at::Tensor& tensor);
inline bool is_alive(const WeakStorageImpl& storage) { return !storage.expired(); }
inline bool is_same(const WeakStorageImpl& a, const WeakStorageImpl& b) { return a == b; }

uint32_t process_id();
size_t num_threads();
void run_on_pool(size_t workers, const Job& job);

uint64_t draw_from_default_generator();

}  // namespace graphbolt
