//! The compile errors of `#[rabbit_listener]` and `#[rabbit_handler]`: one for each mistake, at the mistake.
//!
//! The attributes word the errors in `attribute/`, so those are pinned in full. After changing one, run this with
//! `TRYBUILD=overwrite` and read the difference. The compiler adds notes to the errors in `compiler/`, and changes them
//! from one version to the next. So there a comment `// error: words` pins only an error's line and headline.

use std::{env, fs, path::Path, process::Command};

/// Tells the child process which cases to record the errors of.
const RECORD: &str = "UI_TEST_RECORD";

#[test]
fn each_mistake_gives_one_error() {
    if let Some(cases) = env::var_os(RECORD) {
        return trybuild::TestCases::new().compile_fail(cases);
    }
    trybuild::TestCases::new().compile_fail("tests/ui/attribute/*.rs");

    let copies = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ui");
    let cases = [("threads", include_str!("compiler/threads.rs")), ("types", include_str!("compiler/types.rs"))];
    fs::create_dir_all(&copies).unwrap();
    for (name, source) in cases {
        fs::write(copies.join(format!("{name}.rs")), source).unwrap();
    }
    // trybuild gives up its output only through this variable, which a test cannot safely set for itself.
    let mut child = Command::new(env::current_exe().unwrap());
    let recorded = child.env("TRYBUILD", "overwrite").env(RECORD, copies.join("*.rs")).output().unwrap();
    assert!(recorded.status.success(), "{}", String::from_utf8_lossy(&recorded.stderr));

    for (name, source) in cases {
        let output = fs::read_to_string(copies.join(format!("{name}.stderr"))).unwrap();
        let errors = errors(&output);
        let marks = source.lines().filter_map(|line| Some((line.trim(), line.split_once("// error: ")?.1)));
        assert_eq!(errors.len(), marks.clone().count(), "{output}");
        for (line, words) in marks {
            let is_it = |(headline, quoted): &(&str, &str)| headline.contains(words) && quoted.ends_with(line);
            assert!(errors.iter().any(is_it), "no such error at `{line}` in:\n{output}");
        }
    }
}

/// The headline of each error, and the line of source that it quotes first.
fn errors(output: &str) -> Vec<(&str, &str)> {
    let lines: Vec<_> = output.lines().collect();
    lines.windows(4).filter(|lines| lines[0].starts_with("error")).map(|lines| (lines[0], lines[3])).collect()
}
