//! A titled part of a result, which the terminal and the report both show.

use maud::{Markup, Render, html};

#[derive(Default)]
pub struct Section {
    pub title: String,
    /// A name, a value, and what it means.
    pub facts: Vec<[String; 3]>,
    pub bullets: Vec<String>,
    pub remarks: Vec<String>,
}

impl Section {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// The meaning may have several lines.
    pub fn fact(&mut self, name: &str, value: String, meaning: impl Into<String>) {
        self.facts.push([name.into(), value, meaning.into()]);
    }

    pub fn is_empty(&self) -> bool {
        self.facts.is_empty() && self.bullets.is_empty() && self.remarks.is_empty()
    }

    pub fn text(&self) -> String {
        let facts = self.facts.iter().map(|[name, value, meaning]| {
            format!("{name:<14}{value:>10}  {}", meaning.replace('\n', &format!("\n{:28}", "")))
        });
        let bullets = self.bullets.iter().map(|bullet| format!("- {bullet}"));
        let lines = facts.chain(bullets).chain(self.remarks.iter().cloned());
        lines.fold(self.title.clone(), |text, line| format!("{text}\n  {line}"))
    }
}

impl Render for Section {
    fn render(&self) -> Markup {
        html! {
            section {
                h2 { (self.title) }
                @if !self.facts.is_empty() {
                    table.facts {
                        @for [name, value, meaning] in &self.facts {
                            tr { th scope="row" { (name) } td { (value) } td { (meaning) } }
                        }
                    }
                }
                @if !self.bullets.is_empty() { ul { @for bullet in &self.bullets { li { (bullet) } } } }
                @for remark in &self.remarks { p { (remark) } }
            }
        }
    }
}
