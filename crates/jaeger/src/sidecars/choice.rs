//! Which Jaeger a Deployment asks for, and which one answers for the sidecar that it has.
//!
//! Jaegers may be on different workers, so each works this out for itself, from the same facts.

use std::{collections::BTreeMap, slice};

use fleetward_driver::MetadataMatches;

use super::{
    mark::FullName,
    request::{Request, Selector},
};
use crate::names;

/// What a Jaeger has to do about a Deployment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty<'a> {
    /// Put its sidecar in, and keep it current.
    Inject,
    /// Leave its sidecar as it is, though the Deployment now asks for another or an unknown Jaeger.
    Hold,
    Remove,
    /// Nothing but say why.
    Refuse(Objection<'a>),
}

/// Why a Jaeger that fits a request does not answer it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objection<'a> {
    /// The Deployment has the sidecar of another Jaeger, which has this name.
    Taken(&'a str),
    /// Other Jaegers fit as well.
    Ambiguous,
    /// The same request was answered by this Jaeger, of another namespace.
    Predecessor(FullName<'a>),
}

#[derive(Clone, Copy)]
struct Jaeger<'a> {
    full_name: FullName<'a>,
    uid: &'a str,
}

/// Every Jaeger of a tenant in a cluster. Each list is in the order of namespaces.
#[derive(Default)]
#[expect(clippy::struct_field_names, reason = "each is an index")]
pub struct Jaegers<'a> {
    by_uid: BTreeMap<&'a str, Jaeger<'a>>,
    by_full_name: BTreeMap<FullName<'a>, Jaeger<'a>>,
    by_name: BTreeMap<&'a str, Vec<Jaeger<'a>>>,
    by_label: BTreeMap<String, Vec<Jaeger<'a>>>,
    by_namespace: BTreeMap<&'a str, Vec<Jaeger<'a>>>,
}

impl<'a> Jaegers<'a> {
    pub fn new(matches: &'a MetadataMatches) -> Self {
        Self::of(matches.iter().map(|(reference, found)| Jaeger {
            full_name: FullName {
                namespace: reference.namespace.as_deref().unwrap_or_default(),
                name: &reference.name,
            },
            uid: &found.uid,
        }))
    }

    fn of(all: impl IntoIterator<Item = Jaeger<'a>>) -> Self {
        let mut index = Self::default();
        for it in all {
            let FullName { namespace, name } = it.full_name;
            index.by_uid.insert(it.uid, it);
            index.by_full_name.insert(it.full_name, it);
            index.by_name.entry(name).or_default().push(it);
            let label = names::label_value(name);
            index.by_label.entry(label).or_default().push(it);
            index.by_namespace.entry(namespace).or_default().push(it);
        }
        index
    }

