mod classifier;
mod page;
mod result;

use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{ArgGroup, Args};
use leak_io::{Array, Source};
use leak_metrics::{Attack, Error, JobError, KeyTarget, Model, Orders, Subset, attack};
use leak_models::profile;

use self::result::Attacked;
use super::Outcome;
use crate::input::{Set, blame, check_distinct};
use crate::lists::{Indices, named};
use crate::place::{Place, paths};
use crate::progress::with_bar;
use crate::report::ReportArguments;
use crate::target::{Campaign, Metadata, TargetArguments};
use crate::text::remark;

#[derive(Args)]
#[command(group(ArgGroup::new("model-from").args(["profile", "attack", "probabilities"]).required(true).multiple(true)))]
#[command(mut_arg("target", |target| target.required(true)))]
pub struct Arguments {
    /// Files with one trace in each row; FILE:name picks an array, and FILE:i16x500 reads raw values
    #[arg(required_unless_present = "probabilities")]
    traces: Vec<Place>,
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
    #[command(flatten)]
    report: ReportArguments,

    /// Attack these traces, and not the rest of TRACES
    #[arg(long, value_name = "FILE", num_args = 1.., help_heading = "A second set")]
    attack: Vec<Place>,
    /// Their plaintexts [default: the container's own]
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "attack", help_heading = "A second set")]
    attack_plaintext: Vec<Place>,
    /// Their ciphertexts [default: the container's own]
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "attack", help_heading = "A second set")]
    attack_ciphertext: Vec<Place>,
    /// Their cipher key [default: the container's own]
    #[arg(long, value_name = "HEX|FILE", num_args = 1.., requires = "attack", help_heading = "A second set")]
    attack_key: Vec<Place>,

    /// Its output, with a row of class probabilities for each attack trace; TRACES then only lends its texts and keys
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "prior", conflicts_with_all = ["profile", "samples", "attack"], help_heading = "Your own classifier")]
    probabilities: Vec<Place>,
    /// The class shares that it was trained on: binomial, uniform (as after balancing), weights such as 1,8,28, or a file of them
    #[arg(long, requires = "probabilities", help_heading = "Your own classifier")]
    prior: Option<Place>,

    #[command(flatten)]
    target: TargetArguments,
}

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    let own = [
        &arguments.traces,
        &arguments.probabilities,
        &arguments.attack,
        &arguments.attack_plaintext,
        &arguments.attack_ciphertext,
        &arguments.attack_key,
    ];
    let places = own.map(Vec::as_slice).into_iter().chain([arguments.prior.as_slice()]);
    let inputs = paths(places.chain(arguments.target.places()));
    let report = arguments.report.start(&inputs)?;
    let attacked = match &arguments.prior {
        Some(prior) => vec![classifier::run(arguments, prior)?],
        None => with_templates(arguments)?,
    };
    if let Some(report) = report {
        let subject = format!("{}, on {}", inputs[0].display(), arguments.target.describe());
        report.finish("Key recovery", &subject, &page::body(&attacked, &arguments.orders())?)?;
    }
    Ok(result::outcome(&attacked, &arguments.orders()))
}

fn with_templates(arguments: &Arguments) -> Result<Vec<Attacked>> {
    let (bytes, set) = (arguments.target.bytes()?, Set::traces(&arguments.traces)?);
    let (traces, campaign) = (&set.array, arguments.target.read(&set)?);
    let profiling = arguments.profile.map_or(traces.traces(), |count| count as usize);
    ensure!(
        profiling + usize::from(arguments.attack.is_empty()) <= traces.traces(),
        "{traces}: there are {} traces, too few to profile with {profiling} and then attack",
        traces.traces()
    );
    let second = (!arguments.attack.is_empty()).then(|| arguments.second_set()).transpose()?;
    let (victim, its_campaign, first) = second
        .as_ref()
        .map_or((traces, &campaign, profiling), |(array, campaign)| (array, campaign, 0));
    ensure!(
        victim.samples() == traces.samples(),
        "{victim}: the traces have {} samples, and those of {traces} have {}",
        victim.samples(),
        traces.samples()
    );
    let training = rows_of(traces, 0..profiling)?;
    let samples = arguments.samples.as_deref();
    let attack_byte = |&byte: &usize| {
        let (labels, classes) = (campaign.labels(byte), campaign.model.classes());
        let model =
            with_bar(|monitor| profile(&training, &labels[..profiling], classes, samples, monitor))
                .map_err(blame(traces))?;
        let absent: Vec<_> = model.absent_classes().collect();
        if !absent.is_empty() {
            remark(&format!(
                "note: byte {byte}: the profiling traces lack {}, for which their overall distribution stands in",
                named("class", &absent)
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
        Orders::default().count(self.orders).success_rank(self.success_rank).seed(self.seed)
    }

    /// Its key is never taken to be that of the first set: a wrong key would look like a safe device.
    fn second_set(&self) -> Result<(Array, Campaign)> {
        check_distinct(&[&self.traces[..], &self.attack].concat())?;
        let set = Set::traces(&self.attack)?;
        let (plaintext, ciphertext, key) =
            (&self.attack_plaintext, &self.attack_ciphertext, &self.attack_key);
        let campaign = self
            .target
            .read_from(&Metadata { plaintext, ciphertext, key, prefix: "attack-" }, &set)?;
        Ok((set.array, campaign))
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
