#include "graphbolt/cpp/runtime.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/EmptyTensor.h>
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/safe_numerics.h>
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <optional>
#include <unordered_map>

#include "graphbolt/src/runtime/torch.rs.h"

namespace graphbolt {
namespace {

// A back end outside torch can ask by its name to be driven as CUDA is, as that of our tests does.
bool is_gpu(const at::Tensor& tensor) {
  return tensor.is_cuda() ||
         (tensor.is_privateuseone() && c10::get_privateuse1_backend() == "cuda_on_host");
}

// An inference tensor would not count its writes, and the graph's indexes depend on that count.
struct CountingWrites {
  CountingWrites() {
    if (c10::InferenceMode::is_enabled()) {
      inference.emplace(false);
    }
  }

  std::optional<c10::InferenceMode> inference;
};

at::TensorOptions beside(const at::Tensor& like, int8_t dtype) {
  return at::TensorOptions(like.device()).dtype(static_cast<at::ScalarType>(dtype));
}

void release(void* owner) { rust::Box<Owner>::from_raw(static_cast<Owner*>(owner)); }

// A storage with this deleter stands for another, whose bytes are written to behind torch's back.
void release_uncounted(void* storage) { delete static_cast<c10::Storage*>(storage); }

c10::Stream stream_of(const at::Tensor& like) {
  return c10::impl::VirtualGuardImpl(like.device().type()).getStream(like.device());
}

// A storage that is pinned in place keeps its context, and has its deleter wrapped.
struct Registered {
  c10::DeleterFnPtr deleter;
  rust::Box<Owner> registration;
  uint32_t process;
};

struct Registrations {
  std::mutex mutex;
  std::unordered_map<void*, Registered> by_context;
};

// It is never destroyed, since tensors may outlive the statics. A fork waits for its mutex.
Registrations& registrations() {
  static Registrations* const all = [] {
    const auto unlock = [] { registrations().mutex.unlock(); };
    auto* made = new Registrations;
    pthread_atfork([] { registrations().mutex.lock(); }, unlock, unlock);
    return made;
  }();
  return *all;
}

void release_registered(void* context) {
  std::unique_lock lock(registrations().mutex);
  auto entry = registrations().by_context.extract(context);
  lock.unlock();
  const c10::DeleterFnPtr deleter = entry.mapped().deleter;
  entry = {};
  deleter(context);
}

}  // namespace

Layout layout_of(const at::Tensor& tensor) {
  Layout layout{};
  if (!tensor.defined() || tensor.layout() != at::kStrided || tensor.is_nested()) {
    return layout;
  }
  layout.dense = true;
  layout.dtype = static_cast<int8_t>(tensor.scalar_type());
  layout.item_size = tensor.element_size();
  layout.rank = tensor.dim();
  layout.len = tensor.numel();
  layout.stride = layout.rank > 0 ? tensor.stride(0) : 1;
  layout.contiguous = tensor.is_contiguous();
  layout.deferred = tensor.is_neg() || tensor.is_conj();
  layout.version = tensor.is_inference() || tensor.requires_grad() ? -1 : tensor._version();
  const bool is_ordinary = !tensor.is_quantized() && tensor.has_storage() &&
                           !tensor.key_set().has(c10::DispatchKey::Python);
  layout.on_cpu = is_ordinary && tensor.is_cpu();
  layout.is_uncounted =
      layout.on_cpu && tensor.storage().data_ptr().get_deleter() == release_uncounted;
  layout.is_borrowed = layout.on_cpu && !tensor.storage().resizable();
  if (layout.is_uncounted) {
    layout.version = -1;
  }
  layout.on_gpu = is_ordinary && is_gpu(tensor);
  layout.device_index = tensor.device().index();
  if ((layout.on_cpu || layout.on_gpu) && layout.len > 0) {
    const size_t offset = tensor.storage_offset() * layout.item_size;
    const auto* base = static_cast<const uint8_t*>(tensor.storage().data());
    if (base != nullptr && offset <= tensor.storage().nbytes()) {
      layout.address = reinterpret_cast<size_t>(base + offset);
      layout.readable = tensor.storage().nbytes() - offset;
    }
    layout.freed = layout.readable < at::detail::computeStorageNbytes(
                                         tensor.sizes(), tensor.strides(), layout.item_size);
  }
  return layout;
}

at::Tensor* adopt(uint8_t* data, size_t bytes, rust::Slice<const int64_t> shape, int8_t dtype,
                  rust::Box<Owner> owner) {
  const auto type = static_cast<at::ScalarType>(dtype);
  TORCH_CHECK(dtype >= 0 && type < at::ScalarType::Undefined && !c10::isQIntType(type),
              "unknown dtype code ", int{dtype});
  const auto meta = c10::scalarTypeToTypeMeta(type);
  uint64_t needed = meta.itemsize();
  for (const int64_t size : shape) {
    TORCH_CHECK(size >= 0 && !c10::mul_overflows(needed, static_cast<uint64_t>(size), &needed),
                "impossible tensor size ", size);
  }
  TORCH_CHECK(needed == bytes, "a tensor of ", needed, " bytes has ", bytes, " bytes of data");

  at::DataPtr pointer(data, owner.into_raw(), release, at::kCPU);
  // With an allocator the tensor can be resized like any other, which from_blob's cannot.
  c10::Storage storage(c10::Storage::use_byte_size_t(), static_cast<int64_t>(bytes),
                       std::move(pointer), c10::GetCPUAllocator(), /*resizable=*/true);
  const CountingWrites counting;
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), meta);
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous({shape.data(), shape.size()});
  return new at::Tensor(std::move(tensor));
}

