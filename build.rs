//! Writes each list of stop words to `OUT_DIR` as one text, a word to a line.
//!
//! As tables of strings they would be ten thousand pointers, which every connection would relocate on loading the library.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let directory = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    for code in stop_words::available_languages() {
        fs::write(directory.join(format!("{code}.txt")), stop_words::get(code).join("\n"))?;
    }
    Ok(())
}
