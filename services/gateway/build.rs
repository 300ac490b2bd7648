//! The console is embedded by a macro, which cannot see that a file was added.

fn main() {
    println!("cargo::rerun-if-changed=console");
}
