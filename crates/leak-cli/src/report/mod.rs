//! One self-contained HTML page of a result. `maud` escapes all text that goes into it.

pub mod chart;
pub mod heat_map;
mod provenance;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use leak_io::Output;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::output;

#[derive(Args)]
pub struct ReportArguments {
    /// Also write a page with the result, its figures, and how to reproduce it
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

/// A page that is yet to be written.
pub struct Report<'a> {
    output: Output,
    inputs: &'a [PathBuf],
}

impl ReportArguments {
    /// Starts the page, if one is wanted, so that a bad path is reported before the work.
    pub fn start<'a>(&self, inputs: &'a [PathBuf]) -> Result<Option<Report<'a>>> {
        let Some(path) = &self.report else { return Ok(None) };
        Ok(Some(Report { output: output::create(path, inputs)?, inputs }))
    }

    pub fn path(&self) -> Option<&Path> {
        self.report.as_deref()
    }
}

impl Report<'_> {
    /// `subject` names the traces and what they are labelled by.
    pub fn finish(mut self, title: &str, subject: &str, body: &Markup) -> Result<()> {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                    link rel="icon" href="data:,";
                    title { (title) ": " (subject) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    header { h1 { (title) } p { (subject) } }
                    (body)
                    (provenance::section(self.inputs)?)
                }
            }
        };
        self.output.write(page.into_string().as_bytes())?;
        Ok(self.output.finish()?)
    }
}

pub fn figure(title: &str, drawing: &Markup, caption: &str) -> Markup {
    html! { section { h2 { (title) } figure { (drawing) figcaption { (caption) } } } }
}

/// A table whose cells are aligned as numbers.
pub fn numbers(head: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Markup {
    html! {
        table.numbers {
            thead { tr { @for name in head { th scope="col" { (name) } } } }
            tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
        }
    }
}
