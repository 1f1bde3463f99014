//! The imports of `src` point one way.
//!
//! A name counts as imported from the file that defines it, whatever re-exports it, and so does a path that is written
//! in place. Naming a module imports nothing, and neither does code that only tests compile.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// The names between the `::` of a path. A module is known by its path from the crate's root.
type Segments = Vec<String>;

fn joined(path: &[String], name: impl ToString) -> Segments {
    [path, &[name.to_string()]].concat()
}

/// What the source of a module says about names.
enum Fact {
    Declares { module: String, is_inline: bool },
    Defines(String),
    Uses { name: String, path: Segments },
    UsesAllOf(Segments),
    Mentions(Segments),
}

/// Takes the syntax of one file, and gives the facts of its modules.
struct Reader {
    module: Segments,
    facts: Vec<(Segments, Fact)>,
    /// Whether the node that is being read is compiled for tests alone.
    is_for_tests: bool,
}

impl Reader {
    fn note(&mut self, fact: Fact) {
        self.facts.push((self.module.clone(), fact));
    }

    /// Reads a node, and forgets its facts again if one of its attributes keeps it for tests.
    fn unless_for_tests(&mut self, read: impl FnOnce(&mut Self)) {
        let (known, outer) = (self.facts.len(), std::mem::take(&mut self.is_for_tests));
        read(self);
        if std::mem::replace(&mut self.is_for_tests, outer) {
            self.facts.truncate(known);
        }
    }

    fn read_use(&mut self, prefix: &[String], tree: &UseTree) {
        let path_to = |name: &syn::Ident| if name == "self" { prefix.to_vec() } else { joined(prefix, name) };
        match tree {
            UseTree::Path(step) => self.read_use(&joined(prefix, &step.ident), &step.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.read_use(prefix, tree)),
            UseTree::Glob(_) => self.note(Fact::UsesAllOf(prefix.to_vec())),
            UseTree::Rename(end) => self.note(Fact::Uses { name: end.rename.to_string(), path: path_to(&end.ident) }),
            UseTree::Name(end) => {
                let path = path_to(&end.ident);
                self.note(Fact::Uses { name: path.last().unwrap().clone(), path });
            }
        }
    }
}

fn defined_name(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}

/// The nodes, apart from items, that `#[cfg(test)]` may stand on.
macro_rules! conditional_nodes {
    ($($visit:ident: $node:ident),*) => {
        $(fn $visit(&mut self, node: &'ast syn::$node) {
            self.unless_for_tests(|reader| visit::$visit(reader, node));
        })*
    };
}

impl<'ast> Visit<'ast> for Reader {
    conditional_nodes!(visit_file: File, visit_impl_item: ImplItem, visit_trait_item: TraitItem, visit_stmt: Stmt,
        visit_expr: Expr, visit_arm: Arm, visit_field: Field, visit_field_value: FieldValue, visit_variant: Variant);

    fn visit_attribute(&mut self, attribute: &'ast syn::Attribute) {
        let is_cfg_test = attribute.path().is_ident("cfg")
            && attribute.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test");
        self.is_for_tests |= is_cfg_test || attribute.path().is_ident("test");
    }

    fn visit_item(&mut self, item: &'ast Item) {
        self.unless_for_tests(|reader| {
            if let Some(name) = defined_name(item) {
                reader.note(Fact::Defines(name.to_string()));
            }
            visit::visit_item(reader, item);
        });
    }

    fn visit_item_mod(&mut self, item: &'ast syn::ItemMod) {
        self.note(Fact::Declares { module: item.ident.to_string(), is_inline: item.content.is_some() });
        self.module.push(item.ident.to_string());
        visit::visit_item_mod(self, item);
        self.module.pop();
    }

    fn visit_use_tree(&mut self, tree: &'ast UseTree) {
        self.read_use(&[], tree);
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        self.note(Fact::Mentions(path.segments.iter().map(|segment| segment.ident.to_string()).collect()));
        visit::visit_path(self, path);
    }

    /// A macro's arguments have no syntax tree, so each run of names and `::` in them is taken for a path.
    fn visit_token_stream(&mut self, tokens: &'ast TokenStream) {
        for path in paths_in(tokens.clone()) {
            self.note(Fact::Mentions(path));
        }
    }
}

fn paths_in(tokens: TokenStream) -> Vec<Segments> {
    let (mut paths, mut punctuation) = (Vec::<Segments>::new(), String::new());
    for token in tokens {
        match token {
            TokenTree::Punct(mark) => {
                punctuation.push(mark.as_char());
                continue;
            }
            TokenTree::Ident(name) => match paths.last_mut() {
                Some(path) if punctuation == "::" => path.push(name.to_string()),
                // A field or a method.
                _ if punctuation == "." => {}
                _ => paths.push(vec![name.to_string()]),
            },
            TokenTree::Group(group) => paths.extend(paths_in(group.stream())),
            TokenTree::Literal(_) => {}
        }
        punctuation.clear();
    }
    paths
}

