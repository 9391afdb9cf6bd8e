//! The files of a crate import each other in no circle, so each can be read after those it needs.
//!
//! A name counts as coming from the file that defines it, whoever re-exports it. Neither a
//! re-export nor anything under `#[cfg(test)]` is an import.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use syn::{Attribute, Item, Meta, UseTree, Visibility};

/// Such as `["crate", "tls", "Identity"]`.
type Segments = Vec<String>;

/// One name that a `use` declaration brings into a module.
struct Use {
    name: String,
    path: Segments,
    is_re_export: bool,
}

struct Module {
    file: PathBuf,
    uses: Vec<Use>,
}

/// A crate's modules, by their paths from its root.
#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn read(root: &Path) -> Self {
        let mut this = Self::default();
        this.add(&[], root, root.parent().unwrap(), &items_in(root));
        this
    }

    /// Adds the module at `path`, whose submodules' files are in `folder`.
    fn add(&mut self, path: &[String], file: &Path, folder: &Path, items: &[Item]) {
        let mut uses = Vec::new();
        for item in items {
            match item {
                Item::Use(item) if !is_for_tests(&item.attrs) => {
                    let is_re_export = !matches!(item.vis, Visibility::Inherited);
                    let names = flatten(&item.tree, &[]).into_iter();
                    uses.extend(names.map(|(name, path)| Use {
                        name,
                        path,
                        is_re_export,
                    }));
                }
                Item::Mod(item) if !is_for_tests(&item.attrs) => {
                    let name = item.ident.to_string();
                    let (path, folder) = (joined(path, &name), folder.join(name));
                    if let Some((_, items)) = &item.content {
                        self.add(&path, file, &folder, items);
                    } else {
                        let file = Some(folder.with_extension("rs")).filter(|it| it.exists());
                        let file = file.unwrap_or_else(|| folder.join("mod.rs"));
                        self.add(&path, &file, &folder, &items_in(&file));
                    }
                }
                _ => {}
            }
        }
        let file = file.into();
        self.0.insert(path.into(), Module { file, uses });
    }

    /// The file that defines what `path` means in `module`, unless another crate does.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<&Path> {
        let mut module = module.to_vec();
        for (index, segment) in path.iter().enumerate() {
            match &**segment {
                "crate" => module.clear(),
                "super" => module.truncate(module.len() - 1),
                "self" => {}
                name if self.0.contains_key(&joined(&module, name)) => module.push(name.into()),
                _ if index == 0 => return None,
                "*" => break,
                name => match self.0[&module].uses.iter().find(|it| it.name == name) {
                    Some(passed_on) => {
                        let path = [&passed_on.path, &path[index + 1..]].concat();
                        return self.resolve(&module, &path);
                    }
                    None => break,
                },
            }
        }
        Some(&self.0[&module].file)
    }

    /// Each largest set of files that all reach each other through their imports.
    fn circles(&self) -> BTreeSet<Vec<&Path>> {
        let mut imports = BTreeMap::<&Path, BTreeSet<&Path>>::new();
        for (path, module) in &self.0 {
            let uses = module.uses.iter().filter(|it| !it.is_re_export);
            let files = uses.filter_map(|it| self.resolve(path, &it.path));
            imports.entry(&module.file).or_default().extend(files);
        }
        let reached_from = |start| {
            let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
            while let Some(file) = pending.pop() {
                pending.extend(imports[file].iter().filter(|next| reached.insert(**next)));
            }
            (start, reached)
        };
        let reach: BTreeMap<&Path, _> = imports.keys().copied().map(reached_from).collect();
        let circles = reach.iter().map(|(file, reached)| {
            let mutual = reached.iter().filter(|other| reach[*other].contains(file));
            mutual.copied().collect::<Vec<_>>()
        });
        circles.filter(|files| files.len() > 1).collect()
    }
}

fn items_in(file: &Path) -> Vec<Item> {
    syn::parse_file(&fs::read_to_string(file).unwrap())
        .unwrap()
        .items
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        matches!(&attribute.meta, Meta::List(it) if it.path.is_ident("cfg") && it.tokens.to_string() == "test")
    })
}

fn joined(path: &[String], name: &(impl ToString + ?Sized)) -> Segments {
    [path, &[name.to_string()]].concat()
}

/// Each name that `tree` binds, with its whole path.
fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<(String, Segments)> {
    match tree {
        UseTree::Path(it) => flatten(&it.tree, &joined(prefix, &it.ident)),
        UseTree::Group(it) => it.items.iter().flat_map(|it| flatten(it, prefix)).collect(),
        UseTree::Name(it) if it.ident == "self" => {
            vec![(prefix.last().unwrap().clone(), prefix.into())]
        }
        UseTree::Name(it) => vec![(it.ident.to_string(), joined(prefix, &it.ident))],
        UseTree::Rename(it) => vec![(it.rename.to_string(), joined(prefix, &it.ident))],
        UseTree::Glob(_) => vec![("*".into(), joined(prefix, "*"))],
    }
}

/// The crates in `folder` and in the folders that group them, each with its name.
fn crates_in(folder: &Path) -> Vec<(String, Crate)> {
    let roots = ["src/lib.rs", "main.rs"].map(|root| folder.join(root));
    if let Some(root) = roots.iter().find(|root| root.exists()) {
        let name = folder.file_name().unwrap().to_string_lossy();
        return vec![(name.into(), Crate::read(root))];
    }
    let entries = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    entries
        .filter(|it| it.is_dir())
        .flat_map(|it| crates_in(&it))
        .collect()
}

#[test]
fn the_files_of_a_crate_import_each_other_in_no_circle() {
    let crates = crates_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("crates"));
    let mut circles: BTreeMap<_, _> = crates
        .iter()
        .map(|(name, it)| (&**name, it.circles()))
        .collect();
    circles.retain(|_, circles| !circles.is_empty());
    assert!(
        circles.is_empty(),
        "these files import each other: {circles:#?}"
    );
}

#[test]
fn a_circle_is_found_through_a_re_export_but_not_through_a_test() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    for (name, text) in [
        (
            "lib.rs",
            "mod a; mod b; mod c; pub use a::A as Renamed; use self::c::C;",
        ),
        ("a.rs", "use crate::{b, c::C}; pub struct A;"),
        ("b.rs", "use super::Renamed;"),
        (
            "c.rs",
            "pub struct C; #[cfg(test)] mod tests { use crate::a::A; }",
        ),
    ] {
        fs::write(path(name), text).unwrap();
    }
    let found = Crate::read(&path("lib.rs"));
    assert_eq!(
        Vec::from_iter(found.circles()),
        [[path("a.rs"), path("b.rs")]]
    );
}
