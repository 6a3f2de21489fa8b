//! Reads numbers from the source tree, and leaves their total in the build tree.

use std::{env::consts::ARCH, fs, path::Path, process::Command};

#[test]
fn adds_up_the_numbers() {
    let mut sum = Command::new(env!("CARGO_BIN_EXE_sum"));
    let output = sum.arg("data/numbers.txt").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    let total = text.trim();

    let report = Path::new(env!("CARGO_TARGET_TMPDIR")).join("total.txt");
    fs::write(report, format!("{total} on {ARCH}\n")).unwrap();
    assert!(total == "42", "the total is {total}");
}