#[derive(Default)]
struct Module {
    /// Relative to `src`.
    file: String,
    facts: Vec<Fact>,
}

/// A module and a function may have the same name, so a search says which of the two it wants.
#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Module,
    Item,
}

/// The searches that are under way. Globs may lead back to one of them.
type Searches = Vec<(Segments, String, Wanted)>;

/// For each file, the files that it imports from, each with the names that it takes.
type Imports = BTreeMap<String, BTreeMap<String, BTreeSet<String>>>;

#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    /// `source` gives the text of a file, if there is one.
    fn read(source: impl Fn(&str) -> Option<String>) -> Self {
        let (mut all, mut unread) = (Self::default(), vec![Segments::new()]);
        while let Some(module) = unread.pop() {
            let stem = if module.is_empty() { "lib".into() } else { module.join("/") };
            let candidates = [format!("{stem}.rs"), format!("{stem}/mod.rs")];
            let found = candidates.into_iter().find_map(|file| Some((source(&file)?, file)));
            let (text, file) = found.unwrap_or_else(|| panic!("the module {stem} has no file"));
            all.0.entry(module.clone()).or_default().file = file.clone();

            let mut reader = Reader { module, facts: Vec::new(), is_for_tests: false };
            reader.visit_file(&syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}")));
            for (module, fact) in reader.facts {
                match &fact {
                    Fact::Declares { module: child, is_inline: true } => {
                        all.0.entry(joined(&module, child)).or_default().file = file.clone();
                    }
                    Fact::Declares { module: child, .. } => unread.push(joined(&module, child)),
                    _ => {}
                }
                all.0.entry(module).or_default().facts.push(fact);
            }
        }
        all
    }

    /// Follows a path that is written in `from`. Gives the module that it names, or the one that defines its item.
    fn resolve(&self, from: &[String], path: &[String], wanted: Wanted, open: &mut Searches) -> Option<Segments> {
        let mut module = from.to_vec();
        for (index, name) in path.iter().enumerate() {
            let wants_item_here = wanted == Wanted::Item && index + 1 == path.len();
            match name.as_str() {
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                "self" => {}
                _ => match self.look_up(&module, name, Wanted::Module, open) {
                    Some(inner) if !wants_item_here => module = inner,
                    _ if wanted == Wanted::Module => return None,
                    // What follows an item, such as a variant or a method, belongs to it.
                    inner => {
                        let is_from_a_macro = index > 0 && inner.is_none() && !self.uses(&module, name);
                        return self.look_up(&module, name, Wanted::Item, open).or(is_from_a_macro.then_some(module));
                    }
                },
            }
        }
        (wanted == Wanted::Module).then_some(module)
    }

    fn uses(&self, module: &[String], wanted: &str) -> bool {
        self.0[module].facts.iter().any(|fact| matches!(fact, Fact::Uses { name, .. } if name == wanted))
    }

    /// Finds one name in a module: first among what it defines, then among what it uses, and last through its globs.
    fn look_up(&self, module: &[String], name: &str, wanted: Wanted, open: &mut Searches) -> Option<Segments> {
        let search = (module.to_vec(), name.to_owned(), wanted);
        if open.contains(&search) {
            return None;
        }
        let facts = &self.0[module].facts;
        let own = match wanted {
            Wanted::Module => Some(joined(module, name)).filter(|child| self.0.contains_key(child)),
            Wanted::Item => {
                facts.iter().any(|fact| matches!(fact, Fact::Defines(own) if own == name)).then(|| module.to_vec())
            }
        };
        open.push(search);
        let is_used = self.uses(module, name);
        let found = own.or_else(|| {
            facts.iter().find_map(|fact| match fact {
                Fact::Uses { name: used, path } if used == name => self.resolve(module, path, wanted, open),
                Fact::UsesAllOf(path) if !is_used => {
                    let other = self.resolve(module, path, Wanted::Module, open)?;
                    self.look_up(&other, name, wanted, open)
                }
                _ => None,
            })
        });
        open.pop();
        found
    }

    fn imports(&self) -> Imports {
        let mut imports = Imports::new();
        for (name, module) in &self.0 {
            let paths = module.facts.iter().filter_map(|fact| match fact {
                Fact::Uses { path, .. } | Fact::UsesAllOf(path) | Fact::Mentions(path) => Some(path),
                _ => None,
            });
            for path in BTreeSet::from_iter(paths) {
                let Some(origin) = self.resolve(name, path, Wanted::Item, &mut Vec::new()) else { continue };
                let origin = &self.0[&origin].file;
                if *origin != module.file {
                    let names = imports.entry(module.file.clone()).or_default().entry(origin.clone()).or_default();
                    names.insert(path.last().unwrap().clone());
                }
            }
        }
        imports
    }
}

