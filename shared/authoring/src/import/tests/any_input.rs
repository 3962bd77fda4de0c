//! Whatever it is given, the import makes a sound policy or says why it cannot.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn any_line() -> impl Strategy<Value = String> {
    let keys = Module::ALL
        .iter()
        .flat_map(|module| module.keys().map(move |(key, _)| (*module, key)));
    let values = [
        "0",
        "1",
        "7",
        "2147483647",
        "0.5",
        "1ns",
        "9999d",
        "true",
        "TIME_BASED",
        "a",
        "default",
        "${X:2}",
        "",
    ];
    let places = ["instances.a", "instances.b", "configs.a", "configs.default"];
    let pick = |words: &[&'static str]| prop::sample::select(words.to_vec());
    (
        prop::sample::select(Vec::from_iter(keys)),
        pick(&places),
        pick(&values),
    )
        .prop_map(|((module, key), place, value)| {
            format!("resilience4j.{module}.{place}.{key}={value}")
        })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_settings_give_a_policy_that_passes_lint_or_name_a_bad_key(lines in prop::collection::vec(any_line(), 1..30)) {
        let is_read = |line: &&String| !attempt(line, &options()).is_err_and(|why| why.contains("will not do") || why.contains("Spring reads"));
        match attempt(&Vec::from_iter(lines.iter().filter(is_read).cloned()).join("\n"), &options()) {
            Ok((policy, _)) => {
                let findings = lint(&[&policy], &Observations::new());
                prop_assert!(findings.iter().all(|finding| !finding.blocks() || finding.rule == policy::Rule::RetryAmplification), "{findings:?}");
            }
            Err(why) => prop_assert!(why.contains(".baseConfig: ") || why.contains("no Resilience4j settings"), "{why}"),
        }
    }

    #[test]
    fn no_text_makes_it_panic(parts in prop::collection::vec(prop::sample::select(vec![
        "resilience4j", ".retry", ".instances", ".", "[", "]", "=", ": ", "\n", "  ", "\\", "\\u", "${", "}", "é", "#---", "---", "a", "spring.profiles", "(", "!",
    ]), 0..30)) {
        let _ = attempt(&parts.concat(), &options());
    }
}
