//! What a template can learn besides its data.

use jiff::Timestamp;

/// All that a template can learn of the world, so that the same input renders the same text.
#[derive(Clone, Copy)]
pub struct Environment {
    /// Decides `randAlphaNum` and its like, together with the template's name. Whoever knows it
    /// can work out the passwords that they make.
    pub seed: [u8; 32],
    /// What `now` gives.
    pub now: Timestamp,
}