const Owner* owner_of(const at::Tensor& tensor) {
  return tensor.storage().data_ptr().cast_context<Owner>(release);
}

std::unique_ptr<at::Tensor> as_uncounted(const at::Tensor& tensor) {
  const c10::Storage& bytes = tensor.storage();
  at::DataPtr pointer(const_cast<void*>(bytes.data()), new c10::Storage(bytes), release_uncounted,
                      at::kCPU);
  c10::Storage storage(c10::Storage::use_byte_size_t(), static_cast<int64_t>(bytes.nbytes()),
                       std::move(pointer));
  const CountingWrites counting;
  auto alias = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.dtype());
  alias.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(),
                                                     tensor.storage_offset());
  return std::make_unique<at::Tensor>(std::move(alias));
}

bool needs_grad(const at::Tensor& tensor) {
  return (tensor.requires_grad() && c10::GradMode::is_enabled()) ||
         tensor._fw_grad(/*level=*/0).defined();
}

bool same_device(const at::Tensor& a, const at::Tensor& b) {
  return a.defined() && b.defined() && a.device() == b.device();
}

rust::String device_name(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.device().str() : "no device";
}

std::unique_ptr<at::Tensor> empty_beside(const at::Tensor& like, int64_t len, int8_t dtype) {
  const CountingWrites counting;
  return std::make_unique<at::Tensor>(at::empty({len}, beside(like, dtype)));
}

std::unique_ptr<at::Tensor> range_beside(const at::Tensor& like, int64_t start, int64_t end,
                                         int8_t dtype) {
  const CountingWrites counting;
  return std::make_unique<at::Tensor>(at::arange(start, end, beside(like, dtype)));
}

std::unique_ptr<at::Tensor> moved_beside(const at::Tensor& tensor, const at::Tensor& like,
                                         bool non_blocking) {
  const CountingWrites counting;
  return std::make_unique<at::Tensor>(tensor.to(like.device(), tensor.scalar_type(), non_blocking));
}

std::unique_ptr<at::Tensor> pinned(const at::Tensor& tensor) {
  const CountingWrites counting;
  return std::make_unique<at::Tensor>(tensor.pin_memory());
}

