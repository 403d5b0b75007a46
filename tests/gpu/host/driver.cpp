// As much of the CUDA driver as graphbolt calls. It takes NVRTC's machine code, checks that it is
// for the device and has the kernel, and then runs the same source, compiled for the host.
//
// Pieces run in scrambled order on several threads, so a result that depends on order shows up.

#include <elf.h>

#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "shared.h"

namespace {

std::mutex mutex;
std::set<std::string> faults, launched;
std::atomic<bool> strayed;
std::atomic<long> last_stream;

}  // namespace

int fault(const std::string& what) {
  const std::lock_guard lock(mutex);
  faults.insert(what);
  return 1;
}

namespace kernels {

struct Index {
  unsigned x;
};
thread_local Index blockIdx, threadIdx, blockDim, gridDim;

#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(threads)
#define STRAY() strayed = true

using Word = unsigned long long;
using std::expm1, std::floor, std::log;

Word __umul64hi(Word a, Word b) { return static_cast<unsigned __int128>(a) * b >> 64; }
int __clzll(long long value) { return std::countl_zero(Word(value)); }
double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
long long __double_as_longlong(double value) { return std::bit_cast<long long>(value); }
float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

template <class Change>
Word update(Word* address, Change change) {
  const std::atomic_ref word(*address);
  Word old = word.load();
  while (!word.compare_exchange_weak(old, change(old))) {
  }
  return old;
}
Word atomicAdd(Word* at, Word value) {
  return update(at, [=](Word old) { return old + value; });
}
Word atomicMin(Word* at, Word value) {
  return update(at, [=](Word old) { return std::min(old, value); });
}
Word atomicMax(Word* at, Word value) {
  return update(at, [=](Word old) { return std::max(old, value); });
}
Word atomicCAS(Word* at, Word expected, Word value) {
  return update(at, [=](Word old) { return old == expected ? value : old; });
}

#include "common.cuh"

struct Kernel {
  size_t bytes;
  void (*run)(void** parameters);
};

template <class Arguments, void (*function)(Launch, Arguments)>
constexpr Kernel kernel = {sizeof(Arguments), [](void** parameters) {
                             function(*static_cast<Launch*>(parameters[0]),
                                      *static_cast<Arguments*>(parameters[1]));
                           }};

// Written by __init__.py: includes each family, and lists `KERNELS` by name.
#include "families.inc"

}  // namespace kernels

namespace {

constexpr int ARCHITECTURES[DEVICES] = {90, 80};

// A context is its device's index plus one.
thread_local std::vector<long> contexts;

struct Module {
  long device;
  std::string image;
};

struct Function {
  long device;
  std::string name;
};

// A `View` is an address, a length, a stride and a dtype. None may point at another device's
// memory, or at memory that has been freed.
void check_arrays(const Function& function, const long long* words, size_t count) {
  for (size_t at = 0; at + 3 < count; ++at) {
    const auto [address, len, stride, dtype] =
        std::tie(words[at], words[at + 1], words[at + 2], words[at + 3]);
    const bool is_address = address >> 44 > 0 && address >> 47 == 0;
    if (!is_address || len <= 0 || len >> 32 || stride <= 0 || stride >> 16 || dtype < 0 ||
        dtype > 63)
      continue;
    for (const long long byte : {address, address + (len - 1) * stride}) {
      const int owner = owner_of(reinterpret_cast<void*>(byte));
      if (owner == -1) {
        note_pinned_read();
      } else if (owner != function.device) {
        fault(function.name + " got memory that it cannot read");
      }
    }
  }
}

}  // namespace

std::vector<std::string> take_faults() {
  const std::lock_guard lock(mutex);
  const auto taken = std::exchange(faults, {});
  return {taken.begin(), taken.end()};
}

std::vector<std::string> launched_kernels() {
  const std::lock_guard lock(mutex);
  return {launched.begin(), launched.end()};
}

long stream_of_last_launch() { return last_stream; }

