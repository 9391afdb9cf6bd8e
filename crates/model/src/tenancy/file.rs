//! Reads and checks the tenants file.

use std::{collections::HashSet, num::NonZeroU32};

use serde::{Deserialize, Serialize};
use serde_saphyr::Spanned;
use wildmatch::WildMatch;

use super::{Caller, DEFAULT_TENANT, Identity, PLATFORM_TENANT, Reach, Role, Tenancy, Tenant};
use crate::{
    check_name,
    settings::{Checked, MAX_FILE_BYTES, as_it_looks, glob, only_document, refuse, refuse_at},
};

const EXPANDS_TOO_FAR: &str = "it is larger than 1 MiB as JSON, with aliases expanded";
const MAX_WEIGHT: u32 = 1000;
const ONE_IDENTITY: &str = "give exactly one of tokenSha256, tokenFile, user and group";

type Globs = Spanned<Vec<Spanned<String>>>;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct File {
    tenants: Option<Vec<TenantEntry>>,
    callers: Option<Vec<CallerEntry>>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct TenantEntry {
    name: Spanned<String>,
    #[serde(
        default,
        deserialize_with = "written",
        skip_serializing_if = "Option::is_none"
    )]
    namespaces: Option<Globs>,
    #[serde(
        default,
        deserialize_with = "written",
        skip_serializing_if = "Option::is_none"
    )]
    clusters: Option<Globs>,
    #[serde(
        default,
        deserialize_with = "written",
        skip_serializing_if = "Option::is_none"
    )]
    service_account: Option<Spanned<String>>,
    #[serde(default)]
    cluster_scoped: bool,
    /// A worker refuses a key that it does not know, so it is only sent one that matters.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unconfined: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    rollouts: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sources: Vec<Spanned<String>>,
    #[serde(
        default,
        deserialize_with = "written",
        skip_serializing_if = "Option::is_none"
    )]
    weight: Option<Spanned<u32>>,
    #[serde(
        default,
        deserialize_with = "written",
        skip_serializing_if = "Option::is_none"
    )]
    max_instances: Option<u32>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct CallerEntry {
    name: Spanned<String>,
    token_sha256: Option<Spanned<String>>,
    /// Becomes `token_sha256` before anything else looks at the entry.
    #[serde(skip_serializing)]
    token_file: Option<Spanned<String>>,
    user: Option<Spanned<String>>,
    group: Option<Spanned<String>>,
    role: Role,
    #[serde(
        default,
        deserialize_with = "written",
        skip_serializing_if = "Option::is_none"
    )]
    tenant: Option<Spanned<String>>,
}

/// A key that is written must have a value. Otherwise a template that leaves `tenant:` or
/// `clusters:` blank would grant what leaving the key out grants, which is everything.
fn written<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    value: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}

impl Tenancy {
    /// Reads a tenants file, in YAML or JSON, that names no other file.
    pub fn parse(text: &str) -> Checked<Self> {
        Self::parse_with(text, |_| Err("only a hub reads it".into()))
    }

    /// Reads a tenants file. `digest_of` gives the SHA-256 of the token in a `tokenFile`.
    pub fn parse_with(
        text: &str,
        mut digest_of: impl FnMut(&str) -> Result<[u8; 32], String>,
    ) -> Checked<Self> {
        let mut file = only_document::<File>(text, "tenants")?;
        for entry in file.callers.iter_mut().flatten() {
            entry.resolve_token_file(&mut digest_of)?;
        }
        let json = serde_json::to_string(&file).expect("the file holds only JSON's types");
        // Workers read that form, under the same limit.
        if json.len() > MAX_FILE_BYTES {
            return refuse(None, EXPANDS_TOO_FAR);
        }
        let mut tenancy = Self {
            json: Some(json),
            ..Self::default()
        };
        let mut names = HashSet::new();
        for entry in file.tenants.iter().flatten() {
            check_unique(&entry.name, &mut names, "tenant")?;
            match entry.check()? {
                tenant if tenant.name.as_str() == DEFAULT_TENANT => tenancy.default = tenant,
                tenant => tenancy.named.push(tenant),
            }
        }
        let (mut names, mut identities) = (HashSet::new(), HashSet::new());
        for entry in file.callers.iter().flatten() {
            check_unique(&entry.name, &mut names, "caller")?;
            let caller = entry.check(&tenancy)?;
            if !identities.insert(caller.identity.clone()) {
                return refuse_at(
                    &entry.name,
                    "an earlier caller has the same token, user or group",
                );
            }
            tenancy.callers.push(caller);
        }
        Ok(tenancy)
    }
}

fn check_unique<'a>(
    name: &'a Spanned<String>,
    earlier: &mut HashSet<&'a str>,
    noun: &str,
) -> Checked<()> {
    if let Err(invalid) = check_name(&name.value) {
        return refuse_at(name, invalid.to_string());
    }
    if !earlier.insert(&name.value) {
        return refuse_at(name, format!("there is already a {noun} {}", name.value));
    }
    Ok(())
}

