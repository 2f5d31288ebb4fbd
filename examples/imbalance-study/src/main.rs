//! The study of Picek et al., *Tipping the Balance*: which remedy for imbalanced classes gives the
//! best attack? See `docs/imbalance.md`.
//!
//! Arguments: a folder for the results, the DPA Contest v2 file, and perhaps `--quick`. A run that
//! the folder already holds is not repeated, so the study can be stopped and taken up again.

mod data;
mod learners;
#[expect(dead_code, reason = "the figures example uses the rest")]
#[path = "../../figures/plot.rs"]
mod plot;
mod remedy;
mod report;
mod trial;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use leak_sim::StandIn;
use rayon::prelude::*;

use crate::data::{Campaign, Split};
use crate::learners::Learner;
use crate::remedy::Remedy;
use crate::trial::Trial;

/// Tensors come and go too fast for an allocator that hands memory back at once.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    // Trials run side by side. Left alone, candle would spin threads of its own for each small tensor.
    for name in ["RAYON_NUM_THREADS", "CANDLE_NUM_THREADS"] {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var(name, "1") };
    }
    rayon::ThreadPoolBuilder::new()
        .num_threads(std::thread::available_parallelism()?.get())
        .build_global()?;

    let mut arguments: Vec<String> = std::env::args().skip(1).collect();
    let quick = arguments.extract_if(.., |argument| argument == "--quick").count() > 0;
    let folder = PathBuf::from(arguments.first().context("usage: FOLDER [DPA_V2.ets] [--quick]")?);
    let (sizes, attack): (&[usize], _) =
        if quick { (&[500], 500) } else { (&[1000, 10_000, 50_000], 25_000) };
    let stand_ins = if quick { &StandIn::ALL[..1] } else { StandIn::ALL };
    fs::create_dir_all(folder.join("runs"))?;

    let simulated =
        stand_ins.iter().map(|&set| Campaign::simulate(set, sizes[sizes.len() - 1], attack));
    let real = arguments.get(1).into_iter().map(|path| Campaign::dpa_v2(path, attack));
    let mut trials = Vec::new();
    for campaign in simulated.chain(real) {
        let campaign = campaign?;
        for &size in sizes {
            trials.extend(try_all(&campaign, size, &folder.join("runs"))?);
        }
    }
    report::write(&trials, &folder)?;
    if quick { check(&trials) } else { Ok(()) }
}

/// Every learner with every remedy, on this many profiling traces.
fn try_all(campaign: &Campaign, size: usize, cache: &Path) -> Result<Vec<Trial>> {
    let split = Split::new(campaign, size)?;
    let pairs: Vec<(Learner, Remedy)> = Learner::ALL
        .into_iter()
        .flat_map(|learner| Remedy::TRAINED.map(|remedy| (learner, remedy)))
        .filter(|(learner, remedy)| learner.is_network() || remedy.loss().is_none())
        .collect();
    let run = |&(learner, remedy): &(Learner, Remedy)| -> Result<Vec<Trial>> {
        let path = cache.join(format!("{}-{size}-{learner:?}-{remedy:?}.json", campaign.name));
        if !path.exists() {
            let trials = trial::run(campaign, size, split.as_ref(), learner, remedy)
                .with_context(|| path.display().to_string())?;
            let mut file = leak_io::Output::create(&path)?;
            file.write(&serde_json::to_vec(&trials)?)?;
            file.finish()?;
            eprintln!("{}", path.display());
        }
        Ok(serde_json::from_slice(&fs::read(path)?)?)
    };
    Ok(pairs.par_iter().with_max_len(1).map(run).collect::<Result<Vec<_>>>()?.concat())
}

/// On the quiet software device, every learner must find the key once the prior is divided out.
fn check(trials: &[Trial]) -> Result<()> {
    for learner in Learner::ALL {
        let found = trials.iter().any(|trial| {
            (trial.data.as_str(), trial.learner, trial.remedy)
                == (StandIn::Software.name(), learner, Remedy::PriorCorrection)
                && trial.outcome.as_ref().is_ok_and(|scores| scores.needed.is_some_and(|n| n < 50))
        });
        anyhow::ensure!(found, "{} did not find the key within 50 traces", learner.name());
    }
    Ok(())
}
