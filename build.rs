fn main() {
    // `include_dir!` alone wouldn't notice a file that is added.
    println!("cargo::rerun-if-changed=mappings");
}
