//! Records a campaign, computes its metrics in place, and sends its state to the host.
#![cfg_attr(target_os = "none", no_std, no_main)]

use core::cell::RefCell;

use critical_section::Mutex;
use firmware::board::{self, counted, println};
use firmware::device::{CLASSES, Device, PRIOR, SAMPLES};
use leak_metrics::{Fixed, FixedCodes, Histograms, Label, Moments, Prior, Result, Save, Score};
use leak_models::{Fitted, Gaussian, Template, Variance};

const TRACES: usize = 4000;
const TEST_TRACES: usize = 500;

struct Campaign {
    /// The top four of the ADC's twelve bits.
    histograms: Histograms<u16, Fixed<CLASSES, SAMPLES, 16>, FixedCodes<0, 8>>,
    moments: Moments<u16, Fixed<CLASSES, SAMPLES>>,
}

static CAMPAIGN: Mutex<RefCell<Campaign>> = Mutex::new(RefCell::new(Campaign {
    histograms: Histograms::fixed(FixedCodes),
    moments: Moments::fixed(),
}));

/// Bytes that can be read as `f32` where they lie.
#[repr(C, align(4))]
struct Aligned<B: ?Sized>(B);

/// Fitted on the host by `build.rs`.
static TEMPLATE: &Aligned<[u8]> =
    &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/template.leak")));

fn with_campaign<R>(work: impl FnOnce(&mut Campaign) -> R) -> R {
    critical_section::with(|section| work(&mut CAMPAIGN.borrow_ref_mut(section)))
}

/// What the ADC's interrupt handler would call.
fn on_trace(trace: &[u16; SAMPLES], label: Label) -> Result<()> {
    with_campaign(|campaign| {
        // The histograms fill up first and refuse more values, so the two cannot come to differ.
        campaign.histograms.record(trace, label)?;
        campaign.moments.record(trace, label)
    })
}

/// Prints in millionths, which spares the flash that formatting floats would take.
fn report(name: &str, value: f64) {
    println!("metric {name} {}", (value * 1e6) as i32);
}

fn evaluate(campaign: &Campaign, device: &mut Device) -> Result<()> {
    let mut snr = [0.0; SAMPLES];
    counted("snr", 1, || campaign.moments.snr(Prior::Observed, &mut snr))?;
    let best = (0..SAMPLES).max_by(|&a, &b| snr[a].total_cmp(&snr[b])).unwrap_or(0);
    let table = campaign.histograms.table(best)?;
    report("snr", snr[best]);
    report("ehi", table.ehi_as::<f32>(Prior::Observed)?.bits.into());
    report("upper", counted("upper", 1, || table.upper_bound(0.99))?.bits);

    let buffer = [0f32; Gaussian::buffer_len(CLASSES)];
    let gaussian = counted("gaussian-fit", 1, || {
        Gaussian::fit_in(&campaign.moments, best, Variance::Pooled, buffer)
    })?;
    let template = Template::<f32, &[f32]>::borrow(&TEMPLATE.0)?;
    let (mut of_gaussian, mut of_template) = (Score::fixed(&PRIOR)?, Score::fixed(&PRIOR)?);
    let scratch = &mut [0f32; CLASSES + SAMPLES];
    for test in 0..TEST_TRACES {
        let (trace, label) = device.capture()?;
        of_gaussian.record(&gaussian, &trace[best..=best], label, scratch)?;
        let mut score = || of_template.record(&template, &trace, label, scratch);
        if test == 0 { counted("template-score", 1, score) } else { score() }?;
    }
    report("gaussian-pi", of_gaussian.perceived(Prior::Observed)?.bits);
    report("template-pi", of_template.perceived(Prior::Observed)?.bits);
    Ok(())
}

fn campaign() -> Result<()> {
    let mut device = Device::new(1)?;
    for row in 0..TRACES {
        let (trace, label) = device.capture()?;
        let record = || on_trace(&trace, label);
        if row == 0 { counted("record-both", SAMPLES as u32, record) } else { record() }?;
    }
    with_campaign(|campaign| {
        evaluate(campaign, &mut device)?;
        board::send(|sink| {
            campaign.histograms.save(sink);
            campaign.moments.save(sink);
        });
        Ok(())
    })
}

fn run() -> Result<()> {
    board::with_stack_meter(campaign).inspect_err(|error| println!("error: {error}"))
}

firmware::program!(run);
