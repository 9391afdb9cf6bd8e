use super::*;
use crate::MAX_FILE_BYTES;

const FILE: &str = r#"
tenants:
  - name: payments
    namespaces: ["payments-*"]
    clusters: ["prod-*"]
    serviceAccount: deployer
    weight: 3
    maxInstances: 500
  - name: greedy
    namespaces: ["p*", "k*", "fleetward-system"]
    clusterScoped: true
  - name: default
    maxInstances: 20
callers:
  - name: dashboard # not for workers to see
    tokenSha256: "AB00000000000000000000000000000000000000000000000000000000000001"
    role: viewer
    tenant: payments
  - { name: on-call, group: sre, role: admin }
"#;

#[test]
fn the_first_tenant_that_matches_wins_and_none_gets_the_platforms_namespaces() {
    let tenancy = Tenancy::parse(FILE).unwrap();
    for (cluster, namespace, tenant, reach) in [
        (
            "prod-eu",
            "payments-api",
            "payments",
            Reach::TenantNamespaces,
        ),
        ("staging", "payments-api", "greedy", Reach::TenantNamespaces),
        ("prod-eu", "shop", "default", Reach::OwnNamespace),
        ("prod-eu", "kube-mine", "greedy", Reach::TenantNamespaces),
        ("prod-eu", "fleetward-system", "platform", Reach::Unconfined),
        ("prod-eu", "", "platform", Reach::Unconfined),
    ] {
        let found = tenancy.tenant_at(&cluster.into(), namespace);
        assert_eq!(
            (found.name.as_str(), found.reach),
            (tenant, reach),
            "{namespace}"
        );
    }
    assert_eq!(tenancy.tenant("default").unwrap().max_instances, Some(20));
}

#[test]
fn no_file_means_an_empty_one_also_to_workers() {
    let none = Tenancy::default();
    for empty in ["tenants: []", none.as_json()] {
        assert!(Tenancy::parse(empty).unwrap().tenants().eq(none.tenants()));
    }
    for namespace in ["kube-system", "kube-mine", "shop"] {
        let found = none.tenant_at(&"east".into(), namespace);
        assert_eq!(found.reach, Reach::OwnNamespace);
    }
}

#[test]
fn the_namespaces_of_kubernetes_go_to_a_tenant_only_by_name() {
    let file = r#"tenants:
  - { name: all, namespaces: ["*", "kube-syste?", "kube-public*"] }
  - { name: ops, namespaces: [kube-system], unconfined: true }"#;
    let tenancy = Tenancy::parse(file).unwrap();
    assert_eq!(Tenancy::parse(tenancy.as_json()).unwrap(), tenancy);
    for (namespace, tenant, reach) in [
        ("kube-mine", "all", Reach::TenantNamespaces),
        ("kube-system", "ops", Reach::Unconfined),
        ("kube-public", "default", Reach::OwnNamespace),
        ("kube-node-lease", "default", Reach::OwnNamespace),
    ] {
        let found = tenancy.tenant_at(&"east".into(), namespace);
        assert_eq!((found.name.as_str(), found.reach), (tenant, reach));
    }
}

