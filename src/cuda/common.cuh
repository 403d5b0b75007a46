// Shared by all the kernels: checked arrays, searches and random numbers.
//
// A kernel is a struct. Its fields are its arguments, each a multiple of eight bytes, and its `run`
// does one independent piece of work. Threads interact only through atomics that commute, so no
// result depends on their order. That also lets tests run the same source on the host, one piece at
// a time.

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned int u32;

#define DEVICE __device__ __forceinline__

// Marks an access that is out of range. The access is skipped, because an assert would kill the
// CUDA context.
#ifndef STRAY
#define STRAY()
#endif

constexpr i64 MOST = 0x7fffffffffffffffLL;

template <class T>
DEVICE T least(T a, T b) { return b < a ? b : a; }
template <class T>
DEVICE T greatest(T a, T b) { return a < b ? b : a; }

DEVICE double infinity() { return __longlong_as_double(0x7ffLL << 52); }

// Torch's dtype codes.
enum : i64 { U8, I8, I16, I32, I64, F16, F32, F64, BOOL = 11, BF16 = 15, ABSENT = -1 };

// A vector of any number type, chosen at run time. All threads take the same branch on the dtype,
// so it is cheap, and it saves compiling a kernel for each combination of dtypes.
struct View {
  char* data;
  i64 len, stride, dtype;

  DEVICE explicit operator bool() const { return dtype != ABSENT; }

  DEVICE bool has(i64 at) const {
    if (u64(at) < u64(len)) return true;
    STRAY();
    return false;
  }

  template <class T>
  DEVICE T& as(i64 at) const { return *reinterpret_cast<T*>(data + at * stride); }

  // Reads from an int32 or int64 vector.
  DEVICE i64 operator[](i64 at) const {
    if (!has(at)) return 0;
    return dtype == I64 ? as<i64>(at) : as<int>(at);
  }

  // Writes to an int32, int64 or bool vector.
  DEVICE void set(i64 at, i64 value) const {
    if (!has(at)) return;
    if (dtype == I64) as<i64>(at) = value;
    else if (dtype == I32) as<int>(at) = int(value);
    else as<char>(at) = char(value);
  }

  // The address of an element of an int64 vector, for atomics. The caller must check `has` first.
  DEVICE u64* word(i64 at) const { return &as<u64>(at); }

  DEVICE double real(i64 at) const {
    if (!has(at)) return 0;
    switch (dtype) {
      case F32: return as<float>(at);
      case F64: return as<double>(at);
      case BF16: return __uint_as_float(u32(as<unsigned short>(at)) << 16);
      case F16: return half(as<unsigned short>(at));
      case U8: case BOOL: return as<unsigned char>(at);
      case I8: return as<signed char>(at);
      case I16: return as<short>(at);
      default: return double((*this)[at]);
    }
  }

  // The value rounded down. NaN becomes the greatest integer.
  DEVICE i64 floored(i64 at) const {
    if (dtype == I64 || dtype == I32) return (*this)[at];
    const double value = floor(real(at));
    if (!(value < 9223372036854775808.0)) return MOST;
    return value < -9223372036854775808.0 ? -MOST - 1 : i64(value);
  }

  // Reads a count that is held on the device, or gives `otherwise` if this view is absent.
  DEVICE i64 count_or(i64 otherwise) const { return *this ? (*this)[0] : otherwise; }

  // Call this on the status to flag bad input. The host then works out what was wrong.
  DEVICE void fail() const { set(0, 1); }

 private:
  static DEVICE double half(u32 bits) {
    const u32 sign = (bits & 0x8000) << 16, rest = (bits & 0x7fff) << 13;
    if ((bits & 0x7c00) == 0x7c00) return __uint_as_float(sign | 0x7f800000 | rest);
    return double(__uint_as_float(sign | rest)) * 5192296858534827628530496329220096.0;  // 2^112
  }
};

// The first of `low..high` for which `is_before` is false, or `high`.
template <class Predicate>
DEVICE i64 search(i64 low, i64 high, Predicate is_before) {
  while (low < high) {
    const i64 middle = low + (high - low) / 2;
    if (is_before(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The row that holds `entry`.
DEVICE i64 row_of(const View& offsets, i64 entry) {
  return search(1, offsets.len - 1, [&](i64 at) { return offsets[at] <= entry; }) - 1;
}

// The generator of runtime/rng.rs, bit for bit.
constexpr u64 GAMMA = 0x9e3779b97f4a7c15ULL;

DEVICE u64 mix(u64 x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

struct Rng {
  u64 state;

  DEVICE u64 bits() { return mix(state += GAMMA); }

  DEVICE i64 below(u64 bound) {
    while (true) {
      const u64 drawn = bits(), low = drawn * bound;
      if (low >= bound || low >= (0 - bound) % bound) return i64(__umul64hi(drawn, bound));
    }
  }

  DEVICE double unit() { return double(i64(bits() >> 11) | 1) / 9007199254740992.0; }
};

struct Key {
  u64 value;

  DEVICE Key child(u64 part) const { return Key{mix(value + (part + 1) * GAMMA)}; }
  DEVICE Rng stream(u64 position) const { return Rng{child(position).value}; }

  DEVICE u32 hash32(i64 id) const {
    u32 x = u32(id) ^ u32(value);
    x = (x ^ (x >> 17)) * 0xed5ad4bbU;
    const u32 salt = (u32(id >> 32) ^ u32(value >> 32)) * 0x9e3779b1U;
    x = (x ^ (x >> 11) ^ salt ^ (salt >> 15)) * 0xac4c1b51U;
    return (x ^ (x >> 15)) * 0x31848babU;
  }
};

// A relation's out-edges: `[destination, edge id]` pairs, ascending within each source's row.
struct OutEdges {
  View indptr, edges;

  DEVICE i64 destination(i64 edge) const { return edges[2 * edge]; }
  DEVICE i64 id(i64 edge) const { return edges[2 * edge + 1]; }

  // The first of the source's edges whose destination is not below `node`.
  DEVICE i64 first_to(i64 source, i64 node) const {
    return search(indptr[source], indptr[source + 1], [&](i64 at) { return destination(at) < node; });
  }

  DEVICE bool contains(i64 source, i64 node) const {
    if (source + 1 >= indptr.len) return false;
    const i64 edge = first_to(source, node);
    return edge < indptr[source + 1] && destination(edge) == node;
  }
};

struct Launch {
  i64 pieces;
  // The size of the arguments, as the launcher counted it.
  i64 bytes;
};

#define KERNEL(name, Arguments)                                                                   \
  extern "C" __global__ void __launch_bounds__(256)                                               \
      name(const Launch launch, const __grid_constant__ Arguments arguments) {                    \
    const i64 step = i64(gridDim.x) * blockDim.x;                                                 \
    for (i64 at = i64(blockIdx.x) * blockDim.x + threadIdx.x; at < launch.pieces; at += step) {   \
      arguments.run(at);                                                                          \
    }                                                                                             \
  }
