//! Watches beside other requests, and after a refusal or a break.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use fleetward_cluster::Change;
use fleetward_model::Scope;
use futures::{StreamExt, future::join_all, stream};
use serde_json::json;

use crate::support::{Asked, Reply, SECRETS, Server, empty_list, reply, streaming, until};

fn event(kind: &str, version: &str) -> Bytes {
    let object = json!({ "metadata": { "name": "a", "resourceVersion": version } });
    format!("{}\n", json!({ "type": kind, "object": object })).into()
}

fn shown(change: &Change) -> String {
    match change {
        Change::Seen(object) => format!("Seen {}", object.resource_version()),
        Change::Gone(object) => format!("Gone {}", object.resource_version()),
        Change::Failed(_) => "Failed".into(),
        other => format!("{other:?}"),
    }
}

/// Its lists are empty, and `watch` answers each watch.
async fn serving(watch: impl Fn(&Asked) -> Reply + Send + Sync + 'static) -> Server {
    Server::start(move |asked| {
        if asked.is_watch() {
            watch(&asked)
        } else {
            empty_list()
        }
    })
    .await
}

#[tokio::test]
async fn hundreds_of_watches_all_run_and_leave_room_for_writes() {
    let one_event = || stream::iter([Ok(event("ADDED", "2"))]).chain(stream::pending());
    let api = serving(move |_| streaming(200, one_event())).await;
    let api = api.client().await;
    // With a connection open, hyper puts every request on that one.
    api.version().await.unwrap();
    let mut watches: Vec<_> = (0..250)
        .map(|_| api.watch(SECRETS, Scope::default()))
        .collect();
    for watch in &mut watches {
        let changes: Vec<_> = watch.take(3).map(|it| shown(&it)).collect().await;
        assert_eq!(changes, ["Listing", "Listed", "Seen 2"]);
    }
    let (secrets, preconditions) = (SECRETS, json!({}));
    let writes = (0..200).map(|_| api.delete(&secrets, Some("shop"), "a", &preconditions));
    for written in join_all(writes).await {
        written.unwrap();
    }
}

#[tokio::test]
async fn watches_that_nobody_reads_hold_up_no_request() {
    let sent = Arc::new(AtomicUsize::new(0));
    let counter = sent.clone();
    let server = serving(move |_| {
        let (events, counter) = (event("ADDED", "2").repeat(1000), counter.clone());
        let flood = stream::repeat(Bytes::from(events)).inspect(move |chunk| {
            counter.fetch_add(chunk.len(), Relaxed);
        });
        streaming(200, flood.map(Ok))
    });
    let api = server.await.client().await;
    let mut unread = Vec::new();
    for _ in 0..12 {
        let mut watch = api.watch(SECRETS, Scope::default());
        let changes: Vec<_> = (&mut watch).take(3).map(|it| shown(&it)).collect().await;
        assert_eq!(changes[2], "Seen 2");
        unread.push(watch);
    }
    until(async || (sent.load(Relaxed) >= 12 << 20).then_some(())).await;
    api.version().await.unwrap();
}

#[tokio::test]
async fn a_watch_that_is_told_to_retry_later_is_not_in_step_and_waits_that_long() {
    let server = serving(|_| {
        let mut refusal = reply(429, &json!("Too many requests"));
        refusal.headers_mut().insert("retry-after", 2.into());
        refusal
    });
    let mut watch = server.await.client().await.watch(SECRETS, Scope::default());
    let began = Instant::now();
    let Some(Change::Failed(error)) = (&mut watch).skip(1).next().await else {
        panic!("the watch was refused");
    };
    assert_eq!(error.retry_after(), Duration::from_secs(2));
    assert!(matches!(watch.next().await, Some(Change::Listing)));
    assert!(began.elapsed() >= Duration::from_secs(2));
}

#[tokio::test]
async fn only_a_watch_that_ran_its_full_term_is_resumed() {
    let (opened, mut watches) = tokio::sync::mpsc::unbounded_channel();
    let server = serving(move |asked| {
        let (chunks, body) = futures::channel::mpsc::unbounded();
        let version = asked.parameter("resourceVersion").unwrap().to_owned();
        opened.send((version, chunks)).unwrap();
        streaming(200, body)
    });
    let watch = server.await.client().await.watch(SECRETS, Scope::default());
    let (forward, mut changes) = futures::channel::mpsc::unbounded();
    tokio::spawn(watch.map(|it| Ok(shown(&it))).forward(forward));
    let mut expect = async |expected: &[&str]| {
        let next: Vec<_> = (&mut changes).take(expected.len()).collect().await;
        assert_eq!(next, expected);
    };
    let mut next_watch = async |expected: &str| {
        let (version, chunks) = watches.recv().await.unwrap();
        assert_eq!(version, expected);
        move |chunk| chunks.unbounded_send(chunk).unwrap()
    };

    let send = next_watch("1").await;
    let both = Bytes::from([event("ADDED", "2"), event("BOOKMARK", "3")].concat());
    send(Ok(both.slice(..9)));
    send(Ok(both.slice(9..)));
    expect(&["Listing", "Listed", "Seen 2"]).await;
    // The server's own timeout.
    tokio::time::sleep(Duration::from_secs(25)).await;
    drop(send);

    next_watch("3").await(Ok(event("DELETED", "4")));
    expect(&["Gone 4", "Listing", "Listed"]).await;

    let send = next_watch("1").await;
    let expired = json!({ "type": "ERROR", "object": { "code": 410 } });
    send(Ok(format!("{expired}\n").into()));
    expect(&["Listing", "Listed"]).await;

    next_watch("1").await(Err(io::ErrorKind::UnexpectedEof.into()));
    expect(&["Failed", "Listing", "Listed"]).await;
}
