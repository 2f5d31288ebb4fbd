//! Recording, fitting, scoring and storing work without the heap.

use leak_models::metrics::{Fixed, Restore, Score, scratch_len};
use leak_models::*;
use leak_sim::{Scenario, Simulator};

fn on_the_stack() -> Result<[f64; 4]> {
    let device = Simulator::new(Scenario::Unprotected, 1.0).adc(5);
    let (mut run, mut trace) = (device.run(0)?, [0u8]);
    let mut next = || {
        run.next_trace(&mut trace)
            .map(|plaintext| (trace, device.label(plaintext).count_ones() as Label))
    };
    let mut histogram = Histograms::<u16, Fixed<9, 1, 32>>::fixed(Codes::new(0));
    let (mut covariance, mut restored) =
        (Covariance::<u8, Fixed<9>>::fixed(), Covariance::<u8, Fixed<9>>::fixed());
    for _ in 0..20_000 {
        let (trace, label) = next()?;
        histogram.record(&trace, label)?;
        covariance.record(&trace, label)?;
    }
    let (mut bytes, mut len) = ([0; 256], 0);
    covariance.save(&mut |piece| {
        bytes[len..][..piece.len()].copy_from_slice(piece);
        len += piece.len();
    });
    restored.restore(&mut &bytes[..len])?;

    let settings = TemplateSettings::default();
    let template = Template::fit_in(
        &restored,
        &settings,
        [0f32; Template::buffer_len(9, 1, 1)],
        &mut [0.0; Template::scratch_len(9, 1, &Means::PerClass)],
    )?;
    let exhaustive = Exhaustive::fit_in(
        &histogram,
        0,
        Smoothing::NONE,
        [0f32; Exhaustive::buffer_len(9, 32)],
        &mut [0.0; 64],
    )?;
    let prior = [1.0, 8.0, 28.0, 56.0, 70.0, 56.0, 28.0, 8.0, 1.0];
    let (mut gpi, mut epi, scratch) =
        (Score::fixed(&prior)?, Score::fixed(&prior)?, &mut [0f32; scratch_len(9, 1)]);
    for _ in 0..20_000 {
        let (trace, label) = next()?;
        gpi.record(&template, &trace, label, scratch)?;
        epi.record(&exhaustive, &trace, label, scratch)?;
    }
    let table = histogram.table(0)?;
    Ok([
        table.ehi(Prior::Observed)?.bits,
        table.upper_bound(0.99)?.bits,
        gpi.perceived(Prior::Observed)?.bits,
        epi.perceived(Prior::Observed)?.bits,
    ])
}

#[test]
fn nothing_is_allocated() {
    let mut values = Ok([0.0; 4]);
    assert_eq!(allocation_counter::measure(|| values = on_the_stack()).count_total, 0);
    assert!(values.unwrap().iter().all(|bits| (bits - 0.49).abs() < 0.04), "{values:?}");
    assert_eq!(
        allocation_counter::measure(|| drop(std::hint::black_box(vec![0u8]))).count_total,
        1
    );
}
