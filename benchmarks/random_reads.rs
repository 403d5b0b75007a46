//! Prints how many independent 8-byte reads a second some threads make at random places in a
//! gigabyte, with huge pages and prefetching. That bounds a walk on a graph of that size.

use std::time::Instant;

const WORDS: usize = 1 << 27;
const READS: usize = 1 << 24;
const AHEAD: usize = 32;
const MADV_HUGEPAGE: i32 = 14;

unsafe extern "C" {
    fn madvise(address: *mut u8, bytes: usize, advice: i32) -> i32;
}

fn place(step: usize) -> usize {
    let mixed = (step as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 37) as usize
}

fn read(words: &[u64], first: usize) -> u64 {
    (first..first + READS).fold(0, |sum, step| {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(words.as_ptr().wrapping_add(place(step + AHEAD)).cast());
        }
        sum ^ words[place(step)]
    })
}

fn main() {
    let threads: usize = std::env::args().nth(1).and_then(|it| it.parse().ok()).unwrap_or(1);
    let mut words = Vec::<u64>::with_capacity(WORDS);
    let start = words.as_mut_ptr().cast::<u8>();
    // SAFETY: it is only advice, about whole pages of our own allocation.
    unsafe { madvise(start.add(start.align_offset(4096)), 8 * WORDS - 4096, MADV_HUGEPAGE) };
    words.extend(0..WORDS as u64);

    let mut rates: Vec<_> = (0..5)
        .map(|round| {
            let (start, words) = (Instant::now(), &words);
            std::thread::scope(|scope| {
                for thread in round * threads..(round + 1) * threads {
                    scope.spawn(move || std::hint::black_box(read(words, thread * READS)));
                }
            });
            (threads * READS) as f64 / start.elapsed().as_secs_f64()
        })
        .collect();
    rates.sort_by(f64::total_cmp);
    println!("{}", rates[2]);
}
