// A torch device, `cuda_on_host`, whose memory is the host's. It has two indexes and streams.
//
// ATen's ops run on it through their CPU kernels. As on a GPU, its tensors do not mix with the
// CPU's, and fresh memory holds rubbish. It counts the calls that would wait for a real GPU, and
// reports those that CUDA lacks or would answer with a device assert.

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <set>

#include "shared.h"

namespace {

constexpr auto TYPE = c10::DeviceType::PrivateUse1;
constexpr size_t CAPACITY = size_t{4} << 30;
// Freed memory is not reused until so much more has been, so a stale address is nobody's.
constexpr size_t QUARANTINE = size_t{32} << 20;

thread_local c10::DeviceIndex current_device = 0;
thread_local c10::StreamId current_streams[DEVICES] = {};
std::atomic<int64_t> streams_made, waits, bytes_to_host;
std::atomic<bool> reads_pinned;

std::atomic<int64_t> pageable_uploads, pinned_bytes;
// Bit `i` is set once a thread has pinned memory while on device `i`, which makes a context there.
std::atomic<int64_t> contexts;
const pid_t first_process = getpid();

// Copies are made at once. But one from pinned memory on a side stream counts as still running,
// until the stream that uses its result has waited for it.
struct Upload {
  c10::StreamId stream;
  int64_t number;
  bool is_recorded = false;
};
// For each stream: the number of the last upload on each other stream that it is behind.
using Clock = std::map<c10::StreamId, int64_t>;
// It is never destroyed, since tensors are freed after the statics.
auto& uploads = *new std::map<const void*, Upload>;
std::map<c10::StreamId, Clock> clocks;
std::atomic<int64_t> upload_count;
std::mutex uploads_mutex;

void wait() { ++waits, reads_pinned = false; }

void check_use(const at::Tensor& tensor) {
  const std::lock_guard lock(uploads_mutex);
  const auto found = uploads.find(tensor.storage().data());
  const auto stream = current_streams[tensor.device().index()];
  if (found == uploads.end() || found->second.stream == stream) return;
  if (clocks[stream][found->second.stream] < found->second.number)
    fault("a tensor was used before its copy was waited for");
  if (!found->second.is_recorded) fault("a tensor was used on another stream unknown to torch");
}

// Where each allocation starts, with its end and its device, which is -1 if it is pinned.
std::map<const char*, std::pair<const char*, int>> blocks;
std::deque<std::pair<void*, size_t>> freed;
size_t freed_bytes = 0;
std::mutex blocks_mutex;

struct Allocator : c10::Allocator {
  explicit Allocator(bool pinned) : pinned(pinned) {}

  c10::DataPtr allocate(size_t bytes) override {
    TORCH_CHECK_WITH(OutOfMemoryError, bytes <= CAPACITY, "the device is out of memory");
    const auto device = pinned ? c10::Device(c10::kCPU) : c10::Device(TYPE, current_device);
    char* data = static_cast<char*>(std::aligned_alloc(64, bytes / 64 * 64 + 64));
    std::memset(data, 0xab, bytes);
    const std::lock_guard lock(blocks_mutex);
    if (pinned) contexts |= 1 << current_device, pinned_bytes += bytes;
    if (pinned && getpid() != first_process) fault("a forked child pinned memory");
    blocks[data] = {data + bytes, pinned ? -1 : current_device};
    return {data, data, &release, device};
  }

  static void release(void* data) {
    {
      const std::lock_guard lock(uploads_mutex);
      uploads.erase(data);
    }
    const std::lock_guard lock(blocks_mutex);
    const auto block = blocks.extract(static_cast<char*>(data));
    const size_t bytes = block.mapped().first - block.key();
    std::memset(data, 0xcd, bytes);
    freed_bytes += freed.emplace_back(data, bytes + 64).second;
    for (; freed_bytes > QUARANTINE; freed.pop_front()) {
      std::free(freed.front().first);
      freed_bytes -= freed.front().second;
    }
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  bool pinned;
};

Allocator device_memory(false), pinned_memory(true);

struct Guard : c10::impl::DeviceGuardImplInterface {
  static c10::DeviceIndex index(c10::Device device) {
    TORCH_CHECK(device.index() < DEVICES, "there is no device ", device);
    return device.has_index() ? device.index() : current_device;
  }
  static c10::Stream stream(c10::Device device, c10::StreamId id) {
    return c10::Stream(c10::Stream::UNSAFE, {TYPE, index(device)}, id);
  }