bool is_pinned(const at::Tensor& tensor) { return tensor.is_pinned(); }

int32_t current_accelerator() { return at::accelerator::getDeviceIndex(); }

rust::Slice<const uint8_t> storage_bytes(const at::Tensor& tensor) {
  return {static_cast<const uint8_t*>(tensor.storage().data()), tensor.storage().nbytes()};
}

void unregister_when_freed(const at::Tensor& tensor, rust::Box<Owner> registration) {
  c10::DataPtr& pointer = tensor.storage().mutable_data_ptr();
  const std::lock_guard lock(registrations().mutex);
  auto& all = registrations().by_context;
  // A forked child may have inherited its parent's entry.
  if (const auto known = all.find(pointer.get_context()); known != all.end()) {
    known->second.registration = std::move(registration);
    known->second.process = process_id();
    return;
  }
  const c10::DeleterFnPtr deleter = pointer.get_deleter();
  all.emplace(pointer.get_context(), Registered{deleter, std::move(registration), process_id()});
  TORCH_CHECK(pointer.compare_exchange_deleter(deleter, release_registered));
}

bool is_registered(const at::Tensor& tensor) {
  const c10::DataPtr& pointer = tensor.storage().data_ptr();
  if (pointer.get_deleter() != release_registered) {
    return false;
  }
  const std::lock_guard lock(registrations().mutex);
  return registrations().by_context.at(pointer.get_context()).process == process_id();
}

size_t current_stream(const at::Tensor& like) {
  return reinterpret_cast<size_t>(stream_of(like).native_handle());
}

int64_t new_stream(const at::Tensor& like) {
  return c10::impl::VirtualGuardImpl(like.device().type()).getNewStream(like.device()).id();
}

void set_stream(const at::Tensor& like, int64_t id) {
  const c10::impl::VirtualGuardImpl guard(like.device().type());
  guard.setDevice(like.device());
  guard.exchangeStream(c10::Stream(c10::Stream::UNSAFE, like.device(), id));
}

std::unique_ptr<c10::Event> record_event(const at::Tensor& like) {
  auto event = std::make_unique<c10::Event>(like.device().type());
  event->record(stream_of(like));
  return event;
}

void wait_for_event(const c10::Event& event, const at::Tensor& like) {
  event.block(stream_of(like));
}

void record_stream(const at::Tensor& tensor) {
  if (is_gpu(tensor) && tensor.numel() > 0) {
    tensor.record_stream(stream_of(tensor));
  }
}

rust::String library_file() {
  Dl_info info{};
  const bool found = dladdr(reinterpret_cast<void*>(&c10::GetCPUAllocator), &info) != 0;
  return rust::String::lossy(found && info.dli_fname != nullptr ? info.dli_fname : "");
}

rust::String dtype_name(int8_t dtype) {
  return std::string(c10::getDtypeNames(static_cast<at::ScalarType>(dtype)).first);
}

std::unique_ptr<WeakStorageImpl> weak_storage(const at::Tensor& tensor) {
  return std::make_unique<WeakStorageImpl>(tensor.storage().getWeakStorageImpl());
}

uint32_t process_id() {
  // Written again only in a forked child, while that has one thread.
  static uint32_t id = (pthread_atfork(nullptr, nullptr, [] { id = getpid(); }), getpid());
  return id;
}

size_t num_threads() { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

void run_on_pool(size_t workers, const Job& job) {
  at::parallel_for(0, static_cast<int64_t>(workers), 1, [&](int64_t, int64_t) { job.run(); });
}

uint64_t draw_from_default_generator() {
  auto generator = at::detail::getDefaultCPUGenerator();
  const std::lock_guard<std::mutex> lock(generator.mutex());
  return generator.get<at::CPUGeneratorImpl>()->random64();
}

}  // namespace graphbolt
