//! The Secrets that are made once: Chains' signing key, and Results' password and certificate.
//!
//! One that exists is never changed, whoever made it, and it outlasts its component.

use std::collections::BTreeSet;

use data_encoding::BASE64;
use fleetward_driver::{
    Amendment, Child, Context, Halt, Invalid, Link, ObjectRef, Policy, Readiness, Reason, Removal,
    State, Update, marks::MARK,
};
use rand::RngExt;
use serde_json::{Value, json};

use super::keys::{self, Entries};
use crate::{
    kinds::{CERTIFICATE, Component, DATABASE, SECRET, SET, SIGNING},
    parent::removal::{drop_owners, is_operators},
    spec::Spec,
};

pub fn names(component: Component) -> &'static [&'static str] {
    match component {
        Component::Chain => &[SIGNING],
        Component::Result => &[DATABASE, CERTIFICATE],
        _ => &[],
    }
}

/// What is to be done about them.
#[derive(Default)]
pub struct Secrets {
    pub children: Vec<Child>,
    pub amendments: Vec<Amendment>,
    /// What the workloads have to wait for.
    pub awaited: Option<Readiness>,
    /// Whether one still has an owner that it would be deleted with.
    pub has_owner: bool,
    /// Those that have had their keys.
    pub filled: BTreeSet<String>,
}

pub struct Planner<'a> {
    pub context: &'a Context<'a>,
    pub spec: &'a Spec,
    /// From the last decision.
    pub filled: &'a BTreeSet<String>,
    /// Whether no set lists them any more. One that did would make itself their owner again.
    pub are_unlisted: bool,
}

/// `None` while they are being generated.
type Generate<'a> = &'a dyn Fn() -> Result<Option<Entries>, Halt>;

impl Planner<'_> {
    pub fn plan(&self, component: Component) -> Result<Secrets, Halt> {
        let (context, spec, mut secrets) = (self.context, &self.spec.fields, Secrets::default());
        if component == Component::Chain {
            let generate = || {
                let json = context.prepare(SIGNING.into(), keys::cosign_key_pair)?;
                Ok(json.and_then(|it| serde_json::from_str(it).ok()))
            };
            let generate: Generate<'_> = &generate;
            self.ensure(
                &mut secrets,
                SIGNING,
                (spec["generateSigningSecret"] == true).then_some(generate),
            )?;
        } else if component == Component::Result {
            self.ensure(&mut secrets, CERTIFICATE, Some(&|| self.certificate()))?;
            match spec["db_secret_name"].as_str().filter(|it| !it.is_empty()) {
                None if spec["is_external_db"] != true => {
                    self.ensure(&mut secrets, DATABASE, Some(&|| Ok(Some(self.login()))))?;
                }
                own => {
                    let secret = self.named(own.unwrap_or(DATABASE));
                    if context.input(secret.clone())?.is_none() {
                        secrets.awaited = Some(Readiness::waiting(format!(
                            "spec.db_secret_name: waiting for {secret} to exist"
                        )));
                    }
                }
            }
        }
        Ok(secrets)
    }

    fn named(&self, name: &str) -> ObjectRef {
        SECRET.object(Some(&self.spec.namespace), name)
    }

    fn login(&self) -> Entries {
        let password = keys::password(self.context.rng().random());
        [
            ("POSTGRES_USER".into(), "result".into()),
            ("POSTGRES_PASSWORD".into(), password),
        ]
        .into()
    }

    fn certificate(&self) -> Result<Option<Entries>, Halt> {
        let host = format!(
            "tekton-results-api-service.{}.svc.cluster.local",
            self.spec.namespace
        );
        let key = self
            .context
            .prepare(CERTIFICATE.into(), keys::private_key)?;
        let entries = key
            .map(|key| keys::self_signed(key, &host, self.context.now))
            .transpose();
        Ok(entries.map_err(|error| Invalid::new("spec.targetNamespace", error.to_string()))?)
    }

    /// The Secret `name` should exist, and if there is a way to `generate` its entries, have some.
    fn ensure(
        &self,
        secrets: &mut Secrets,
        name: &str,
        generate: Option<Generate<'_>>,
    ) -> Result<(), Halt> {
        let (context, reference) = (self.context, self.named(name));
        let live = context
            .input(reference.clone())?
            .and_then(|it| it.decode::<Value>().ok());
        let is_own = context
            .child(&reference)?
            .is_some_and(|it| !it.is_inherited());
        secrets
            .children
            .extend(is_own.then(|| child(&reference, &Value::Null)));
        let has_entries = live.as_ref().is_some_and(|it| it["data"].is_object());
        let was_filled = generate.is_some() && (has_entries || self.filled.contains(name));
        secrets.filled.extend(was_filled.then(|| name.into()));
        if live.is_none() && (is_own || context.existing(&reference)?.is_some()) {
            // The input is behind, and will wake the instance.
            return Ok(());
        }

        let mut data = Value::Null;
        if was_filled && !has_entries {
            let why = format!(
                "{reference} has lost its keys, and new ones would not match what they have signed or locked; restore it"
            );
            secrets.awaited = Some(Readiness::new(State::Failed, Reason::SecretLost, why));
            return Ok(());
        } else if let Some(generate) = generate.filter(|_| !has_entries) {
            let Some(entries) = generate()? else {
                secrets.awaited = Some(Readiness::waiting(format!(
                    "the keys for {reference} are being generated"
                )));
                return Ok(());
            };
            data = (entries
                .into_iter()
                .map(|(key, it)| (key, BASE64.encode(it.as_bytes()))))
            .collect();
        }
        let Some(live) = live else {
            secrets.children.push(child(&reference, &data));
            return Ok(());
        };
        let mut wanted = live.clone();
        drop_owners(&mut wanted, is_operators);
        if let Some(Value::Object(annotations)) = wanted.pointer_mut("/metadata/annotations") {
            annotations
                .retain(|key, mark| key != MARK || !mark.to_string().contains(&*SET.kind.kind));
        }
        secrets.has_owner |= wanted != live;
        if !self.are_unlisted {
            wanted.clone_from(&live);
        }
        if !data.is_null() {
            wanted["data"] = data;
            context.conceal(|it| it.find_in(&wanted));
        }
        secrets
            .amendments
            .extend(context.amendment(&reference, &live, &wanted));
        Ok(())
    }
}

fn child(
    ObjectRef {
        namespace, name, ..
    }: &ObjectRef,
    data: &Value,
) -> Child {
    let mut manifest = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "namespace": namespace, "name": name } });
    if !data.is_null() {
        manifest["type"] = if name == CERTIFICATE {
            "kubernetes.io/tls"
        } else {
            "Opaque"
        }
        .into();
        manifest["data"] = data.clone();
    }
    Child::new(manifest)
        .expect("it is named")
        .with_policy(Policy {
            update: Update::Never,
            removal: Removal::Release,
            link: Link::None,
            ..Policy::default()
        })
}
