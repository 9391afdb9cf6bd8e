//! What a Deployment and its namespace say about a sidecar.

use super::mark::FullName;
use crate::names;

#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub namespace: &'a str,
    pub of_deployment: Option<&'a str>,
    pub of_namespace: Option<&'a str>,
    /// Names the Jaeger whose sidecar the Deployment has.
    pub label: Option<&'a str>,
    /// That Jaeger's UID, unless the operator put the sidecar there.
    pub injector: Option<&'a str>,
    /// The Jaeger whose sidecar the Deployment has, or had until that was deleted.
    pub origin: Option<FullName<'a>>,
}

/// The Jaegers that one annotation would take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Selector<'a> {
    Exact(FullName<'a>),
    Named(&'a str),
    Any,
}

impl<'a> Selector<'a> {
    /// `true` and `false` are never names, or a Jaeger of that name would answer everyone.
    fn parse(value: &'a str) -> Option<Self> {
        if value.is_empty() || value.eq_ignore_ascii_case("false") {
            None
        } else if value.eq_ignore_ascii_case("true") {
            Some(Self::Any)
        } else {
            Some(FullName::parse(value).map_or(Self::Named(value), Self::Exact))
        }
    }

    pub fn matches(self, jaeger: FullName<'_>) -> bool {
        match self {
            Self::Exact(wanted) => wanted == jaeger,
            Self::Named(name) => name == jaeger.name,
            Self::Any => true,
        }
    }
}

impl<'a> Request<'a> {
    /// Whether `jaeger` can have a duty, whichever others there are.
    pub fn may_concern(&self, jaeger: FullName<'_>) -> bool {
        self.selectors().any(|selector| selector.matches(jaeger))
            || self.label == Some(&names::label_value(jaeger.name))
    }

    pub fn is_made(&self) -> bool {
        let nearest = self.of_deployment.or(self.of_namespace);
        nearest.is_some_and(|value| !value.eq_ignore_ascii_case("false"))
    }

    /// What is asked for, and then what would do if there is no such Jaeger.
    pub fn selectors(&self) -> impl Iterator<Item = Selector<'a>> {
        let [own, inherited] =
            [self.of_deployment, self.of_namespace].map(|value| Selector::parse(value?));
        let in_order = match own {
            Some(Selector::Exact(_) | Selector::Named(_)) => [own, None],
            Some(Selector::Any) | None => [inherited, own],
        };
        in_order.into_iter().flatten()
    }
}
