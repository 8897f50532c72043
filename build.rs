fn main() {
    // `include_dir!` alone wouldn't notice a file that is added.
    println!("cargo::rerun-if-changed=mappings");
    // See `zstd` in src/kafka/raw.rs.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        println!("cargo::rustc-link-arg-bins=-Wl,--wrap=ZSTD_decompress");
    }
}
