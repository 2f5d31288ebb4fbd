//! An attack's report.

use anyhow::Result;
use leak_metrics::Orders;
use maud::{Markup, html};

use super::result::{Attacked, SUMMARY, heading};
use crate::commands::certify::SUCCESS;
use crate::report::chart::{Axis, BLUE, Mark, ORANGE, Scale, Series, chart};
use crate::report::{figure, numbers};

pub fn body(attacked: &[Attacked], orders: &Orders) -> Result<Markup> {
    let curves = |colour, of: fn(&Attacked) -> &[f64]| -> Vec<Series> {
        let curve = |one| {
            Series::new("", colour, Mark::Line, (1..).map(f64::from).zip(of(one).iter().copied()))
        };
        attacked.iter().map(curve).collect()
    };
    let mut entropy = curves(BLUE, |one| &one.attack.curves.guessing_entropy);
    entropy.push(entropy[0].level("blind guessing", 128.5));
    let mut success = curves(ORANGE, |one| &one.attack.curves.success_rate);
    success.extend([success[0].level("90%", SUCCESS)]);
    let (traces, each) = (
        Axis("attack traces", Scale::Log),
        if attacked.len() > 1 { " Each line is one byte." } else { "" },
    );
    let found = attacked.iter().filter(|one| one.attack.rank <= orders.success_rank.into()).count();
    Ok(html! {
        p.verdict {
            @if let [one] = attacked { (one.verdict(orders)) } @else {
                "With all the traces, the right value is " (super::result::goal(orders)) " for " (found) " of " (attacked.len()) " key bytes."
            }
        }
        p {
            "There were " (heading(attacked, orders)) ". The orders draw on the same traces, so the curves are rough "
            "where they use most of them. A better model may need fewer traces, so this is no proof of safety."
        }
        @if let [one] = attacked { (one.facts()) } @else {
            section { h2 { "Each byte" } (numbers(&SUMMARY, attacked.iter().map(|one| one.summary().to_vec()))) }
        }
        (figure("Guessing entropy", &chart(traces, Axis("mean rank (1 to 256)", Scale::Linear), &entropy)?,
            &format!("The right key byte's rank among all guesses, averaged over the orders.{each}")))
        (figure("Success rate", &chart(traces, Axis("share of the attacks", Scale::Linear), &success)?,
            &format!("How often the right key byte is {}.{each}", super::result::goal(orders))))
    })
}