extern "C" {

int cuInit(unsigned) { return 0; }

// NVRTC looks for this in any driver that is loaded, and manages without the table.
int cuGetExportTable(const void** table, const void*) { return *table = nullptr, 1; }

int cuGetErrorString(int, const char** text) { return *text = "see the harness's faults", 0; }

int cuDeviceGet(int* device, int index) { return *device = index, index >= DEVICES; }

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  constexpr int MAJOR = 75, MINOR = 76;
  *value = attribute == MAJOR ? ARCHITECTURES[device] / 10 : ARCHITECTURES[device] % 10;
  return attribute != MAJOR && attribute != MINOR;
}

int cuDevicePrimaryCtxRetain(long* context, int device) { return *context = device + 1, 0; }

int cuCtxPushCurrent_v2(long context) { return contexts.push_back(context), 0; }

int cuCtxPopCurrent_v2(long* context) {
  if (contexts.empty()) return fault("a context was popped too often");
  return *context = contexts.back(), contexts.pop_back(), 0;
}

int cuMemHostGetDevicePointer_v2(void** mapped, void* host, unsigned) {
  return *mapped = host, contexts.empty() || owner_of(host) != -1;
}

int cuMemHostRegister_v2(void* host, size_t bytes, unsigned) {
  return contexts.empty() ? fault("memory was pinned with no context") : !set_registered(host, bytes);
}

int cuMemHostUnregister(void* host) {
  return contexts.empty() || !set_registered(host, 0) ? fault("memory could not be unpinned") : 0;
}

int cuModuleLoadData(Module** module, const char* image) {
  if (contexts.empty()) return fault("a module was loaded with no context");
  if (std::memcmp(image, ELFMAG, SELFMAG) != 0) return fault("a module is not machine code");
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(image);
  const long device = contexts.back() - 1;
  // The architecture moved up a byte in CUDA 13.
  const int architecture = header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff;
  if (architecture != ARCHITECTURES[device]) return fault("a module is for another architecture");
  return *module = new Module{device, {image, header.e_shoff}}, 0;
}

int cuModuleGetFunction(Function** function, const Module* module, const char* name) {
  const std::string section = std::string(".text.") + name + '\0';
  if (module->image.find(section) == std::string::npos)
    return fault(section + " is not in its module");
  return *function = new Function{module->device, name}, 0;
}

int cuLaunchKernel(const Function* function, unsigned blocks, unsigned, unsigned, unsigned threads,
                   unsigned, unsigned, unsigned, long stream, void** parameters, void**) {
  const auto& [device, name] = *function;
  const auto kernel = kernels::KERNELS.at(name);
  const auto launch = *static_cast<kernels::Launch*>(parameters[0]);
  if (contexts.empty() || contexts.back() != device + 1)
    return fault(name + " ran in another context");
  if (stream != current_stream(device)) return fault(name + " ran on another stream");
  if (blocks == 0 || threads > 256) return fault(name + " has an impossible grid");
  if (size_t(launch.bytes) != kernel.bytes)
    return fault(name + " got too many or too few arguments");
  check_arrays(*function, static_cast<long long*>(parameters[1]), kernel.bytes / 8);

  const long total = std::min<long>(long(blocks) * threads, launch.pieces);
  long step = total * 5 / 8 + 1;
  while (std::gcd(step, total) != 1) ++step;
#pragma omp parallel for schedule(dynamic, 64) if (total > 2048)
  for (long at = 0; at < total; ++at) {
    const long thread = (at + 1) * step % total;
    kernels::gridDim = {blocks}, kernels::blockDim = {threads};
    kernels::blockIdx = {unsigned(thread / threads)},
    kernels::threadIdx = {unsigned(thread % threads)};
    kernel.run(parameters);
  }
  if (strayed.exchange(false)) fault(name + " tried to leave an array");
  const std::lock_guard lock(mutex);
  last_stream = stream;
  launched.insert(name + "@" + std::to_string(ARCHITECTURES[device]));
  return 0;
}
}
