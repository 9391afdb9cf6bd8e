//! The calls with which people look into instances and steer them.

mod describe;
mod diff;
mod pause;
mod replace;

use fleetward_api::v1;
use futures::TryStreamExt;

use crate::support::{Fleet, Space};

fn pause_request(space: &Space, name: &str) -> v1::PauseRequest {
    v1::PauseRequest {
        namespace: space.namespace.clone(),
        name: name.into(),
        ..Default::default()
    }
}

async fn pause(fleet: &Fleet, request: v1::PauseRequest) -> v1::PauseResponse {
    let paused = fleet.client().await.pause(request).await;
    paused.unwrap().into_inner()
}

async fn resume(fleet: &Fleet, request: v1::ResumeRequest) -> v1::ResumeResponse {
    let resumed = fleet.client().await.resume(request).await;
    resumed.unwrap().into_inner()
}

#[tokio::test]
async fn a_streamed_resync_gives_one_result_for_each_instance() {
    let fleet = crate::support::shared().await;
    let space = fleet.populate(3).await.remove(0);
    for name in ["app00", "app01", "app02"] {
        (fleet.until_instance(&space, name, |it| it.state() == v1::State::Ready)).await;
    }
    let request = v1::ResyncRequest {
        namespace: space.namespace.clone(),
        wait: true,
        ..Default::default()
    };
    let stream = fleet.client().await.stream_resync(request).await.unwrap();
    let replies: Vec<_> = stream.into_inner().try_collect().await.unwrap();
    let gist = |reply: v1::StreamResyncResponse| {
        let result = reply.result.unwrap();
        assert_eq!(
            (reply.total, result.outcome()),
            (3, v1::ResyncOutcome::Completed)
        );
        result.instance.unwrap().name
    };
    let mut names: Vec<_> = replies.into_iter().map(gist).collect();
    names.sort();
    assert_eq!(names, ["app00", "app01", "app02"]);
}
