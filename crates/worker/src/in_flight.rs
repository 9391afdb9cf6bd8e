//! The messages by which the hub finds out which instances kill workers.

use fleetward_api::v1;
use fleetward_engine::{Attempt, Notice, Precautions};

pub(crate) fn to_message(notice: Notice) -> v1::InHand {
    let attempt = |attempt: Attempt| v1::Attempt {
        instance: Some((&attempt.key).into()),
        uid: attempt.uid,
        generation: attempt.generation,
    };
    v1::InHand {
        serial: notice.serial,
        attempts: notice.attempts.into_iter().map(attempt).collect(),
        cleared: notice.cleared.iter().map(Into::into).collect(),
    }
}

pub(crate) fn precautions_in(orders: &v1::Orders) -> Precautions {
    let precautions = orders.precautions.clone().unwrap_or_default();
    let suspects = precautions.suspects.into_iter();
    Precautions {
        after_death: precautions.after_death,
        suspects: (suspects.map(|it| (it.uid, it.set_aside_generation))).collect(),
    }
}
