//! What Rust's compiler and standard library do differently from C's.
use std::cell::Cell;
use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{backtrace::Backtrace, panic, sync::mpsc, thread};

static DROPPED: AtomicUsize = AtomicUsize::new(0);
thread_local!(static CALLS: Cell<u64> = Cell::new(0));

struct Counted;
impl Drop for Counted {
    fn drop(&mut self) {
        DROPPED.fetch_add(1, SeqCst);
    }
}

#[inline(never)]
fn panic_from(depth: u32) {
    let _counted = Counted;
    assert!(depth > 0);
    panic_from(black_box(depth - 1));
}

#[inline(never)]
fn step(code: u64, value: u64) -> u64 {
    CALLS.set(CALLS.get() + 1);
    match code {
        0 => value + 1,
        1 => value * 3,
        2 => value.to_string().len() as u64,
        3 => value << 4,
        4 => value / 5,
        5 => step(black_box(0), value) + 2,
        _ => value ^ 1,
    }
}

// Its frame is large enough to need stack probes.
#[inline(never)]
fn sum_of_ones() -> usize {
    black_box(&[1u8; 100_000].map(black_box)).iter().map(|&one| one as usize).sum()
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    assert!(panic::catch_unwind(|| panic_from(4)).is_err());
    assert!(thread::spawn(|| panic_from(2)).join().is_err());
    let _ = panic::take_hook();
    assert_eq!(DROPPED.load(SeqCst), 8);

    let (sender, receiver) = mpsc::channel::<(u64, Box<dyn Fn(u64) -> u64 + Send>)>();
    for code in 0..7 {
        let sender = sender.clone();
        thread::spawn(move || sender.send((code, Box::new(move |n| step(code, n)))).is_ok());
    }
    let steps: BTreeMap<_, _> = receiver.iter().take(7).collect();
    assert_eq!(steps.values().fold(40, |value, step| step(value)), 13);
    assert_eq!((CALLS.get(), sum_of_ones()), (8, 100_000));
    assert!(Backtrace::force_capture().to_string().lines().count() > 3);
    println!("ok");
}
