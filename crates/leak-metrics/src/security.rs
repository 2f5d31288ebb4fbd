//! What an upper bound on the MI says about attacks.
//!
//! Both results need a bound on the whole intermediate value, over every sample that the attacker
//! sees. A bound on a coarser label, such as a Hamming weight, says nothing here, and is refused.

use leak_core::{Error, Result};
use libm::{exp2, log1p, log2};

use crate::{Resolution, UpperBound};

fn check_whole_value(bound: &UpperBound, value_bits: u32) -> Result<()> {
    let whole = value_bits > 0 && 1usize.checked_shl(value_bits) == Some(bound.classes);
    Error::check_setting(
        whole,
        "the bound's label",
        "have a class for each value of the intermediate",
    )
}

/// The least number of traces with which any attack finds a key of `key_bits` bits with
/// probability `success`: (b − h₂(P) − (1 − P)·log₂(2ᵇ − 1)) / I, by Fano's inequality.
///
/// `bound` must be on a uniform intermediate value of `key_bits` bits, over every sample that the
/// attacker sees; the result then holds at its confidence. A coarser label is refused.
pub fn traces_needed(bound: &UpperBound, key_bits: u32, success: f64) -> Result<f64> {
    check_whole_value(bound, key_bits)?;
    Error::check_setting((0.0..=1.0).contains(&success), "a success rate", "lie between 0 and 1")?;
    let keys = exp2(key_bits.into());
    if success <= 1.0 / keys {
        return Ok(0.0);
    }
    let uncertainty =
        crate::entropy(&[success, 1.0 - success])? + (1.0 - success) * log2(keys - 1.0);
    Ok((f64::from(key_bits) - uncertainty).max(0.0) / bound.bits)
}

/// A bound on the MI of a Boolean-masked value of `value_bits` bits, from one on each share:
/// f(Π f⁻¹(Iᵢ)) with f(x) = 1 − h₂((1 − x)/2), which is Mrs. Gerber's lemma.
///
/// It assumes uniform shares whose leakages are independent. A share bounded only by 1 bit or
/// more is taken as known. The shares' risks add up.
pub fn masking_bound(shares: &[UpperBound], value_bits: u32) -> Result<UpperBound> {
    shares.iter().try_for_each(|share| check_whole_value(share, value_bits))?;
    let least = shares.iter().min_by(|a, b| a.bits.total_cmp(&b.bits));
    let least = *least.ok_or(Error::Setting { name: "a masked value", rule: "have a share" })?;
    let confidence =
        (1.0 - shares.iter().map(|share| 1.0 - share.confidence).sum::<f64>()).max(0.0);
    if least.bits >= 1.0 {
        return Ok(UpperBound { confidence, ..least });
    }
    let bias = shares
        .iter()
        .filter(|share| share.bits < 1.0)
        .map(|share| inverse_capacity(share.bits))
        .product();
    let binned = shares.iter().any(|share| share.resolution == Resolution::Binned);
    let resolution = if binned { Resolution::Binned } else { Resolution::AsCounted };
    Ok(UpperBound { bits: capacity(bias), confidence, resolution, ..least })
}

/// What a binary symmetric channel with this `bias` carries, in bits.
fn capacity(bias: f64) -> f64 {
    leak_core::math::bits(log1p(-bias * bias) / 2.0 + bias * libm::atanh(bias))
}

/// The bias at which [`capacity`] is `bits`, rounded up.
fn inverse_capacity(bits: f64) -> f64 {
    let (_, high) = (0..52).fold((0.0, 1f64.next_down()), |(low, high), _| {
        let middle = (low + high) / 2.0;
        if capacity(middle) < bits { (middle, high) } else { (low, middle) }
    });
    high
}
