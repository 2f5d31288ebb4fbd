//! AES-128, as far as labels need it. It is not hardened: never protect data with it.

/// A plaintext, ciphertext, state or round key.
pub type Block = [u8; 16];

/// Multiplies by x in GF(2⁸).
const fn double(a: u8) -> u8 {
    (a << 1) ^ ((a >> 7) * 0x1b)
}

/// The S-box.
pub static SBOX: [u8; 256] = {
    // The powers of the generator 3 pair each element with its inverse.
    let mut powers = [1u8; 256];
    let mut i = 1;
    while i < 256 {
        powers[i] = powers[i - 1] ^ double(powers[i - 1]);
        i += 1;
    }
    let mut sbox = [0x63; 256];
    i = 0;
    while i < 255 {
        let b = powers[255 - i];
        sbox[powers[i] as usize] ^=
            b ^ b.rotate_left(1) ^ b.rotate_left(2) ^ b.rotate_left(3) ^ b.rotate_left(4);
        i += 1;
    }
    sbox
};

/// The inverse of the S-box.
pub static INVERSE_SBOX: [u8; 256] = {
    let mut inverse = [0; 256];
    let mut i = 0;
    while i < 256 {
        inverse[SBOX[i] as usize] = i as u8;
        i += 1;
    }
    inverse
};

/// The position whose byte ShiftRows moves to `byte`.
pub const fn shift_rows_source(byte: usize) -> usize {
    (byte % 16) * 5 % 16
}

/// The eleven round keys; the first is the cipher key.
pub fn round_keys(key: &Block) -> [Block; 11] {
    let mut keys = [*key; 11];
    let mut constant = 1;
    for round in 1..11 {
        let mut next = keys[round - 1];
        for row in 0..4 {
            next[row] ^= SBOX[usize::from(next[12 + (row + 1) % 4])];
        }
        next[0] ^= constant;
        for byte in 4..16 {
            next[byte] ^= next[byte - 4];
        }
        (keys[round], constant) = (next, double(constant));
    }
    keys
}

/// Encrypts one block.
pub fn encrypt(round_keys: &[Block; 11], plaintext: &Block) -> Block {
    let mut state: Block = core::array::from_fn(|i| plaintext[i] ^ round_keys[0][i]);
    for (round, key) in round_keys.iter().enumerate().skip(1) {
        state = core::array::from_fn(|i| SBOX[usize::from(state[shift_rows_source(i)])]);
        if round < 10 {
            for column in state.as_chunks_mut::<4>().0 {
                let all = column[0] ^ column[1] ^ column[2] ^ column[3];
                *column = core::array::from_fn(|i| {
                    column[i] ^ all ^ double(column[i] ^ column[(i + 1) % 4])
                });
            }
        }
        state = core::array::from_fn(|i| state[i] ^ key[i]);
    }
    state
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The worked example of FIPS 197.
    #[test]
    fn schedule_and_cipher_match_the_standard() {
        let keys = round_keys(&0x2b7e151628aed2a6abf7158809cf4f3c_u128.to_be_bytes());
        assert_eq!(keys[10], 0xd014f9a8c9ee2589e13f0cc8b6630ca6_u128.to_be_bytes());
        let ciphertext = encrypt(&keys, &0x3243f6a8885a308d313198a2e0370734_u128.to_be_bytes());
        assert_eq!(ciphertext, 0x3925841d02dc09fbdc118597196a0b32_u128.to_be_bytes());
        assert_eq!([SBOX[0], SBOX[0x53], INVERSE_SBOX[0xed]], [0x63, 0xed, 0x53]);
    }
}
