//! An attack's outcome, as a table and as JSON.

use leak_metrics::{Attack, Average, Confusion, Orders, traces_to_reach};
use leak_models::Witness;
use serde_json::{Value, json};

use crate::commands::Outcome;
use crate::commands::certify::SUCCESS;
use crate::lists::named;
use crate::section::Section;
use crate::text::{counted, figure};

pub struct Attacked {
    pub byte: usize,
    pub attack: Attack,
    /// The number of profiling traces, and the template that they chose.
    pub profile: Option<(usize, Witness)>,
    pub classifier: Option<Classifier>,
}

pub struct Classifier {
    pub confusion: Confusion,
    pub divergence: f64,
}

/// The columns of [`Attacked::summary`].
pub const SUMMARY: [&str; 5] = ["byte", "rank", "90% success at", "PI, bits", "model"];

pub fn heading(attacked: &[Attacked], orders: &Orders) -> String {
    let traces = counted(attacked[0].traces() as u64, "attack trace");
    format!("{traces}, in {}", counted(orders.count.into(), "random order"))
}

pub fn goal(orders: &Orders) -> String {
    match orders.success_rank {
        1 => "first".to_owned(),
        most => format!("among the first {most}"),
    }
}

pub fn outcome(attacked: &[Attacked], orders: &Orders) -> Outcome {
    let heading = heading(attacked, orders);
    if let [one] = attacked {
        let table = [
            format!("Byte {}: {heading}", one.byte),
            one.verdict(orders),
            one.curves(),
            one.facts().text(),
        ]
        .join("\n\n");
        return Outcome { table, json: one.json(orders) };
    }
    let rows =
        [SUMMARY.map(String::from)].into_iter().chain(attacked.iter().map(Attacked::summary));
    let table = rows.fold(heading + "\n", |table, [byte, rank, needed, pi, model]| {
        format!("{table}\n{byte:>4}{rank:>8}{needed:>16}{pi:>12}  {model}")
    });
    let bytes: Vec<Value> = attacked.iter().map(|one| one.json(orders)).collect();
    Outcome { table, json: json!({ "bytes": bytes }) }
}

impl Attacked {
    fn traces(&self) -> usize {
        self.attack.curves.success_rate.len()
    }

    fn needed(&self) -> Option<usize> {
        traces_to_reach(&self.attack.curves.success_rate, SUCCESS)
    }

    pub fn summary(&self) -> [String; 5] {
        [
            self.byte.to_string(),
            self.attack.rank.to_string(),
            self.needed().map_or("not reached".to_owned(), |traces| traces.to_string()),
            figure(self.attack.perceived.map_or(f64::NAN, |pi| pi.bits)),
            self.profile.as_ref().map(|(_, choice)| choice.family.to_string()).unwrap_or_default(),
        ]
    }

    pub fn verdict(&self, orders: &Orders) -> String {
        let Some(needed) = self.needed() else {
            return format!(
                "With all the traces, the right key byte has rank {} of 256.\nThat shows this model failing, and not that the device is safe.",
                self.attack.rank
            );
        };
        let rough = if 3 * needed > self.traces() {
            "\nThe orders share most of their traces by then, so that figure is rough."
        } else {
            ""
        };
        format!(
            "From {} on, the right key byte is {} in 90% of the attacks.{rough}",
            counted(needed as u64, "trace"),
            goal(orders)
        )
    }

    fn curves(&self) -> String {
        let (curves, traces) = (&self.attack.curves, self.traces());
        let mut table = format!("{:>10}{:>18}{:>14}", "traces", "guessing entropy", "success rate");
        let steps = (0..9).flat_map(|power| [1, 3].map(|step| step * 10usize.pow(power)));
        for count in steps.take_while(|&count| count < traces).chain([traces]) {
            let (entropy, rate) =
                (curves.guessing_entropy[count - 1], curves.success_rate[count - 1]);
            table += &format!("\n{count:>10}{entropy:>18.2}{:>13.0}%", 100.0 * rate);
        }
        table
    }

    pub fn facts(&self) -> Section {
        let mut section = Section::new("The model");
        if let Some((profiling, choice)) = &self.profile {
            let model = format!(
                "traces gave it: {}\non {}",
                choice.family,
                named("sample", &choice.samples)
            );
            section.fact("profiling", indicatif::HumanCount(*profiling as u64).to_string(), model);
        }
        if let Some(pi) = self.attack.perceived {
            section.fact(
                "PI",
                figure(pi.bits),
                format!(
                    "bits that it extracts from an attack trace; standard error {}",
                    figure(pi.standard_error)
                ),
            );
            if pi.floored > 0.0 {
                section.fact(
                    "floored",
                    figure(100.0 * pi.floored) + "%",
                    "of the traces had their own class all but ruled out",
                );
            }
        }
        if let Some(Classifier { confusion, divergence }) = &self.classifier {
            section.fact(
                "KL",
                figure(*divergence),
                "bits between its training prior and its output",
            );
            section.fact(
                "accuracy",
                figure(100.0 * confusion.accuracy()) + "%",
                "which says little about an attack",
            );
        }
        section
    }

    fn json(&self, orders: &Orders) -> Value {
        let (Attack { rank, curves, perceived, .. }, profile) =
            (&self.attack, self.profile.as_ref());
        json!({
            "byte": self.byte,
            "traces": self.traces(),
            "orders": orders.count,
            "success_rank": orders.success_rank,
            "rank": rank,
            "traces_needed": self.needed(),
            "pi": perceived.map(|pi| pi.bits),
            "pi_standard_error": perceived.map(|pi| pi.standard_error),
            "floored": perceived.map(|pi| pi.floored),
            "profiling_traces": profile.map(|(traces, _)| traces),
            "model": profile.map(|(_, choice)| choice.family.to_string()),
            "samples": profile.map(|(_, choice)| &choice.samples),
            "classifier": self.classifier.as_ref().map(|Classifier { confusion, divergence }| json!({
                "divergence": divergence,
                "accuracy": confusion.accuracy(),
                "precision": confusion.precision(Average::Macro),
                "recall": confusion.recall(Average::Macro),
                "f1": confusion.f1(Average::Macro),
                "g_mean": confusion.g_mean(),
                "matthews": confusion.matthews(),
                "kappa": confusion.kappa(),
            })),
            "guessing_entropy": curves.guessing_entropy,
            "success_rate": curves.success_rate,
        })
    }
}
