//! Links the program at a fixed address on Linux. Every run has a copy of it as its shim, and relocating each copy
//! would cost most of a megabyte of private memory. Libraries, heap and stack are still placed at random.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
