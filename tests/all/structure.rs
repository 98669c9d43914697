//! Imports point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use remand_tests::repository;
use remand_tests::support::files_below;

/// The files that a file names in its own `use` lines. A module is its path, without an extension.
fn imports(root: &Path, module: &Path, text: &str) -> BTreeSet<PathBuf> {
    let is_module = |path: &Path| path.is_dir() || path.with_extension("rs").is_file();
    let starts = ["\nuse ", "\npub use ", "\npub(crate) use ", "\npub(super) use "];
    let lines = starts.iter().flat_map(|start| text.split(start).skip(1));
    let mut found = BTreeSet::new();
    for line in lines.filter_map(|rest| rest.split(';').next()) {
        let (prefix, names) = line.split_once('{').unwrap_or((line, ""));
        for name in names.split(',').filter(|name| names.is_empty() || name.trim() != "}") {
            let (path, mut target) = (format!("{prefix}{}", name.trim()), module.to_owned());
            for word in path.trim_end_matches('}').split("::") {
                match word {
                    "crate" => target = root.to_owned(),
                    "super" => _ = target.pop(),
                    "self" => {}
                    _ if is_module(&target.join(word)) => target.push(word),
                    _ => break,
                }
            }
            found.extend(Some(target).filter(|target| target != module));
        }
    }
    found
}

/// The modules that lie on a circle, or between two.
fn in_circles(root: &Path) -> Vec<PathBuf> {
    let mut graph = BTreeMap::new();
    for (path, text) in files_below(root) {
        let module = match path.file_stem().unwrap().to_str().unwrap() {
            "mod" | "lib" | "main" => path.parent().unwrap().to_owned(),
            _ => path.with_extension(""),
        };
        graph.insert(module.clone(), imports(root, &module, &String::from_utf8(text).unwrap()));
    }
    loop {
        let before = graph.clone();
        graph.retain(|module, imports| {
            imports.iter().any(|it| before.contains_key(it))
                && before.values().any(|others| others.contains(module))
        });
        if graph.len() == before.len() {
            return graph.into_keys().collect();
        }
    }
}

#[test]
fn no_files_of_the_executors_or_the_command_import_each_other() {
    for package in ["formats", "executors", "service", "cli", "terminal", "web", "python"] {
        let circles = in_circles(&repository().join("host").join(package).join("src"));
        assert!(circles.is_empty(), "{circles:#?}");
    }
}

#[test]
fn a_circle_through_a_folder_is_found() {
    let project = remand_tests::Project::empty();
    std::fs::create_dir(project.path("b")).unwrap();
    project.write("a.rs", "\nuse crate::b::{B, C};");
    project.write("b/mod.rs", "\npub(crate) use c::C;");
    project.write("b/c.rs", "\nuse std::fmt;\nuse super::super::a::A;");
    project.write("d.rs", "\nuse crate::a::A;");
    assert_eq!(in_circles(&project.path("")), ["a", "b", "b/c"].map(|it| project.path(it)));
}
