//! All that depends on the board: starting, stopping, output, and counting instructions.
//!
//! Output goes through semihosting, which QEMU and debug probes serve.

#[cfg(target_arch = "arm")]
pub use cortex_m_rt::entry;
#[cfg(target_arch = "riscv32")]
pub use riscv_rt::entry;
use semihosting::io::Write;
pub use semihosting::println;
pub use semihosting::process::exit;

/// Makes `run`, which returns a `Result`, the program.
#[macro_export]
macro_rules! program {
    ($run:ident) => {
        #[$crate::board::entry]
        fn main() -> ! {
            $crate::board::exit($run().is_err().into())
        }
    };
}

/// It leaves the message alone, so that no formatting code is linked for it.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    exit(101)
}

/// Sends to the host whatever `write` hands to its sink. On a real board this is a serial port.
pub fn send(write: impl FnOnce(&mut dyn FnMut(&[u8]))) {
    let mut file = semihosting::fs::File::create(c"state.leak").expect("the host takes a file");
    write(&mut |piece| file.write_all(piece).expect("the host takes the bytes"));
}

#[cfg(target_arch = "arm")]
#[inline(always)]
fn ticks<R>(work: impl FnOnce() -> R) -> (u32, R) {
    use cortex_m::peripheral::{SYST, syst::SystClkSource};
    const TOP: u32 = (1 << 24) - 1;
    // SAFETY: nothing else in these programs uses the core's peripherals.
    let mut timer = unsafe { cortex_m::Peripherals::steal() }.SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(TOP);
    timer.clear_current();
    timer.enable_counter();
    let start = SYST::get_current();
    let result = core::hint::black_box(core::hint::black_box(work)());
    let end = SYST::get_current();
    assert!(!timer.has_wrapped());
    (start.wrapping_sub(end) & TOP, result)
}

#[cfg(target_arch = "riscv32")]
#[inline(always)]
fn ticks<R>(work: impl FnOnce() -> R) -> (u32, R) {
    let start = riscv::register::minstret::read();
    let result = core::hint::black_box(core::hint::black_box(work)());
    (riscv::register::minstret::read().wrapping_sub(start) as u32, result)
}

#[inline(never)]
fn thousand_nops() {
    // SAFETY: it does nothing.
    unsafe { core::arch::asm!(".rept 1000", "nop", ".endr") };
}

/// Runs `work`, and prints its instructions for each of `parts`.
///
/// Under `-icount`, QEMU's timers advance with instructions; a run of NOPs gives the scale.
pub fn counted<R>(name: &str, parts: u32, work: impl FnOnce() -> R) -> R {
    let ((once, ()), (twice, ())) =
        (ticks(thousand_nops), ticks(|| (0..2).for_each(|_| thousand_nops())));
    let (taken, result) = ticks(work);
    let tenths = 10_000 * u64::from(taken) / u64::from((twice - once) * parts);
    println!("instructions {name} {}.{}", tenths / 10, tenths % 10);
    result
}

/// Runs `work`, and prints the greatest depth that the stack reached.
pub fn with_stack_meter<R>(work: fn() -> R) -> R {
    const PAINT: u32 = 0xcccc_cccc;
    unsafe extern "C" {
        static mut __sheap: u32;
        static _stack_start: u32;
    }
    let (bottom, top) = (&raw mut __sheap, &raw const _stack_start);
    let free_words = ((&raw const work).addr() - 256 - bottom.addr()) / 4;
    // SAFETY: the words between the statics and well below this frame are RAM that nothing uses yet.
    (0..free_words).for_each(|word| unsafe { bottom.add(word).write_volatile(PAINT) });
    let result = core::hint::black_box(work)();
    // SAFETY: the same words, which the stack has left again.
    let untouched = (0..free_words)
        .take_while(|&word| unsafe { bottom.add(word).read_volatile() } == PAINT)
        .count();
    assert!(untouched > 0);
    println!("bytes stack {}", top.addr() - bottom.addr() - 4 * untouched);
    result
}