  c10::DeviceType type() const override { return TYPE; }
  c10::DeviceIndex deviceCount() const noexcept override { return DEVICES; }
  c10::Device getDevice() const override { return {TYPE, current_device}; }
  void setDevice(c10::Device device) const override { current_device = index(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override { setDevice(device); }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {TYPE, std::exchange(current_device, index(device))};
  }
  c10::Stream getStream(c10::Device device) const override {
    return stream(device, current_streams[index(device)]);
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return stream(device, 0); }
  c10::Stream getNewStream(c10::Device device, int) const override {
    return stream(device, ++streams_made);
  }
  c10::Stream exchangeStream(c10::Stream next) const override {
    return stream(next.device(), std::exchange(current_streams[next.device_index()], next.id()));
  }
  void* getStreamNativeHandle(const c10::Stream stream) const override {
    return reinterpret_cast<void*>(stream.id());
  }
  void synchronizeStream(const c10::Stream&) const override { wait(); }
  void synchronizeDevice(const c10::DeviceIndex) const override { wait(); }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex,
              c10::EventFlag) const override {
    const std::lock_guard lock(uploads_mutex);
    delete static_cast<Clock*>(std::exchange(*event, new Clock(clocks[stream.id()])));
  }
  void block(void* event, const c10::Stream& stream) const override {
    const std::lock_guard lock(uploads_mutex);
    for (const auto& [other, number] : *static_cast<Clock*>(event)) {
      clocks[stream.id()][other] = std::max(clocks[stream.id()][other], number);
    }
  }
  void destroyEvent(void* event, const c10::DeviceIndex) const noexcept override {
    delete static_cast<Clock*>(event);
  }
  bool queryEvent(void*) const override { return true; }
};

struct Hooks : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  bool isPinnedPtr(const void* data) const override {
    TORCH_CHECK(getpid() == first_process, "a forked child cannot use the driver");
    return owner_of(data) == -1;
  }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_memory; }
};

bool is_ours(const at::Tensor& tensor) { return tensor.defined() && tensor.is_privateuseone(); }

// A CPU tensor on the same memory.
at::Tensor alias(const at::Tensor& tensor) {
  if (!is_ours(tensor)) return tensor;
  check_use(tensor);
  const auto& storage = tensor.storage();
  c10::Storage same(c10::Storage::use_byte_size_t(), storage.nbytes(),
                    c10::DataPtr(storage.mutable_data(), c10::kCPU), c10::GetCPUAllocator(), true);
  auto result = at::detail::make_tensor<c10::TensorImpl>(
      std::move(same), c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.dtype());
  result.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(),
                                                      tensor.storage_offset());
  return result;
}

using OptionalType = std::optional<at::ScalarType>;
using OptionalLayout = std::optional<at::Layout>;

at::Tensor empty(at::IntArrayRef size, OptionalType dtype, OptionalLayout,
                 std::optional<at::Device> device, std::optional<bool>,
                 std::optional<at::MemoryFormat> format) {
  const c10::DeviceGuard guard(*device);
  return at::detail::empty_generic(size, &device_memory,
                                   c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                   c10::dtype_or_default(dtype), format);
}

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride, OptionalType dtype,
                         OptionalLayout, std::optional<at::Device> device, std::optional<bool>) {
  const c10::DeviceGuard guard(*device);
  return at::detail::empty_strided_generic(size, stride, &device_memory,
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           c10::dtype_or_default(dtype));
}

const at::Tensor& resize(const at::Tensor& tensor, at::IntArrayRef size,
                         std::optional<at::MemoryFormat>) {
  if (tensor.sizes() == size) return tensor;
  auto* impl = tensor.unsafeGetTensorImpl();
  impl->set_sizes_contiguous(size);
  const size_t bytes = (tensor.storage_offset() + tensor.numel()) * tensor.element_size();
  if (const auto& storage = tensor.storage(); bytes > storage.nbytes()) {
    const c10::DeviceGuard guard(tensor.device());
    auto larger = device_memory.allocate(bytes);
    std::memcpy(larger.get(), storage.data(), storage.nbytes());
    storage.set_data_ptr_noswap(std::move(larger));
    storage.set_nbytes(bytes);
  }
  return tensor;
}

at::Tensor copy_from(const at::Tensor& from, const at::Tensor& to, bool non_blocking) {
  if (to.numel() > 0 && is_ours(from) != is_ours(to)) {
    if (!non_blocking || is_ours(from)) wait();
    bytes_to_host += is_ours(from) ? to.nbytes() : 0;
  }
  alias(to).copy_(alias(from));
  if (to.numel() == 0 || is_ours(from)) return to;
  const auto stream = current_streams[to.device().index()];
  if (!non_blocking || owner_of(from.data_ptr()) != -1) {
    ++pageable_uploads;
  } else if (stream != 0) {
    const std::lock_guard lock(uploads_mutex);
    uploads[to.storage().data()] = {stream, clocks[stream][stream] = ++upload_count};
  }
  return to;
}

void record_stream(at::Tensor& tensor, c10::Stream) {
  const std::lock_guard lock(uploads_mutex);
  if (const auto found = uploads.find(tensor.storage().data()); found != uploads.end())
    found->second.is_recorded = true;
}

