//! Runs each fuzz target on the seeds, with no fuzzer, so that none falls behind the code unnoticed.
#![allow(unused_attributes, reason = "each target is written as a crate of its own")]

extern crate self as libfuzzer_sys;

#[macro_export]
macro_rules! fuzz_target {
    (|$text:ident: &str| $body:block) => {
        libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
            let $text: &str = &String::from_utf8_lossy(bytes);
            $body
        });
    };
    (|$bytes:ident: &[u8]| $body:block) => {
        #[test]
        fn holds_for_every_seed() {
            libfuzzer_sys::seeds().iter().map(Vec::as_slice).for_each(|$bytes| $body);
        }
    };
}

#[path = "../fuzz/fuzz_targets/cached.rs"]
mod cached;
#[path = "../fuzz/fuzz_targets/json.rs"]
mod json;
#[path = "../fuzz/fuzz_targets/mapping.rs"]
mod mapping;
#[path = "../fuzz/fuzz_targets/operations.rs"]
mod operations;
#[path = "../fuzz/fuzz_targets/record.rs"]
mod record;
#[path = "../fuzz/fuzz_targets/stream.rs"]
mod stream;
#[path = "../fuzz/fuzz_targets/template.rs"]
mod template;

fn seeds() -> Vec<Vec<u8>> {
    let paths = ["fuzz/seeds", "mappings"].into_iter().flat_map(walkdir::WalkDir::new).map(Result::unwrap);
    paths.filter(|entry| entry.file_type().is_file()).map(|file| std::fs::read(file.path()).unwrap()).collect()
}
