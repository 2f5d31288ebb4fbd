use anyhow::Result;
use leak_metrics::Traces;
use leak_models::{CertifySettings, certify};
use leak_sim::{Scenario, Simulator};

use super::Outcome;
use super::certify::{Circumstances, outcome};
use crate::labels::Kind;
use crate::text::figure;

const TRACES: usize = 500_000;
const SNR: f64 = 0.1;

pub fn run() -> Result<Outcome> {
    let device = Simulator::new(Scenario::Unprotected, SNR).adc(8);
    let (values, labels) = device.simulate::<u8>(TRACES)?;
    let certificate =
        certify(&Traces::univariate(&values), &labels, &CertifySettings::default().classes(256))?;

    let circumstances = Circumstances {
        kind: Kind::WholeByte,
        classes_known: true,
        all_samples: true,
        from_state: false,
    };
    let (Outcome { table, mut json }, exact) =
        (outcome(&certificate, circumstances), device.exact_mi()?);
    json["exact_mi"] = exact.into();
    let table = format!(
        "A simulated device leaks the Hamming weight of an AES S-box output, at SNR {SNR}, through an 8-bit ADC.\n\
         Its true leakage is known: {} bits. From its traces alone, `leak certify` finds this:\n\n{table}",
        figure(exact),
    );
    Ok(Outcome { table, json })
}
