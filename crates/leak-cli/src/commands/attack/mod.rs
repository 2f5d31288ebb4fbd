mod classifier;
mod result;

use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{ArgGroup, Args};
use leak_io::{Array, Source};
use leak_metrics::{Attack, Error, JobError, KeyTarget, Model, Orders, Subset, attack};
use leak_models::profile;

use self::result::Attacked;
use super::{Outcome, Usage};
use crate::input::{Place, blame};
use crate::lists::{Indices, show};
use crate::progress::with_bar;
use crate::target::{Campaign, Metadata, TargetArguments};
use crate::text::remark;

#[derive(Args)]
#[command(group(ArgGroup::new("model-from").args(["profile", "attack", "probabilities"]).required(true).multiple(true)))]
#[command(mut_arg("target", |target| target.required(true)))]
pub struct Arguments {
    /// A file with one trace in each row, or FILE:name for an array in a container
    #[arg(required_unless_present = "probabilities")]
    traces: Option<Place>,
    /// Fit the model to the first N traces, and attack the rest
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    profile: Option<u32>,
    /// The samples to choose from, such as 3,10..20 [default: all]
    #[arg(long, value_name = "LIST")]
    samples: Option<Indices>,
    /// Attack with no more than this many traces
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// The number of random orders of the attack traces
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    orders: u32,
    /// An attack succeeds if the right key's rank is at most this
    #[arg(long, value_name = "R", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=256))]
    success_rank: u32,
    /// The same seed gives the same orders
    #[arg(long, default_value_t = 0)]
    seed: u64,

    /// Attack these traces, and not the rest of TRACES
    #[arg(long, value_name = "FILE", help_heading = "A second set")]
    attack: Option<Place>,
    /// Their plaintexts [default: the container's own]
    #[arg(long, value_name = "FILE", requires = "attack", help_heading = "A second set")]
    attack_plaintext: Option<Place>,
    /// Their ciphertexts [default: the container's own]
    #[arg(long, value_name = "FILE", requires = "attack", help_heading = "A second set")]
    attack_ciphertext: Option<Place>,
    /// Their cipher key [default: the container's own]
    #[arg(long, value_name = "HEX|FILE", requires = "attack", help_heading = "A second set")]
    attack_key: Option<Place>,

    /// Its output, with a row of class probabilities for each attack trace; TRACES then only lends its texts and keys
    #[arg(long, value_name = "FILE", requires = "prior", conflicts_with_all = ["profile", "samples", "attack"], help_heading = "Your own classifier")]
    probabilities: Option<Place>,
    /// The class shares that it was trained on: binomial, uniform (as after balancing), weights such as 1,8,28, or a file of them
    #[arg(long, requires = "probabilities", help_heading = "Your own classifier")]
    prior: Option<Place>,

    #[command(flatten)]
    target: TargetArguments,
}

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    let attacked = match (&arguments.probabilities, &arguments.prior, &arguments.traces) {
        (Some(outputs), Some(prior), _) => vec![classifier::run(arguments, outputs, prior)?],
        (_, _, Some(traces)) => with_templates(arguments, traces)?,
        _ => return Err(Usage::error("give TRACES, or --probabilities and --prior")),
    };
    Ok(result::outcome(&attacked, &arguments.orders()))
}

fn with_templates(arguments: &Arguments, place: &Place) -> Result<Vec<Attacked>> {
    let (bytes, (file, traces)) = (arguments.target.bytes()?, place.open(&["traces"])?);
    let campaign = arguments.target.read(&file, &traces)?;
    let profiling = arguments.profile.map_or(traces.traces(), |count| count as usize);
    ensure!(
        profiling + usize::from(arguments.attack.is_none()) <= traces.traces(),
        "{traces}: there are {} traces, too few to profile with {profiling} and then attack",
        traces.traces()
    );
    let second = arguments.attack.as_ref().map(|place| arguments.second_set(place)).transpose()?;
    let (victim, its_campaign, first) = second
        .as_ref()
        .map_or((&traces, &campaign, profiling), |(array, campaign)| (array, campaign, 0));
    ensure!(
        victim.samples() == traces.samples(),
        "{victim}: the traces have {} samples, and those of {traces} have {}",
        victim.samples(),
        traces.samples()
    );
    let training = rows_of(&traces, 0..profiling)?;
    let samples = arguments.samples.as_ref().map(|samples| &samples.0[..]);
    let attack_byte = |&byte: &usize| {
        let (labels, classes) = (campaign.labels(byte), campaign.model.classes());
        let model =
            with_bar(|monitor| profile(&training, &labels[..profiling], classes, samples, monitor))
                .map_err(blame(&traces))?;
        let absent: Vec<_> = model.absent_classes().collect();
        if !absent.is_empty() {
            remark(&format!(
                "note: byte {byte}: class {} has no profiling traces, and counts as their overall distribution",
                show(&absent)
            ));
        }
        let attack = arguments.attack_with(&model, victim, first, its_campaign, byte)?;
        Ok(Attacked { byte, attack, profile: Some((profiling, model.choice)), classifier: None })
    };
    bytes.iter().map(attack_byte).collect()
}

fn rows_of(array: &Array, rows: Range<usize>) -> Result<Subset<'_>> {
    Subset::new(array, None).and_then(|all| all.with_rows(rows)).with_context(|| array.to_string())
}

impl Arguments {
    fn orders(&self) -> Orders {
        Orders { count: self.orders, success_rank: self.success_rank, seed: self.seed }
    }

    /// Its key is never taken to be that of the first set: a wrong key would look like a safe device.
    fn second_set(&self, place: &Place) -> Result<(Array, Campaign)> {
        let (file, traces) = place.open(&["traces"])?;
        let [plaintext, ciphertext, key] =
            [&self.attack_plaintext, &self.attack_ciphertext, &self.attack_key].map(Option::as_ref);
        let metadata = Metadata { plaintext, ciphertext, key, prefix: "attack-" };
        let campaign = self.target.read_from(&metadata, &file, &traces)?;
        Ok((traces, campaign))
    }

    /// The rows of `array` from `first` on, up to the limit.
    fn attack_rows<'a>(&self, array: &'a Array, first: usize) -> Result<Subset<'a>> {
        let end = self.limit.map_or(usize::MAX, |limit| first.saturating_add(limit as usize));
        rows_of(array, first..end.min(array.traces()))
    }

    fn attack_with(
        &self,
        model: &(impl Model + Sync),
        array: &Array,
        first: usize,
        campaign: &Campaign,
        byte: usize,
    ) -> Result<Attack> {
        let rows = self.attack_rows(array, first)?;
        let target = KeyTarget {
            guesses: 256,
            key_of: |row| campaign.key(first + row, byte).into(),
            class_of: |row, guess| campaign.class(first + row, byte, guess as u8).into(),
        };
        with_bar(|monitor| attack(model, &rows, &target, &self.orders(), monitor)).map_err(
            |error| match error {
                JobError::Input(error @ Error::Limit { .. }) => {
                    anyhow!("{array}: {error}; take fewer with --limit")
                }
                other => blame(array)(rows.relocate(other)),
            },
        )
    }
}
