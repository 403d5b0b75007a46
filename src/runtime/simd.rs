//! Prefetching, and vector instructions chosen at run time.
#![allow(unsafe_code)]

const CACHE_LINE: usize = 64;

/// Starts loading `values[index]`. The index may be out of range.
#[inline(always)]
pub(crate) fn prefetch<T>(values: &[T], index: usize) {
    prefetch_address::<true, _>(values.as_ptr().wrapping_add(index));
}

/// As [`prefetch`], for one of many scattered reads that come much later. It loads only the
/// second-level cache, which can have more misses under way than the first.
#[inline(always)]
pub(crate) fn prefetch_far<T>(values: &[T], index: usize) {
    prefetch_address::<false, _>(values.as_ptr().wrapping_add(index));
}

/// Does [`prefetch_far`] at the same position of one or two arrays, whatever their element types.
#[derive(Clone, Copy)]
pub(crate) struct Prefetcher {
    /// An array's start and the size of its elements.
    first: (*const u8, usize),
    second: Option<(*const u8, usize)>,
}

impl Prefetcher {
    pub(crate) fn new<A, B>(first: &[A], second: Option<&[B]>) -> Self {
        Self {
            first: (first.as_ptr().cast(), size_of::<A>()),
            second: second.map(|second| (second.as_ptr().cast(), size_of::<B>())),
        }
    }

    #[inline(always)]
    pub(crate) fn prefetch(self, index: usize) {
        let ask = |(start, size): (*const u8, usize)| {
            prefetch_address::<false, _>(start.wrapping_add(index * size))
        };
        ask(self.first);
        self.second.map(ask);
    }
}

#[inline(always)]
fn prefetch_address<const NEAR: bool, T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address, and every x86-64 has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match NEAR {
            true => _mm_prefetch::<_MM_HINT_T0>(address.cast()),
            false => _mm_prefetch::<_MM_HINT_T1>(address.cast()),
        }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, whatever the address, and changes no state.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Starts loading up to `lines` cache lines of `values[start..start + len]`.
#[inline(always)]
pub(crate) fn prefetch_run<T>(values: &[T], start: usize, len: usize, lines: usize) {
    let step = (CACHE_LINE / size_of::<T>().max(1)).max(1);
    let len = len.min(lines * step);
    for offset in (0..len).step_by(step) {
        prefetch(values, start.wrapping_add(offset));
    }
    prefetch(values, start.wrapping_add(len.saturating_sub(1)));
}

/// Whether the processor has AVX2, and the bit instructions that came with it. Torch's variable
/// `ATEN_CPU_CAPABILITY=default` turns them off.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn has_avx2() -> bool {
    use std::sync::atomic::AtomicU8;
    use std::sync::atomic::Ordering::Relaxed;

    // 0 until it is known. A lock would not survive a fork.
    static ANSWER: AtomicU8 = AtomicU8::new(0);
    #[cold]
    fn detect() -> u8 {
        let has = std::env::var_os("ATEN_CPU_CAPABILITY").is_none_or(|it| it != "default")
            && is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        ANSWER.store(1 + u8::from(has), Relaxed);
        1 + u8::from(has)
    }
    match ANSWER.load(Relaxed) {
        0 => detect() == 2,
        answer => answer == 2,
    }
}

/// The name of the vector instructions in use.
pub(crate) fn instructions() -> &'static str {
    #[cfg(target_arch = "x86_64")]
    return if has_avx2() { "AVX2" } else { "SSE2" };
    #[cfg(not(target_arch = "x86_64"))]
    return if cfg!(target_feature = "neon") { "NEON" } else { "none" };
}

/// Runs `kernel`, compiled for AVX2 if the processor has it. Only inlined code is compiled that
/// way, so mark the closure and its callees `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorized<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }

        if has_avx2() {
            // SAFETY: the processor was just seen to have these features.
            return unsafe { with_avx2(kernel) };
        }
    }
    kernel()
}