void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  static const std::set<std::string> WAITING = {"aten::_local_scalar_dense",
                                                "aten::nonzero",
                                                "aten::masked_select",
                                                "aten::equal",
                                                "aten::bincount",
                                                "aten::_unique2",
                                                "aten::unique_consecutive",
                                                "aten::repeat_interleave"};
  const auto& schema = op.schema();
  // CUDA checks the ids of these with an assert, which kills the context.
  static const std::set<std::string> ASSERTING = {
      "aten::index",          "aten::index_select", "aten::_index_put_impl_", "aten::index_add",
      "aten::index_copy",     "aten::gather",       "aten::scatter",          "aten::scatter_add",
      "aten::scatter_reduce", "aten::take",         "aten::repeat_interleave"};
  if (WAITING.contains(schema.name())) wait();
  if (!op.hasKernelForDispatchKey(c10::DispatchKey::CUDA)) fault(schema.name() + " is not in CUDA");

  std::optional<c10::Device> device;
  std::vector<std::pair<at::Tensor, at::Tensor>> aliases;
  const auto convert = [&](const at::Tensor& tensor, bool may_be_on_cpu) {
    if (!tensor.defined() || (tensor.is_cpu() && (may_be_on_cpu || tensor.dim() == 0)))
      return tensor;
    TORCH_CHECK(is_ours(tensor) && device.value_or(tensor.device()) == tensor.device(),
                schema.name(), " expected all tensors to be on the same device");
    device = tensor.device();
    return aliases.emplace_back(tensor, alias(tensor)).second;
  };
  for (auto value = stack->end() - schema.arguments().size(); value != stack->end(); ++value) {
    if (value->isTensor()) {
      *value = convert(value->toTensor(), false);
    } else if (value->isTensorList()) {
      auto list = value->toTensorVector();
      for (auto& tensor : list) tensor = convert(tensor, false);
      *value = list;
    } else if (value->isOptionalTensorList()) {
      c10::List<std::optional<at::Tensor>> list;
      for (const auto& index : value->toOptionalTensorVector()) {
        if (index && index->defined() && is_ours(*index) && index->dtype() == at::kBool) wait();
        list.push_back(index ? std::optional(convert(*index, true)) : std::nullopt);
      }
      *value = list;
    } else if (value->isDevice()) {
      device = value->toDevice();
      *value = c10::Device(c10::kCPU);
    }
  }
  try {
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  } catch (const std::exception&) {
    if (ASSERTING.contains(schema.name())) fault(schema.name() + " would hit a device assert");
    throw;
  }

  for (auto& [ours, on_cpu] : aliases) {
    if (on_cpu.sizes() != ours.sizes() || on_cpu.storage().data() != ours.storage().data()) {
      alias(resize(ours, on_cpu.sizes(), {})).copy_(on_cpu.clone());
    }
  }
  for (auto value = stack->end() - schema.returns().size(); value != stack->end(); ++value) {
    if (!value->isTensor() || !value->toTensor().defined()) continue;
    const at::Tensor result = value->toTensor();
    const auto given =
        std::ranges::find_if(aliases, [&](auto& it) { return it.second.is_same(result); });
    *value = given != aliases.end()
                 ? given->first
                 : empty(result.sizes(), result.scalar_type(), {}, device, {}, {});
    if (given == aliases.end()) alias(value->toTensor()).copy_(result);
  }
}

}  // namespace

int owner_of(const void* data) {
  const std::lock_guard lock(blocks_mutex);
  auto block = blocks.upper_bound(static_cast<const char*>(data));
  if (block == blocks.begin() || data >= (--block)->second.first) return NOBODY;
  return block->second.second;
}

long current_stream(int device) { return current_streams[device]; }

bool set_registered(const void* data, size_t bytes) {
  const auto* start = static_cast<const char*>(data);
  if (bytes > 0 && (owner_of(start) != NOBODY || owner_of(start + bytes - 1) != NOBODY))
    return false;
  const std::lock_guard lock(blocks_mutex);
  if (bytes == 0) return blocks.erase(start) == 1;
  blocks[start] = {start + bytes, -1};
  return true;
}

void note_pinned_read() { reads_pinned = true; }

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_cpu>());
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", &empty);
  library.impl("empty_strided", &empty_strided);
  library.impl("resize_", &resize);
  library.impl("_copy_from", &copy_from);
  library.impl("as_strided", &at::native::as_strided_tensorimpl);
  library.impl("record_stream", &record_stream);
  library.impl("view", &at::native::view);
  library.impl("unfold", &at::native::unfold);
  library.impl("_reshape_alias", &at::native::_reshape_alias);
  library.impl("set_.source_Storage",
               static_cast<at::Tensor& (*)(at::Tensor&, at::Storage)>(&at::native::set_));
  library.impl("set_.source_Storage_storage_offset", &at::native::set_storage_cpu_);
}

TORCH_LIBRARY(cuda_on_host, library) {
  c10::SetAllocator(TYPE, &device_memory);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  library.def("waits", [] { return waits.load(); });
  library.def("bytes_to_host", [] { return bytes_to_host.load(); });
  library.def("side_uploads", [] { return upload_count.load(); });
  library.def("pageable_uploads", [] { return pageable_uploads.load(); });
  library.def("pinned_bytes", [] { return pinned_bytes.load(); });
  library.def("take_contexts", [] { return contexts.exchange(0); });
  library.def("is_pinned_at", [](int64_t at) { return owner_of(reinterpret_cast<void*>(at)) == -1; });
  library.def("reads_pinned", [] { return reads_pinned.load(); });
  library.def("faults", &take_faults);
  library.def("last_stream", &stream_of_last_launch);
  library.def("launched", &launched_kernels);
}