    /// The duty of the Jaeger with this UID.
    pub fn duty_of(&self, uid: &str, request: &Request<'a>) -> Option<Duty<'a>> {
        let incumbent = self.incumbent(request);
        let holder = incumbent.filter(|_| request.label.is_some());
        if !request.is_made() {
            // Taking a sidecar out puts no one's code in, so any namesake may.
            let remover = holder.or_else(|| self.namesakes(request).first().copied())?;
            return (remover.uid == uid).then_some(Duty::Remove);
        }

        let selector = request.selectors().find(|selector| self.knows(*selector));
        let stays = |it: &Jaeger<'_>| selector.is_some_and(|wish| wish.matches(it.full_name));
        match incumbent {
            Some(it) if it.uid == uid && stays(&it) => return Some(Duty::Inject),
            Some(it) if it.uid == uid && holder.is_some() => return Some(Duty::Hold),
            Some(it) if stays(&it) && selector == Some(Selector::Any) => return None,
            _ => {}
        }
        let selector = selector?;
        let candidates = self.candidates(selector, request.namespace);
        let candidate = candidates.iter().find(|it| it.uid == uid)?.full_name;

        // An injector whose finalizer was removed by hand has left its sidecar behind.
        let is_free = |label: &str| {
            holder.is_none()
                && (request.injector.is_some() || label == names::label_value(candidate.name))
        };
        let objection = match (request.label, request.origin) {
            (Some(label), _) if !is_free(label) => Objection::Taken(label),
            (_, Some(origin))
                if incumbent.as_ref().is_some_and(stays)
                    || !may_succeed(candidate, origin, selector, request.namespace) =>
            {
                Objection::Predecessor(origin)
            }
            _ if candidates.len() > 1 => Objection::Ambiguous,
            _ => return Some(Duty::Inject),
        };
        Some(Duty::Refuse(objection))
    }

    /// The Jaeger whose sidecar the Deployment has, or had until that Jaeger was made anew.
    fn incumbent(&self, request: &Request<'a>) -> Option<Jaeger<'a>> {
        let injector = request.injector.and_then(|uid| self.by_uid.get(uid));
        let known = injector.or_else(|| self.by_full_name.get(&request.origin?));
        let fits_label = |it: &&Jaeger<'_>| {
            let own = names::label_value(it.full_name.name);
            request.label.is_none_or(|label| label == own)
        };
        if let Some(known) = known.filter(fits_label) {
            return Some(*known);
        }
        // The operator leaves only its label.
        let namesakes = self.namesakes(request);
        let is_local = |it: &&Jaeger<'_>| it.full_name.namespace == request.namespace;
        let only = namesakes.first().filter(|_| namesakes.len() == 1);
        let nearest = namesakes.iter().find(is_local).or(only);
        nearest.filter(|_| request.origin.is_none()).copied()
    }

    /// The Jaegers that the Deployment's label could mean.
    fn namesakes(&self, request: &Request<'_>) -> &[Jaeger<'a>] {
        let found = request.label.and_then(|label| self.by_label.get(label));
        found.map_or(&[], Vec::as_slice)
    }

    fn knows(&self, selector: Selector<'a>) -> bool {
        match selector {
            Selector::Exact(full_name) => self.by_full_name.contains_key(&full_name),
            Selector::Named(name) => self.by_name.contains_key(name),
            Selector::Any => true,
        }
    }

    /// The Jaegers that fit `selector` best, for a Deployment in `namespace`.
    fn candidates(&self, selector: Selector<'a>, namespace: &'a str) -> &[Jaeger<'a>] {
        let exact = |full_name| self.by_full_name.get(&full_name).map(slice::from_ref);
        let found = match selector {
            Selector::Exact(full_name) => exact(full_name),
            Selector::Named(name) => exact(FullName { namespace, name })
                .or_else(|| self.by_name.get(name).map(Vec::as_slice)),
            Selector::Any if self.by_uid.len() == 1 => {
                self.by_uid.values().next().map(slice::from_ref)
            }
            Selector::Any => self.by_namespace.get(namespace).map(Vec::as_slice),
        };
        found.unwrap_or_default()
    }
}

/// Whether `candidate` may follow `origin` in a Deployment of `namespace`. A third namespace must be
/// asked for anew, or whoever waits there would get in once the first Jaeger is deleted.
fn may_succeed(
    candidate: FullName<'_>,
    origin: FullName<'_>,
    selector: Selector<'_>,
    namespace: &str,
) -> bool {
    [namespace, origin.namespace].contains(&candidate.namespace) || !selector.matches(origin)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The duties among `jaegers`, each `namespace/name`, to a Deployment in `shop`.
    fn duties(jaegers: &[&'static str], request: Request<'static>) -> Vec<String> {
        let all = || {
            jaegers.iter().map(|uid| {
                let full_name = FullName::parse(uid).unwrap();
                Jaeger { full_name, uid }
            })
        };
        let request = Request {
            namespace: "shop",
            ..request
        };
        let index = Jaegers::of(all());
        let duty = |it: Jaeger<'_>| {
            let duty = index.duty_of(it.uid, &request)?;
            assert!(request.may_concern(it.full_name));
            Some(format!("{} {duty:?}", it.uid))
        };
        all().filter_map(duty).collect()
    }

    fn asking(
        deployment: Option<&'static str>,
        namespace: Option<&'static str>,
    ) -> Request<'static> {
        Request {
            of_deployment: deployment,
            of_namespace: namespace,
            ..Request::default()
        }
    }

    #[test]
    fn at_most_one_jaeger_answers_a_request() {
        let several = ["bank/a", "ops/b", "ops/false", "ops/true", "shop/b"];
        for (jaegers, deployment, namespace, expected) in [
            (&several[..], Some("a"), Some("b"), Some("bank/a")),
            (&several, Some("b"), None, Some("shop/b")),
            (&several, Some("unknown"), Some("a"), None),
            (&several, Some("False"), Some("a"), None),
            (&several, Some("true"), Some("a"), Some("bank/a")),
            (&several, Some("TRUE"), Some("unknown"), Some("shop/b")),
            (&several, Some(""), Some("true"), Some("shop/b")),
            (&several, Some(""), None, None),
            (&several, None, Some("false"), None),
            (&["ops/a"], Some("true"), Some("false"), Some("ops/a")),
            (&["ops/a", "ops/b"], None, Some("true"), None),
            (&several, Some("ops/b"), None, Some("ops/b")),
            (&several, None, Some("ops/b"), Some("ops/b")),
            (&several, Some("bank/b"), None, None),
            (&several, None, Some("true"), Some("shop/b")),
            (&several, Some("true"), Some("false"), Some("shop/b")),
        ] {
            assert_eq!(
                duties(jaegers, asking(deployment, namespace)),
                Vec::from_iter(expected.map(|uid| format!("{uid} Inject"))),
                "{deployment:?} in {namespace:?}"
            );
        }
    }

