//! Answers that never end fail at a limit, in a process whose memory is capped.

use std::{env, thread};

use bytes::Bytes;
use fleetward_cluster::{ApiServer, Change, Discovery};
use fleetward_model::{Command, Scope};
use futures::{StreamExt, future::join_all, stream};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde_json::json;

use crate::support::{Folder, Reply, SECRETS, Server, empty_list, reply, streaming};

const IS_CAPPED: &str = "CLUSTER_TEST_IS_CAPPED";
const LIMIT: &str = "the answer is larger than 32 MiB";

/// Runs the calling test again in a process of its own, and `test` there with at most 640 MiB.
async fn capped(test: impl Future<Output = ()>) {
    if env::var_os(IS_CAPPED).is_some() {
        let (current, maximum) = (Some(640 << 20), Some(640 << 20));
        setrlimit(Resource::Data, Rlimit { current, maximum }).unwrap();
        return test.await;
    }
    let mut child = tokio::process::Command::new(env::current_exe().unwrap());
    child.args(["--exact", thread::current().name().unwrap()]);
    let output = child.env(IS_CAPPED, "1").output().await.unwrap();
    let has_passed = String::from_utf8_lossy(&output.stdout).contains(" 1 passed");
    assert!(output.status.success() && has_passed, "{output:?}");
}

fn endless(status: u16) -> Reply {
    streaming(
        status,
        stream::repeat(Bytes::from(vec![b' '; 1 << 16])).map(Ok),
    )
}

async fn watch_failure(api: &ApiServer) -> String {
    let mut changes = api.watch(SECRETS, Scope::default());
    loop {
        match changes.next().await.unwrap() {
            Change::Failed(error) => return error.to_string(),
            change => assert!(matches!(change, Change::Listing | Change::Listed)),
        }
    }
}

fn assert_ends_with(problem: &impl ToString, expected: &str) {
    let problem = problem.to_string();
    assert!(problem.ends_with(expected), "{problem}");
}

#[tokio::test]
async fn every_kind_of_answer_fails_at_its_limit() {
    capped(async {
        let api = Server::start(|_| endless(200)).await.client().await;
        let listed = api.list(&SECRETS, None, "").await;
        assert_ends_with(&listed.unwrap_err(), LIMIT);
        assert_ends_with(&watch_failure(&api).await, LIMIT);
        let found = Discovery::new(api).resolve(&SECRETS.kind).await;
        assert_ends_with(&found.unwrap_err(), LIMIT);

        for status in [200, 500] {
            let server = Server::start(move |asked| match asked.parameter("limit") {
                Some(_) => empty_list(),
                None => endless(status),
            });
            let server = server.await;
            let api = server.client().await;
            assert_ends_with(&api.version().await.unwrap_err(), LIMIT);
            assert_ends_with(&watch_failure(&api).await, LIMIT);

            let folder = Folder::new();
            folder.write("issuer.pem", &server.authority);
            let config = json!({ "idp-issuer-url": server.url, "idp-certificate-authority": "issuer.pem", "refresh-token": "a" });
            let user = json!({ "auth-provider": { "name": "oidc", "config": config } });
            let renewal = folder.credentials(&server, &user).connect().await;
            assert_ends_with(&renewal.err().unwrap(), "larger than 1 MiB");
        }

        let api = Server::start(|_| endless(500)).await.client().await;
        let command = Command {
            pod: SECRETS.kind.object(Some("shop"), "web"),
            container: "web".into(),
            arguments: vec!["true".into()],
            output_limit: 1,
        };
        assert_ends_with(&api.exec(&command).await.unwrap_err(), "larger than 64 KiB");
    })
    .await;
}

#[tokio::test]
async fn many_endless_answers_at_once_take_the_memory_of_a_few() {
    capped(async {
        let api = Server::start(|_| endless(200)).await.client().await;
        // On a busy machine, the last in line reach their deadline first.
        let answers = join_all((0..40).map(|_| api.version())).await;
        let errors: Vec<_> = answers.into_iter().map(Result::unwrap_err).collect();
        assert!(errors.iter().all(fleetward_model::ApiError::is_outage));
        assert!(errors.iter().any(|it| it.to_string().ends_with(LIMIT)));
    })
    .await;
}

#[tokio::test]
async fn a_list_whose_pages_never_end_fails_at_its_limit() {
    capped(async {
        let page = |items| json!({ "metadata": { "continue": "more" }, "items": items });
        let (empty, object) = (
            json!([]),
            json!({ "metadata": {}, "data": "x".repeat(4 << 20) }),
        );
        for (items, limit) in [
            (empty, "does not end within 1000000 objects"),
            (json!([object]), "the list is larger than 256 MiB"),
        ] {
            let page = Bytes::from(page(items).to_string());
            let server = Server::start(move |_| streaming(200, stream::iter([Ok(page.clone())])));
            let listed = server.await.client().await.list(&SECRETS, None, "").await;
            assert_ends_with(&listed.unwrap_err(), limit);
        }
    })
    .await;
}

#[tokio::test]
async fn objects_too_large_for_a_full_page_are_listed_in_smaller_ones() {
    let server = Server::start(|asked| {
        let number = |name| asked.parameter(name).unwrap().parse().unwrap_or(0_usize);
        let (first, limit) = (number("continue"), number("limit"));
        let end = (first + limit).min(100);
        if first == 0 && limit > 20 {
            return endless(200);
        }
        let items = (first..end).map(|n| json!({ "metadata": { "name": n.to_string() } }));
        let next = (end < 100).then(|| end.to_string());
        let items: Vec<_> = items.collect();
        reply(
            200,
            &json!({ "metadata": { "continue": next }, "items": items }),
        )
    });
    let listed = server.await.client().await.list(&SECRETS, None, "").await;
    let names = listed
        .unwrap()
        .into_iter()
        .map(|it| it.name().parse::<u8>());
    assert!(names.flatten().eq(0..100));
}
