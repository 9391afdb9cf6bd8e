//! The settings of Tekton Chains.

use fleetward_driver::Invalid;
use k8s_openapi::api::core::v1::EnvVar;
use serde_json::Value;

use super::field::{
    Field,
    Type::{self, Bool, BoolOr, List, OneOf, Open, SomeOf, Text},
    field, is_a,
};

const FORMAT: Type = OneOf(&["in-toto", "slsa/v1", "slsa/v2alpha2", "slsa/v2alpha3"]);
const STORAGE: Type = SomeOf(&["tekton", "oci", "gcs", "docdb", "grafeas", "kafka"]);
const SIGNER: Type = OneOf(&["x509", "kms"]);

/// The entries of the ConfigMap `chains-config`.
#[rustfmt::skip]
pub const CONFIG: &[Field] = &[
    field("artifacts.oci.format", OneOf(&["simplesigning"]), "The format of images' signatures.").or("simplesigning"),
    field("artifacts.oci.signer", SIGNER, "What signs images."),
    field("artifacts.oci.storage", STORAGE, "Where images' signatures go.").or("oci"),
    field("artifacts.pipelinerun.enable-deep-inspection", BoolOr(&["true", "false"]), "Whether a PipelineRun's provenance covers its tasks' results."),
    field("artifacts.pipelinerun.format", FORMAT, "The format of PipelineRuns' provenance.").or("in-toto"),
    field("artifacts.pipelinerun.signer", SIGNER, "What signs PipelineRuns' provenance."),
    field("artifacts.pipelinerun.storage", STORAGE, "Where PipelineRuns' provenance goes.").or("oci"),
    field("artifacts.taskrun.format", FORMAT, "The format of TaskRuns' provenance.").or("in-toto"),
    field("artifacts.taskrun.signer", SIGNER, "What signs TaskRuns' provenance."),
    field("artifacts.taskrun.storage", STORAGE, "Where TaskRuns' provenance goes.").or("oci"),
    field("builddefinition.buildtype", OneOf(&["https://tekton.dev/chains/v2/slsa", "https://tekton.dev/chains/v2/slsa-tekton"]), "The build type in provenance."),
    field("builder.id", Text, "The builder's ID in provenance."),
    field("signers.kms.auth.address", Text, "The address of the key service."),
    field("signers.kms.auth.oidc.path", Text, "The path of its OIDC login."),
    field("signers.kms.auth.oidc.role", Text, "The role of its OIDC login."),
    field("signers.kms.auth.spire.audience", Text, "The audience of SPIRE's tokens."),
    field("signers.kms.auth.spire.sock", Text, "SPIRE's socket."),
    field("signers.kms.auth.token", Text, "Its token. This ends up in a ConfigMap, so prefer token-path."),
    field("signers.kms.auth.token-path", Text, "The file with its token."),
    field("signers.kms.kmsref", Text, "The URI of the signing key."),
    field("signers.x509.fulcio.address", Text, "Fulcio's address."),
    field("signers.x509.fulcio.enabled", Bool, "Whether certificates come from Fulcio."),
    field("signers.x509.fulcio.issuer", Text, "The OIDC issuer that Fulcio expects."),
    field("signers.x509.fulcio.provider", OneOf(&["google", "spiffe", "github", "filesystem"]), "Where the token for Fulcio comes from."),
    field("signers.x509.identity.token.file", Text, "The file with that token."),
    field("signers.x509.tuf.mirror.url", Text, "The mirror of Sigstore's trust root."),
    field("storage.docdb.mongo-server-url", Text, "MongoDB's URL."),
    field("storage.docdb.mongo-server-url-dir", Text, "The folder of a file with MongoDB's URL."),
    field("storage.docdb.url", Text, "The URL of the document collection."),
    field("storage.gcs.bucket", Text, "The bucket in Google Cloud Storage."),
    field("storage.grafeas.notehint", Text, "The readable name of Grafeas' note."),
    field("storage.grafeas.noteid", Text, "The ID of Grafeas' note."),
    field("storage.grafeas.projectid", Text, "The project in Grafeas."),
    field("storage.oci.encoding-format", OneOf(&["dsse", "sigstore-bundle"]), "How a registry stores attestations."),
    field("storage.oci.repository", Text, "The repository for signatures, in place of the image's own."),
    field("storage.oci.repository.insecure", Bool, "Whether that is reached without TLS."),
    field("transparency.enabled", BoolOr(&["true", "false", "manual"]), "Whether signatures go to a transparency log."),
    field("transparency.url", Text, "That log's URL."),
];

#[rustfmt::skip]
pub(super) const OTHERS: &[Field] = &[
    field("generateSigningSecret", Bool, "Whether to put a cosign key into the Secret signing-secrets, if that is empty."),
    field("controllerEnvs", List(&Open(is_allowed_variable)), "The controller's variable MONGO_SERVER_URL."),
];

fn is_allowed_variable(variable: &Value) -> Result<(), Invalid> {
    is_a::<EnvVar>(variable)?;
    let is_allowed = variable["name"] == "MONGO_SERVER_URL";
    (is_allowed.then_some(())).ok_or_else(|| Invalid::new("name", "must be MONGO_SERVER_URL"))
}
