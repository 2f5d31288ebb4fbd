//! An attack's outcome, as a table and as JSON.

use leak_metrics::{Attack, Average, Confusion, Orders, traces_to_reach};
use leak_models::Witness;
use serde_json::{Value, json};

use crate::commands::Outcome;
use crate::commands::certify::SUCCESS;
use crate::lists::show;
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

pub fn outcome(attacked: &[Attacked], orders: &Orders) -> Outcome {
    let traces = counted(attacked[0].traces() as u64, "attack trace");
    let heading = format!("{traces}, in {}", counted(orders.count.into(), "random order"));
    if let [one] = attacked {
        let table = format!("Byte {}: {heading}\n\n{}", one.byte, one.table(orders));
        return Outcome { table, json: one.json(orders) };
    }
    let mut table = format!(
        "{heading}\n\n{:>4}{:>8}{:>16}{:>12}  model",
        "byte", "rank", "90% success at", "PI, bits"
    );
    for one in attacked {
        let needed = one.needed().map_or("not reached".to_owned(), |traces| traces.to_string());
        let pi = one.attack.perceived.map_or(f64::NAN, |pi| pi.bits);
        let model = one.profile.as_ref().map(|(_, choice)| choice.family.to_string());
        let (byte, rank, model) = (one.byte, one.attack.rank, model.unwrap_or_default());
        table += &format!("\n{byte:>4}{rank:>8}{needed:>16}{:>12}  {model}", figure(pi));
    }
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

    fn table(&self, orders: &Orders) -> String {
        let (Attack { rank, curves, perceived, .. }, traces) = (&self.attack, self.traces());
        let goal = match orders.success_rank {
            1 => "first".to_owned(),
            most => format!("among the first {most}"),
        };
        let mut lines = vec![match self.needed() {
            Some(needed) => format!(
                "From {} on, the right key byte is {goal} in 90% of the attacks.",
                counted(needed as u64, "trace")
            ),
            None => format!(
                "With all the traces, the right key byte has rank {rank} of 256. That shows this model failing, and not that the device is safe."
            ),
        }];
        if self.needed().is_some_and(|needed| 3 * needed > traces) {
            lines.push(
                "The orders share most of their traces by then, so that figure is rough.".into(),
            );
        }
        lines.push(format!("\n{:>10}{:>18}{:>14}", "traces", "guessing entropy", "success rate"));
        let steps = (0..10).flat_map(|power| [1, 3].map(|step| step * 10usize.pow(power)));
        for count in steps.take_while(|&count| count < traces).chain([traces]) {
            let (entropy, rate) =
                (curves.guessing_entropy[count - 1], curves.success_rate[count - 1]);
            lines.push(format!("{count:>10}{entropy:>18.2}{:>13.0}%", 100.0 * rate));
        }
        lines.push(String::new());
        let mut fact = |name: &str, value: String| lines.push(format!("{name:<20}{value}"));
        if let Some((profiling, choice)) = &self.profile {
            fact("model", choice.family.to_string());
            let samples = &choice.samples;
            fact(
                "fitted to",
                format!("sample {} of {}", show(samples), counted(*profiling as u64, "trace")),
            );
        }
        if let Some(pi) = perceived {
            fact(
                "PI",
                format!("{} bits, standard error {}", figure(pi.bits), figure(pi.standard_error)),
            );
            if pi.floored > 0.0 {
                fact("floored", format!("{}% of the traces", figure(100.0 * pi.floored)));
            }
        }
        if let Some(Classifier { confusion, divergence }) = &self.classifier {
            fact("KL from the prior", format!("{} bits", figure(*divergence)));
            fact("accuracy", format!("{}%", figure(100.0 * confusion.accuracy())));
        }
        lines.join("\n")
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
