//! The `leak` command: arguments, files and tables. The statistics are the libraries'.
#![forbid(unsafe_code)]

mod commands;
mod input;
mod labels;
mod lists;
mod output;
mod place;
mod progress;
mod report;
mod section;
mod target;
mod text;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Arg, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::commands::{
    Outcome, Usage, attack, balance, certify, demo, info, scan, shards, simulate,
};

/// Tells how many bits a device leaks, with bounds that you can put in a report.
#[derive(Parser)]
#[command(name = "leak", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Certify built-in simulated traces, beside their known leakage
    #[command(after_help = "Example:\n  leak demo")]
    Demo,
    /// List a file's arrays, with their shapes and types
    #[command(after_help = "Example:\n  leak info traces.h5")]
    Info(info::Arguments),
    /// Bound how much the selected samples leak together
    #[command(
        after_help = "Example:\n  leak certify traces.ets --target aes-last-round-hd --byte 9 --samples 47"
    )]
    Certify(certify::Arguments),
    /// Compute one value for each sample
    #[command(after_help = "Example:\n  leak scan traces.npy --labels labels.npy --metric snr")]
    Scan(scan::Arguments),
    /// Fit templates, or take your classifier's output, and rank the key
    #[command(
        after_help = "Examples:\n  leak attack traces.ets --target aes-last-round-hd --byte 0..16 --profile 10000\n  leak attack --probabilities output.npy --prior binomial --target aes-sbox --byte 0 --plaintext plaintext.npy --key key.npy"
    )]
    Attack(Box<attack::Arguments>),
    /// Even out the classes of a training set
    #[command(
        after_help = "Example:\n  leak balance traces.npy --labels labels.npy --method smote --out balanced"
    )]
    Balance(balance::Arguments),
    /// Write simulated traces whose leakage is known
    #[command(
        after_help = "Example:\n  leak simulate --scenario masked --snr 10 --traces 100000 --out masked"
    )]
    Simulate(simulate::Arguments),
    /// Gather traces into a small state, which certify and scan take in their place
    #[command(
        after_help = "Example:\n  leak accumulate traces.npy --labels labels.npy --classes 256 --rows 0..50000 --out first.leak"
    )]
    Accumulate(shards::Accumulate),
    /// Join the states of one campaign
    #[command(after_help = "Example:\n  leak merge first.leak second.leak --out all.leak")]
    Merge(shards::Merge),
    /// Print a script that completes these commands in a shell
    #[command(
        after_help = "Example:\n  leak completions bash > ~/.local/share/bash-completion/completions/leak"
    )]
    Completions { shell: clap_complete::Shell },
}

/// An option such as `--labels` takes all the files after it, unless that leaves no traces.
fn parse() -> Arguments {
    let one_file = |option: Arg| {
        if option.is_positional() || !option.get_action().takes_values() {
            option
        } else {
            option.num_args(1)
        }
    };
    let matches = Arguments::command().try_get_matches().or_else(|error| match error.kind() {
        ErrorKind::MissingRequiredArgument => Arguments::command()
            .mut_subcommands(|command| command.mut_args(one_file))
            .try_get_matches()
            .or(Err(error)),
        _ => Err(error),
    });
    matches
        .and_then(|matches| Arguments::from_arg_matches(&matches))
        .unwrap_or_else(|error| error.exit())
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<Outcome> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "leak", &mut script);
    let table = String::from_utf8(script)?;
    Ok(Outcome { json: serde_json::json!({ "script": table }), table })
}

fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let Outcome { table, json } = match &arguments.command {
        Command::Demo => demo::run(),
        Command::Info(arguments) => info::run(arguments),
        Command::Certify(arguments) => certify::run(arguments),
        Command::Scan(arguments) => scan::run(arguments),
        Command::Attack(arguments) => attack::run(arguments),
        Command::Balance(arguments) => balance::run(arguments),
        Command::Simulate(arguments) => simulate::run(arguments),
        Command::Accumulate(arguments) => shards::accumulate(arguments),
        Command::Merge(arguments) => shards::merge(arguments),
        Command::Completions { shell } => completions(*shell),
    }?;
    let text = if arguments.json { json.to_string() } else { table };
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow::anyhow!("standard output: {error}"))
        }
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    let Err(error) = run(&parse()) else { return ExitCode::SUCCESS };
    if let Some(usage) = error.downcast_ref::<Usage>() {
        Arguments::command().error(ErrorKind::ArgumentConflict, usage).exit();
    }
    text::remark(&format!("error: {error:#}"));
    ExitCode::FAILURE
}
