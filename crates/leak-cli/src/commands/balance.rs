use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use clap::{Args, ValueEnum};
use half::f16;
use leak_balance::{
    Balancer, ClassReport, MAX_NEIGHBOURS, Method, Origin, Rule, Spare, write_rows,
};

use leak_io::{NpyWriter, Number, Output, Source, with_traces};
use leak_metrics::{Sample, Subset, Traces};
use npyz::AutoSerialize;
use serde_json::json;

use super::{Outcome, Usage};
use crate::input::{Set, blame};
use crate::labels::{LabelArguments, Labels};
use crate::lists::{Indices, named, one_of};
use crate::output::check_is_no_input;
use crate::place::Place;
use crate::progress::with_bar;
use crate::text::{counted, remark};

const FILES: [&str; 3] = ["traces.npy", "labels.npy", "origins.npy"];
const MOST_CLASSES_SHOWN: usize = 32;

#[derive(Args)]
pub struct Arguments {
    /// Files with one trace in each row; FILE:name picks an array, and FILE:i16x500 reads raw values
    #[arg(required = true)]
    traces: Vec<Place>,
    /// Drop rows, repeat rows, interpolate new ones, clean by neighbours, or the last two in turn
    #[arg(long, value_name = "NAME", value_parser = one_of(Method::ALL, Method::name))]
    method: Method,
    /// The same seed gives the same files
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The folder for traces.npy, labels.npy, and origins.npy with the two input rows of each row
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The samples to keep, such as 3,10..20 [default: all]
    #[arg(long, value_name = "LIST")]
    samples: Option<Indices>,
    /// The rows to cut down or fill up to: one number, or one for each class [default: the smallest or the largest class]
    #[arg(long, value_name = "N,..", value_delimiter = ',')]
    counts: Vec<usize>,
    /// The neighbours that SMOTE draws from
    #[arg(long, value_name = "K", default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=MAX_NEIGHBOURS as i64))]
    smote_neighbours: u8,
    /// The neighbours that ENN asks
    #[arg(long, value_name = "K", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=MAX_NEIGHBOURS as i64))]
    enn_neighbours: u8,
    /// When ENN keeps a row
    #[arg(long, value_enum, default_value_t = RuleName::Majority)]
    rule: RuleName,
    /// Which classes ENN leaves whole
    #[arg(long, value_enum, default_value_t = SpareName::Emptied)]
    spare: SpareName,
    #[command(flatten)]
    labels: LabelArguments,
}

#[derive(Clone, Copy, ValueEnum)]
enum RuleName {
    /// Unless more than half of its neighbours are of other classes
    Majority,
    /// If all of its neighbours are of its class
    All,
    /// If its class is the most frequent among its neighbours
    Mode,
}

#[derive(Clone, Copy, ValueEnum)]
enum SpareName {
    /// Those that it would otherwise empty
    Emptied,
    /// The smallest; others may be erased
    Smallest,
    /// None; any may be erased
    Nothing,
}

impl Arguments {
    fn balancer<'a>(&self, counts: &'a [usize]) -> Balancer<'a> {
        let balancer = Balancer::new(self.method)
            .seed(self.seed)
            .smote_neighbours(self.smote_neighbours.into())
            .enn_neighbours(self.enn_neighbours.into())
            .rule(match self.rule {
                RuleName::Majority => Rule::Majority,
                RuleName::All => Rule::All,
                RuleName::Mode => Rule::Mode,
            })
            .spare(match self.spare {
                SpareName::Emptied => Spare::Emptied,
                SpareName::Smallest => Spare::Smallest,
                SpareName::Nothing => Spare::Nothing,
            });
        if counts.is_empty() { balancer } else { balancer.targets(counts) }
    }
}

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    ensure!(
        arguments.counts.is_empty() || arguments.method != Method::Enn,
        Usage("enn takes no --counts".into())
    );
    let inputs = arguments.labels.inputs(&arguments.traces);
    FILES.iter().try_for_each(|name| check_is_no_input(&arguments.out.join(name), &inputs))?;
    let set = Set::traces(&arguments.traces)?;
    let (traces, labels) = (&set.array, arguments.labels.read_one(&set)?);
    let counts = match arguments.counts[..] {
        [count] => vec![count; labels.span()],
        _ => arguments.counts.clone(),
    };
    ensure!(
        counts.is_empty() || counts.len() == labels.span(),
        Usage(format!("--counts has {} numbers for {} classes", counts.len(), labels.span()))
    );
    let samples = arguments.samples.as_deref();
    let chosen = Subset::new(traces, samples).with_context(|| traces.to_string())?;
    let batch = chosen.read(0..chosen.traces(), 0..chosen.samples()).map_err(blame(traces))?;
    let mut classes = with_traces!(&batch, values => {
        let plan = with_bar(|monitor| arguments.balancer(&counts).plan(values, &labels.values, monitor))
            .map_err(|error| blame(traces)(chosen.relocate(error)))?;
        std::fs::create_dir_all(&arguments.out).with_context(|| arguments.out.display().to_string())?;
        Writing { arguments, values, labels: &labels, origins: &plan.origins }.in_type(traces.number())?;
        plan.classes
    });
    classes.resize(labels.span(), ClassReport::default());
    Ok(outcome(arguments, &labels, &classes))
}

