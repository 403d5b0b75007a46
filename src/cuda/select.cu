// Kernels that copy: rows of a table, checked ids, and the row of each entry.
//
// Each thread writes its own element of the result, so they need no coordination. A bad id sets the
// status flag, and is never used as an index.

struct alignas(16) Wide {
  u64 low, high;
};

// A piece for each `word` bytes of the result. A row has `words` of them, and negative ids count
// from the end. Neighbouring threads read neighbouring words, which matters most over PCIe.
struct Gather {
  View status, table, index, out;
  // Rows lie `pitch` words apart.
  i64 rows, words, pitch, word;

  template <class T>
  DEVICE void copy(i64 from, i64 to) const {
    reinterpret_cast<T*>(out.data)[to] = reinterpret_cast<const T*>(table.data)[from];
  }

  DEVICE void run(i64 at) const {
    const i64 id = index[at / words], row = id < 0 ? id + rows : id;
    if (u64(row) >= u64(rows)) return status.fail();
    const i64 from = row * pitch + at % words;
    if (word == 16) copy<Wide>(from, at);
    else if (word == 8) copy<u64>(from, at);
    else if (word == 4) copy<u32>(from, at);
    else if (word == 2) copy<short>(from, at);
    else if (word == 1) copy<char>(from, at);
  }
};
KERNEL(gather, Gather)

// A piece for each id, which must be below `count`. One that is not becomes 0, to do no harm.
struct CopyIds {
  View status, ids, out;
  i64 count;

  DEVICE void run(i64 at) const {
    const bool is_valid = u64(ids[at]) < u64(count);
    if (!is_valid) status.fail();
    out.set(at, is_valid ? ids[at] : 0);
  }
};
KERNEL(copy_ids, CopyIds)

// A piece for each row: offsets are not negative, and never decrease.
struct CheckOffsets {
  View status, offsets;

  DEVICE void run(i64 row) const {
    if (offsets[row] < 0 || offsets[row] > offsets[row + 1]) status.fail();
  }
};
KERNEL(check_offsets, CheckOffsets)

// A piece for each entry, counted from the first offset.
struct Expand {
  View offsets, out;

  DEVICE void run(i64 at) const { out.set(at, row_of(offsets, offsets[0] + at)); }
};
KERNEL(expand, Expand)

// `lanes` pieces: adds up a hash of each value and its position.
struct Checksum {
  View values, out;
  i64 lanes;

  DEVICE void run(i64 lane) const {
    u64 sum = 0;
    for (i64 at = lane; at < values.len; at += lanes) {
      const i64 bits = values.dtype == I64 ? values[at] : __double_as_longlong(values.real(at));
      sum += mix(u64(bits) ^ mix(at + GAMMA));
    }
    if (out.has(0)) atomicAdd(out.word(0), sum);
  }
};
KERNEL(checksum, Checksum)