impl TenantEntry {
    fn check(&self) -> Checked<Tenant> {
        let name = &self.name.value;
        let reach = match (&**name, &self.namespaces) {
            (PLATFORM_TENANT, _) => return refuse_at(&self.name, "the name platform is reserved"),
            (DEFAULT_TENANT, None) if self.clusters.is_none() => Reach::OwnNamespace,
            (DEFAULT_TENANT, _) => {
                let why =
                    "default has what no other tenant has, so it takes no namespaces or clusters";
                return refuse_at(&self.name, why);
            }
            (_, None) => return refuse_at(&self.name, format!("{name} has no namespaces")),
            (_, Some(_)) => Reach::TenantNamespaces,
        };
        let reach = match (self.unconfined, &self.service_account) {
            (false, _) => reach,
            (true, None) => Reach::Unconfined,
            (true, Some(account)) => {
                let why =
                    "an unconfined tenant acts as the worker; remove serviceAccount or unconfined";
                return refuse_at(account, why);
            }
        };
        let namespaces = self.namespaces.as_ref().map(namespace_globs).transpose()?;
        let clusters = self.clusters.as_ref().map(|it| globs(it, "clusters"));
        let prefix =
            |text: &Spanned<String>| text.value.parse().or_else(|why: &str| refuse_at(text, why));
        Ok(Tenant {
            rollouts: self.rollouts,
            sources: self.sources.iter().map(prefix).collect::<Checked<_>>()?,
            name: name.as_str().into(),
            reach,
            service_account: self.service_account.as_ref().map(account).transpose()?,
            cluster_scoped: self.cluster_scoped || self.unconfined,
            weight: self.weight.as_ref().map_or(Ok(NonZeroU32::MIN), weight)?,
            max_instances: self.max_instances,
            namespaces: namespaces.unwrap_or_default(),
            clusters: clusters.transpose()?,
        })
    }
}

fn globs(list: &Globs, key: &str) -> Checked<Vec<WildMatch>> {
    if list.value.is_empty() {
        return refuse_at(
            list,
            format!("{key} is empty, so the tenant would have nothing"),
        );
    }
    list.value.iter().map(glob).collect()
}

fn namespace_globs(list: &Globs) -> Checked<Vec<WildMatch>> {
    let is_allowed = |c: char| is_dns(c) || "*?".contains(c);
    match list
        .value
        .iter()
        .find(|glob| !glob.value.chars().all(is_allowed))
    {
        Some(glob) => refuse_at(
            glob,
            format!(
                "no namespace can match {:?}; use a-z, 0-9, -, * and ?",
                glob.value
            ),
        ),
        None => globs(list, "namespaces"),
    }
}

fn is_dns(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-'
}

fn account(name: &Spanned<String>) -> Checked<String> {
    let text = &name.value;
    let is_label =
        |part: &str| !part.is_empty() && part.trim_matches('-') == part && part.chars().all(is_dns);
    if text.len() <= 253 && text.split('.').all(is_label) {
        return Ok(text.clone());
    }
    refuse_at(
        name,
        format!("{text:?} is not a ServiceAccount's name; use a-z, 0-9 and -, and no namespace"),
    )
}

fn weight(weight: &Spanned<u32>) -> Checked<NonZeroU32> {
    match NonZeroU32::new(weight.value).filter(|it| it.get() <= MAX_WEIGHT) {
        Some(valid) => Ok(valid),
        None => refuse_at(weight, format!("weight must be from 1 to {MAX_WEIGHT}")),
    }
}

impl CallerEntry {
    fn resolve_token_file(
        &mut self,
        digest_of: impl FnOnce(&str) -> Result<[u8; 32], String>,
    ) -> Checked<()> {
        let Some(path) = self.token_file.take() else {
            return Ok(());
        };
        if self.token_sha256.is_some() {
            return refuse_at(&self.name, ONE_IDENTITY);
        }
        // The name is not quoted, since someone may have put the token in its place.
        let digest = digest_of(&path.value)
            .or_else(|why| refuse_at(&path, format!("cannot use tokenFile: {why}")))?;
        let value = data_encoding::HEXLOWER.encode(&digest);
        self.token_sha256 = Some(Spanned { value, ..path });
        Ok(())
    }

    fn check(&self, tenancy: &Tenancy) -> Checked<Caller> {
        let identity = match (&self.token_sha256, &self.user, &self.group) {
            (Some(digest), None, None) => Identity::Token(token_digest(digest)?),
            (None, Some(user), None) if !user.value.is_empty() => {
                Identity::User(as_it_looks(user)?.into())
            }
            (None, None, Some(group)) if !group.value.is_empty() => {
                Identity::Group(as_it_looks(group)?.into())
            }
            _ => return refuse_at(&self.name, ONE_IDENTITY),
        };
        let tenant = self
            .tenant
            .as_ref()
            .map(|name| match tenancy.tenant(&name.value) {
                Some(tenant) => Ok(tenant.name.clone()),
                None => refuse_at(name, format!("there is no tenant {:?}", name.value)),
            });
        Ok(Caller {
            name: self.name.value.clone(),
            identity,
            role: self.role,
            tenant: tenant.transpose()?,
        })
    }
}

/// Never quotes the value, which may be the token itself.
fn token_digest(hex: &Spanned<String>) -> Checked<[u8; 32]> {
    /// What `printf %s "$UNSET" | sha256sum` prints.
    const OF_NOTHING: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
    if hex.value.eq_ignore_ascii_case(OF_NOTHING) {
        return refuse_at(hex, "tokenSha256 is the digest of an empty token");
    }
    let bytes = data_encoding::HEXLOWER_PERMISSIVE.decode(hex.value.as_bytes());
    match bytes.ok().and_then(|bytes| bytes.try_into().ok()) {
        Some(digest) => Ok(digest),
        None => refuse_at(
            hex,
            "tokenSha256 must be the token's SHA-256, as 64 hexadecimal digits",
        ),
    }
}
