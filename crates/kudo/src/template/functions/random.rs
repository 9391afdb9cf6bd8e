//! Sprig's random strings, drawn from the environment's seed.

use std::{cell::Cell, ops::RangeInclusive};

use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};

use super::{Call, Function, Outcome, Value};

/// What a draw costs, in bytes of work.
const DRAW_COST: usize = 256;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("randAlphaNum", 1..=1, |c| {
        draw(c, &[b'0'..=b'9', b'A'..=b'Z', b'a'..=b'z'])
    }),
    Function("randAlpha", 1..=1, |c| draw(c, &[b'A'..=b'Z', b'a'..=b'z'])),
    Function("randNumeric", 1..=1, |c| draw(c, &[b'0'..=b'9'])),
    Function("randAscii", 1..=1, |c| draw(c, &[b' '..=b'~'])),
    Function("shuffle", 1..=1, shuffle),
    Function("uuidv4", 0..=0, uuid),
];

/// SHA-256 in counter mode. Unlike a library's generator it cannot change with a release, which
/// would change the passwords of a plan that is under way.
pub struct Random {
    key: [u8; 32],
    counter: Cell<u64>,
}

impl Random {
    pub fn new(seed: &[u8; 32], template: &str) -> Self {
        let key = Sha256::new_with_prefix(seed).chain_update(template);
        Self {
            key: key.finalize().into(),
            counter: Cell::new(0),
        }
    }

    fn bytes(&self) -> [u8; 32] {
        let counter = self.counter.replace(self.counter.get() + 1);
        let block = Sha256::new_with_prefix(self.key).chain_update(counter.to_be_bytes());
        block.finalize().into()
    }

    fn below(&self, bound: usize) -> usize {
        (self.bytes().iter()).fold(0, |rest, &byte| (rest * 256 + usize::from(byte)) % bound)
    }
}

fn draw(call: &Call<'_>, ranges: &[RangeInclusive<u8>]) -> Outcome<Value> {
    let length = usize::try_from(call.int(0)?).unwrap_or(0);
    call.heap.budget.spend(length.saturating_mul(DRAW_COST))?;
    let alphabet: Vec<char> = ranges.iter().cloned().flatten().map(char::from).collect();
    let drawn = (0..length).map(|_| alphabet[call.random.below(alphabet.len())]);
    call.new_text(drawn.collect::<String>())
}

fn shuffle(call: &Call<'_>) -> Outcome<Value> {
    call.heap.budget.spend(call.text(0)?.len() * DRAW_COST)?;
    let mut characters: Vec<char> = call.text(0)?.chars().collect();
    for last in 1..characters.len() {
        characters.swap(last, call.random.below(last + 1));
    }
    call.new_text(String::from_iter(characters))
}

fn uuid(call: &Call<'_>) -> Outcome<Value> {
    call.heap.budget.spend(DRAW_COST)?;
    let mut bytes = call.random.bytes();
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| HEXLOWER.encode(&bytes[group]));
    call.new_text(groups.join("-"))
}
