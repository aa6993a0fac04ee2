//! A gate's findings as a JUnit file, which CI systems show.

use html_escape::encode_double_quoted_attribute;
use inoculate_core::text::printable;

/// One test case for each name, verdict and finding.
pub fn junit<'a>(checks: impl Iterator<Item = (&'a str, bool, &'a str)> + Clone) -> String {
    let case = |(name, passed, finding): (&str, bool, &str)| {
        // A finding may quote the name of an attack, and XML has no place for control characters.
        let finding = printable(finding).replace(['\u{fffe}', '\u{ffff}'], " ");
        let finding = encode_double_quoted_attribute(&finding);
        let inside = if passed {
            format!("<system-out>{finding}</system-out>")
        } else {
            format!("<failure message=\"{finding}\"/>")
        };
        format!("    <testcase classname=\"inoculate\" name=\"{name}\">{inside}</testcase>\n")
    };
    let tests = checks.clone().count();
    let failures = checks.clone().filter(|(_, passed, _)| !passed).count();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  \
        <testsuite name=\"inoculate\" tests=\"{tests}\" failures=\"{failures}\">\n{}  \
        </testsuite>\n</testsuites>\n",
        checks.map(case).collect::<String>()
    )
}
