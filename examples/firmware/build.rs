//! Fits a template on the host for the firmware to keep in flash, and sets the memory map.

#[path = "src/device.rs"]
#[expect(dead_code, reason = "fitting needs no prior")]
mod device;

use std::path::PathBuf;
use std::{env, fs};

use leak_models::metrics::Fixed;
use leak_models::{Covariance, Means, Save, Template, TemplateSettings};

use crate::device::{CLASSES, Device, SAMPLES};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut device, mut covariance) =
        (Device::new(99)?, Covariance::<u16, Fixed<CLASSES, SAMPLES>>::fixed());
    for _ in 0..20_000 {
        let (trace, label) = device.capture()?;
        covariance.record(&trace, label)?;
    }
    let parameters = [0f32; Template::buffer_len(CLASSES, SAMPLES, SAMPLES)];
    let scratch = &mut [0.0; Template::scratch_len(CLASSES, SAMPLES, &Means::PerClass)];
    let mut stored = Vec::new();
    Template::fit_in(&covariance, &TemplateSettings::default(), parameters, scratch)?
        .save(&mut |piece| stored.extend(piece));
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("template.leak"), stored)?;

    if env::var("CARGO_CFG_TARGET_OS")? == "none" {
        let is_arm = env::var("CARGO_CFG_TARGET_ARCH")? == "arm";
        fs::copy(
            if is_arm { "memory/cortex-m.x" } else { "memory/riscv.x" },
            out.join("memory.x"),
        )?;
        println!("cargo::rustc-link-search={}", out.display());
        if !is_arm {
            println!("cargo::rustc-link-arg-bins=-Tmemory.x");
        }
        println!("cargo::rustc-link-arg-bins=-Tlink.x");
    }
    println!("cargo::rerun-if-changed=memory");
    Ok(())
}
