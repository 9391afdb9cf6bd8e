//! Small releases of our own, laid out as in Tekton's bucket.

/// Each file of every component's release `version`, by its path.
pub fn files(version: &str) -> Vec<(String, String)> {
    let dashboard =
        |is_read_only| include_str!("dashboard.yaml").replace("READ_ONLY", is_read_only);
    let files = [
        ("pipeline", "release", include_str!("pipeline.yaml")),
        ("triggers", "release", include_str!("triggers.yaml")),
        (
            "triggers",
            "interceptors",
            include_str!("interceptors.yaml"),
        ),
        ("dashboard", "release", &dashboard("true")),
        ("dashboard", "release-full", &dashboard("false")),
        ("chains", "release", include_str!("chains.yaml")),
        ("results", "release", include_str!("results.yaml")),
    ];
    let file = |(folder, name, text): (_, _, &str)| {
        (
            format!("/{folder}/previous/v{version}/{name}.yaml"),
            text.replace("VERSION", version),
        )
    };
    files.map(file).into()
}