#[test]
fn the_json_for_workers_means_the_same_and_has_no_comments() {
    let tenancy = Tenancy::parse(FILE).unwrap();
    assert_eq!(Tenancy::parse(tenancy.as_json()).unwrap(), tenancy);
    assert!(!tenancy.as_json().contains("not for workers"));
    assert_eq!(
        Tenancy::parse(&format!("---\n---{FILE}---\n")).unwrap(),
        tenancy
    );
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    for (right, wrong, expected) in [
        ("weight: 3", "wieght: 3", "line 7: unknown field `wieght`"),
        ("weight: 3", "unconfined: true", "line 6: an unconfined"),
        ("weight: 3", "weight: 0", "line 7: weight must be from 1"),
        ("weight: 3", "weight: 3\n    weight: 4", "line 8: duplicate"),
        (
            "maxInstances: 500",
            "maxInstances: -1",
            "line 8: expected a whole number",
        ),
        ("maxInstances: 500", "maxInstances:", "line 8: "),
        (
            "name: greedy",
            "name: payments",
            "line 9: there is already a tenant",
        ),
        (
            "name: greedy",
            "name: platform",
            "line 9: the name platform is reserved",
        ),
        (
            "name: greedy",
            "name: default",
            "line 9: default has what no other",
        ),
        ("payments-*", "Payments-*", "line 4: no namespace can match"),
        ("prod-*", "prod-[ab]", "line 5: \"prod-[ab]\" is not a glob"),
        ("[\"prod-*\"]", "[]", "line 5: clusters is empty"),
        ("[\"prod-*\"]", "", "line 5: "),
        (
            "deployer",
            "ci/deployer",
            "line 6: \"ci/deployer\" is not a ServiceAccount",
        ),
        (
            "role: viewer",
            "role: owner",
            "line 17: expected one of viewer",
        ),
        (
            "tenant: payments",
            "tenant: pay",
            "line 18: there is no tenant \"pay\"",
        ),
        ("tenant: payments", "tenant:", "line 18: a key has no value"),
        ("weight: 3", "weight:\u{A0}3", "line 7: "),
        ("\"prod-*\"", "“prod-*”", "line 5: typographic quotes"),
        ("prod-*", "prod-* ", "line 5: \"prod-* \" has white space"),
        (
            "tenants:",
            "```yaml\ntenants:",
            "line 2: unexpected character",
        ),
        ("sre", r#""\uFFFE""#, "line 19: \"\\u{fffe}\" has white"),
        ("deployer", "deployer.", "line 6: \"deployer.\" is not a"),
        ("sre", "sre\u{200B}", "line 19: \"sre\\u{200b}\" has white"),
        (
            "tenants:",
            "kind: List",
            "line 2: this is a Kubernetes object",
        ),
        (
            "group: sre",
            "group: sre, user: u",
            "line 19: give exactly one of",
        ),
        ("callers:", "---\ncallers:", "line 15: a second document"),
    ] {
        let error = Tenancy::parse(&FILE.replace(right, wrong))
            .map(drop)
            .expect_err(wrong);
        assert!(error.to_string().starts_with(expected), "{wrong}: {error}");
    }
}

#[test]
fn a_token_in_the_wrong_place_is_not_repeated() {
    for text in [
        "callers: [{ name: a, role: admin, tokenSha256: hunter2 }]",
        "callers: [{ name: a, role: admin, token: hunter2 }]",
        "callers: [{ name: a, role: admin, tokenFile: hunter2 }]",
        "callers: [hunter2]",
        "hunter2",
    ] {
        let error = Tenancy::parse(text).unwrap_err().to_string();
        assert!(
            error.starts_with("line 1: ") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn an_empty_or_huge_file_is_refused() {
    for text in ["", "# soon\n", "---\n"] {
        assert!(
            Tenancy::parse(text)
                .unwrap_err()
                .to_string()
                .contains("empty"),
            "{text:?}"
        );
    }
    let huge = format!("tenants: []\n#{}", "x".repeat(MAX_FILE_BYTES));
    assert!(
        Tenancy::parse(&huge)
            .unwrap_err()
            .to_string()
            .contains("1 MiB")
    );
    assert!(Tenancy::parse("tenants: []").unwrap().is_configured());
}

#[test]
fn aliases_are_free_until_workers_could_not_read_the_result() {
    let sharing = |clusters: usize, tenants: usize| {
        let list = vec!["c".repeat(100); clusters].join(",");
        let first = format!("tenants:\n- {{name: a, namespaces: [a], clusters: &c [{list}]}}\n");
        let other = |n| format!("- {{name: t{n}, namespaces: [a], clusters: *c}}\n");
        Tenancy::parse(&(first + &(0..tenants).map(other).collect::<String>()))
    };
    assert!(sharing(3, 500).unwrap().tenant("t499").is_some());
    for tenants in [102, 1000] {
        let error = sharing(100, tenants).map(drop).unwrap_err().to_string();
        assert!(error.ends_with("with aliases expanded"), "{error}");
    }
}

/// The hub reloads the file on a thread with no more stack than a test has.
#[test]
fn merges_nest_only_as_far_as_the_stack_allows() {
    let merged = |n| format!("{}{{tenants: []}}{}", "{<<: ".repeat(n), "}".repeat(n));
    assert!(Tenancy::parse(&merged(22)).is_ok());
    for depth in [23, 10_000] {
        let error = Tenancy::parse(&merged(depth)).unwrap_err().to_string();
        assert_eq!(error, "line 1: nested more than 24 levels deep");
    }
}
