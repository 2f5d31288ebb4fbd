use crate::aes::{Block, INVERSE_SBOX, SBOX, round_keys, shift_rows_source};

/// An intermediate byte of AES-128 that depends on one key byte.
///
/// `byte` counts from 0, modulo 16.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Target {
    /// x ⊕ k in the first round, from the plaintext.
    AddRoundKey,
    /// S(x ⊕ k) in the first round, from the plaintext.
    Sbox,
    /// The bits of the state register that flip in the last round, from the ciphertext.
    /// Their Hamming weight is the last round's Hamming distance.
    LastRoundFlips,
}

impl Target {
    /// Whether the text is the ciphertext and not the plaintext.
    pub fn uses_ciphertext(self) -> bool {
        self == Self::LastRoundFlips
    }

    /// The round key whose bytes [`value`](Self::value) takes.
    pub fn round_key(self, cipher_key: &Block) -> Block {
        if self.uses_ciphertext() { round_keys(cipher_key)[10] } else { *cipher_key }
    }

    /// The target's value at `byte`, given that byte of the round key, or a guess of it.
    #[inline]
    pub fn value(self, text: &Block, byte: usize, key_byte: u8) -> u8 {
        let mixed = text[byte % 16] ^ key_byte;
        match self {
            Self::AddRoundKey => mixed,
            Self::Sbox => SBOX[usize::from(mixed)],
            Self::LastRoundFlips => {
                INVERSE_SBOX[usize::from(mixed)] ^ text[shift_rows_source(byte)]
            }
        }
    }
}
