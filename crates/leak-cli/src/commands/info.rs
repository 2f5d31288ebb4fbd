use anyhow::Result;
use clap::Args;
use leak_io::Entry;
use leak_metrics::Shape;
use serde_json::json;

use super::Outcome;
use crate::input;
use crate::place::Place;
use crate::text::{counted, printable};

#[derive(Args)]
pub struct Arguments {
    /// A file of traces, labels or metadata, or a state
    file: Place,
}

pub fn run(Arguments { file }: &Arguments) -> Result<Outcome> {
    let path = file.path.display();
    if let Some(state) = input::state(std::slice::from_ref(file))? {
        let (traces, Shape { classes, samples, bins }) =
            (state.traces(), state.histograms().shape());
        let table = format!("{path}: a state of {}", super::shards::contents(&state));
        let json = json!({ "format": "state", "traces": traces, "classes": classes, "samples": samples, "bins": bins });
        return Ok(Outcome { table, json });
    }
    let opened = file.file()?;
    let (format, entries) = (opened.format(), opened.entries());
    let mut table = format!("{path}: {format}, {}\n", counted(entries.len() as u64, "array"));
    for Entry { name, shape, number, .. } in entries {
        let shape = shape.iter().map(u64::to_string).collect::<Vec<_>>().join(" × ");
        table += format!("\n{shape:>20}  {:<5}{}", number.to_string(), printable(name)).trim_end();
    }
    let array = |entry: &Entry| json!({ "name": entry.name, "shape": entry.shape, "type": entry.number.to_string() });
    let arrays: Vec<_> = entries.iter().map(array).collect();
    Ok(Outcome { table, json: json!({ "format": format.to_string(), "arrays": arrays }) })
}