    #[test]
    fn a_sidecar_is_its_injectors_to_remove_and_else_the_nearest_namesakes() {
        let has = |injector| Request {
            label: Some("a"),
            injector,
            ..asking(Some("false"), Some("true"))
        };
        let jaegers = ["ops/a", "shop/a"];
        assert_eq!(duties(&jaegers, has(Some("ops/a"))), ["ops/a Remove"]);
        assert_eq!(duties(&jaegers, has(None)), ["shop/a Remove"]);
    }

    #[test]
    fn another_jaegers_sidecar_is_replaced_only_if_that_one_is_known_to_be_gone() {
        let has = |injector| Request {
            label: Some("a"),
            injector,
            ..asking(Some("b"), None)
        };
        assert_eq!(
            duties(&["shop/a", "shop/b"], has(Some("shop/a"))),
            ["shop/a Hold", "shop/b Refuse(Taken(\"a\"))"]
        );
        assert_eq!(
            duties(&["shop/b"], has(None)),
            ["shop/b Refuse(Taken(\"a\"))"]
        );
        assert_eq!(duties(&["shop/b"], has(Some("shop/a"))), ["shop/b Inject"]);
    }

    #[test]
    fn no_jaeger_answers_an_ambiguous_request_and_each_says_so() {
        for (jaegers, value) in [(["aaa/a", "ops/a"], "a"), (["shop/a", "shop/b"], "true")] {
            // Nor is the operator's sidecar taken over by guesswork.
            for label in [None, Some("a").filter(|_| value == "a")] {
                let request = Request {
                    label,
                    ..asking(Some(value), None)
                };
                let expected = jaegers.map(|uid| format!("{uid} Refuse(Ambiguous)"));
                assert_eq!(duties(&jaegers, request), expected);
            }
        }
    }

    /// Those among `jaegers` that would write their sidecar.
    fn injectors(jaegers: &[&'static str], request: Request<'static>) -> Vec<String> {
        let all = duties(jaegers, request);
        let injecting = all.iter().filter_map(|duty| duty.strip_suffix(" Inject"));
        injecting.map(Into::into).collect()
    }

    #[test]
    fn a_sidecar_stays_with_its_injector_whoever_comes_and_through_a_restore() {
        let origin = FullName::parse("ops/a");
        for value in ["a", "true"] {
            for (injector, origin) in [("ops/a", None), ("ops/a", origin), ("before", origin)] {
                let request = Request {
                    label: Some("a"),
                    injector: Some(injector),
                    origin,
                    ..asking(Some(value), None)
                };
                let jaegers = ["aaa/a", "ops/a", "shop/a"];
                assert_eq!(
                    injectors(&jaegers, request),
                    ["ops/a"],
                    "{value} {injector}"
                );
            }
        }
    }

    #[test]
    fn a_jaeger_of_a_third_namespace_follows_a_deleted_one_only_if_it_is_asked_for_anew() {
        for (jaegers, value, expected) in [
            (&["aaa/a"][..], "a", None),
            (&["aaa/b"], "true", None),
            (&["aaa/a", "ops/a"], "a", Some("ops/a")),
            (&["ops/a", "shop/a"], "a", Some("ops/a")),
            (&["aaa/a", "shop/a"], "a", Some("shop/a")),
            (&["ops/b"], "true", Some("ops/b")),
            (&["aaa/a"], "aaa/a", Some("aaa/a")),
            (&["aaa/b"], "b", Some("aaa/b")),
        ] {
            // The sidecar has gone with its Jaeger, or was left behind.
            for (label, injector) in [(None, None), (Some("a"), Some("before"))] {
                let request = Request {
                    label,
                    injector,
                    origin: FullName::parse("ops/a"),
                    ..asking(Some(value), None)
                };
                assert_eq!(
                    injectors(jaegers, request),
                    Vec::from_iter(expected),
                    "{value} among {jaegers:?}"
                );
            }
        }
    }
}
