//! Images of a test's own, which are loaded straight into the lab's node.

use std::path::Path;
use std::process::Command;

use super::cluster::output;
use super::{Workspace, program, repository};

/// Loads the root file system that `fill` makes.
pub fn load_image(image: &str, fill: impl FnOnce(&Path)) {
    let workspace = Workspace::new();
    let root = workspace.path().join("root");
    std::fs::create_dir(&root).unwrap();
    fill(&root);
    output(Command::new(repository("tests/lab/cluster")).args(["image", image]).arg(root), "").unwrap();
}

/// Copies one of the built programs, without its symbols.
pub fn install(name: &str, to: &Path) {
    output(Command::new("strip").arg("-o").arg(to).arg(program(name)), "").unwrap();
}