struct Writing<'a, T> {
    arguments: &'a Arguments,
    values: Traces<'a, T>,
    labels: &'a Labels,
    origins: &'a [Origin],
}

impl<T: Sample + AutoSerialize + Pod> Writing<'_, T> {
    /// Types that were read as a wider float are narrowed again.
    fn in_type(&self, number: Number) -> Result<()> {
        let whole = |value: T| value.widen().round_ties_even();
        match number {
            Number::Unsigned(4) => self.write(|value| whole(value) as u32),
            Number::Unsigned(8) => self.write(|value| whole(value) as u64),
            Number::Signed(4) => self.write(|value| whole(value) as i32),
            Number::Signed(8) => self.write(|value| whole(value) as i64),
            Number::Float(2) => self.write(|value| f16::from_f64(value.widen())),
            _ => self.write(|value| value),
        }
    }

    fn write<O: AutoSerialize + Pod>(&self, convert: impl Fn(T) -> O) -> Result<()> {
        let (rows, samples) = (self.origins.len() as u64, self.values.samples());
        let paths = FILES.map(|name| self.arguments.out.join(name));
        let mut traces = NpyWriter::create(&paths[0], &[rows, samples as u64])?;
        let mut labels = NpyWriter::create(&paths[1], &[rows])?;
        let mut parents = NpyWriter::create(&paths[2], &[rows, 2])?;
        let mut values = Vec::new();
        for origins in self.origins.chunks((1usize << 18).div_ceil(samples)) {
            values.resize(origins.len() * samples, T::default());
            write_rows(self.values, origins, &mut values)?;
            traces.write(&values.iter().map(|&value| convert(value)).collect::<Vec<_>>())?;
            let given = origins.iter().map(|origin| self.labels.as_given(origin.label.into()));
            labels.write(&given.collect::<Vec<_>>())?;
            parents.write(&origins.iter().flat_map(|o| [o.row, o.toward]).collect::<Vec<_>>())?;
        }
        let outputs = [traces.into_output()?, labels.into_output()?, parents.into_output()?];
        Ok(Output::finish_together(outputs)?)
    }
}

fn outcome(arguments: &Arguments, labels: &Labels, classes: &[ClassReport]) -> Outcome {
    let column = |of: fn(&ClassReport) -> usize| classes.iter().map(of).collect::<Vec<_>>();
    let (before, after) = (column(|class| class.before), column(|class| class.after));
    let names: Vec<i64> = (0..classes.len()).map(|class| labels.as_given(class)).collect();
    let mut json = json!({ "method": arguments.method.name(), "labels": names, "before": before, "after": after });

    let asked = usize::from(arguments.smote_neighbours);
    let mut note = |key: &str, fate: &str, is: &dyn Fn(&ClassReport) -> bool| {
        let found: Vec<i64> = names
            .iter()
            .zip(classes)
            .filter(|(_, class)| is(class))
            .map(|(&name, _)| name)
            .collect();
        if !found.is_empty() {
            remark(&format!("note: {fate}: {}", named("class", &found)));
        }
        json[key] = json!(found);
    };
    note("absent", "no rows, and none made up", &|class| class.before == 0);
    note("repeated", "one row, which was repeated", &|class| class.neighbours == Some(0));
    note(
        "few_neighbours",
        &format!("fewer than {asked} neighbours, which were all used"),
        &|class| class.neighbours.is_some_and(|count| (1..asked).contains(&count)),
    );
    note("rescued", "ENN would have removed every row, so it removed none", &|class| class.rescued);
    note("erased", "no rows left", &|class| class.before > 0 && class.after == 0);

    let total = |rows: &[usize]| counted(rows.iter().sum::<usize>() as u64, "row");
    let mut table =
        format!("Wrote {} from {} to {}.", total(&after), total(&before), arguments.out.display());
    if classes.len() <= MOST_CLASSES_SHOWN {
        table += &format!("\n\n{:>8}{:>10}{:>10}", "class", "before", "after");
        for (name, class) in names.iter().zip(classes) {
            table += &format!("\n{name:>8}{:>10}{:>10}", class.before, class.after);
        }
    }
    Outcome { table, json }
}