fn is_reached(imports: &Imports, from: &str, goal: &str) -> bool {
    let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
    while let Some(file) = next.pop() {
        let origins = imports.get(file).into_iter().flat_map(BTreeMap::keys);
        next.extend(origins.map(String::as_str).filter(|origin| seen.insert(*origin)));
    }
    seen.contains(goal)
}

/// A line for each pair of a file and an origin of its imports that `is_wrong`.
fn list(imports: &Imports, is_wrong: impl Fn(&str, &str) -> bool) -> Vec<String> {
    let mut lines = Vec::new();
    for (file, origins) in imports {
        for (origin, names) in origins.iter().filter(|(origin, _)| is_wrong(file, origin)) {
            lines.push(format!("{file} -> {origin}: {}", Vec::from_iter(names.iter().cloned()).join(", ")));
        }
    }
    lines
}

fn imports_in_circles(imports: &Imports) -> Vec<String> {
    list(imports, |file, origin| is_reached(imports, origin, file))
}

fn imports_from_above_the_engines(imports: &Imports) -> Vec<String> {
    let is_in = |file: &str, modules: &[&str]| modules.contains(&file.split(['/', '.']).next().unwrap());
    list(imports, |file, origin| is_in(file, &["engine"]) && !is_in(origin, &["engine", "ir", "equations", "error"]))
}

fn imports_of_the_library() -> Imports {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let imports = Crate::read(|file| std::fs::read_to_string(folder.join(file)).ok()).imports();
    assert!(imports.keys().any(|file| file.starts_with("engine/")), "the engines were not read");
    imports
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let wrong = imports_in_circles(&imports_of_the_library());
    assert!(wrong.is_empty(), "these imports are part of a circle:\n{}", wrong.join("\n"));
}

#[test]
fn the_engines_import_only_the_ir_the_equations_and_the_errors() {
    let wrong = imports_from_above_the_engines(&imports_of_the_library());
    assert!(wrong.is_empty(), "the engines must not know of these:\n{}", wrong.join("\n"));
}

/// A small crate, in which `model` imports from `engine/cpu.rs`, and that file ends with `code`.
fn imports_with(code: &str) -> Imports {
    let cpu = format!("pub struct Cpu; {code}");
    let files = BTreeMap::from([
        ("lib.rs", "mod engine; mod model; pub use model::{Model as Network, build};"),
        ("engine/mod.rs", "mod cpu; pub use cpu::*;"),
        ("engine/cpu.rs", &cpu),
        ("model/mod.rs", "mod build; pub use build::{Model, build};"),
        ("model/build.rs", "use crate::engine::Cpu; pub struct Model(Cpu); pub fn build() {}"),
    ]);
    Crate::read(|file| files.get(file).map(ToString::to_string)).imports()
}

#[test]
fn an_import_is_found_however_it_is_written() {
    for (code, name) in [
        ("use crate::model::Model;", "Model"),
        ("use crate::{Network as Other};", "Network"),
        ("use crate::model::*; fn f(_: Model) {}", "Model"),
        ("use crate::model::{self}; fn f() { model::build() }", "build"),
        ("fn f(_: Vec<super::super::Network>) {}", "Network"),
        ("fn f() { assert!(g(crate::build())); }", "build"),
        ("mod inner { fn f() { use crate::build; } }", "build"),
        ("#[cfg(not(test))] use crate::build;", "build"),
        ("fn f() { #[cfg(test)] g(); crate::build(); }", "build"),
    ] {
        let (imports, upwards) = (imports_with(code), format!("engine/cpu.rs -> model/build.rs: {name}"));
        assert_eq!(imports_in_circles(&imports), [&upwards, "model/build.rs -> engine/cpu.rs: Cpu"], "{code}");
        assert_eq!(imports_from_above_the_engines(&imports), [upwards], "{code}");
    }
}

#[test]
fn tests_and_other_crates_make_no_circle() {
    for code in [
        "use other::model::Model;",
        "#[cfg(test)] mod tests;",
        "#[cfg(test)] mod tests { use crate::build; }",
        "#[test] fn f() { crate::build() }",
        "impl Cpu { #[cfg(test)] fn f(_: crate::Network) {} }",
        "fn f() { #[cfg(test)] crate::build(); }",
    ] {
        let imports = imports_with(code);
        assert_eq!(
            [imports_in_circles(&imports), imports_from_above_the_engines(&imports)].concat(),
            [""; 0],
            "{code}"
        );
    }
}
