//! Puts the scripts, the styles and the data into one file.

use std::io::{self, Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Serialize;
use serde_json::{Serializer, ser::Formatter};
use sha2::{Digest, Sha256};

const STYLE: &str = include_str!("../page/style.css");
const SCRIPT: &str = concat!(
    "/*\n",
    include_str!("../vendor/LICENSE-d3"),
    include_str!("../vendor/LICENSE-plot"),
    "*/\n",
    include_str!("../vendor/d3.min.js"),
    "\n;",
    include_str!("../vendor/plot.min.js"),
    "\n;",
    include_str!("../page/address.js"),
    include_str!("../page/elements.js"),
    include_str!("../page/charts.js"),
    include_str!("../page/findings.js"),
    include_str!("../page/graph.js"),
    include_str!("../page/overview.js"),
    include_str!("../page/spread.js"),
    include_str!("../page/transcript.js"),
    include_str!("../page/twins.js"),
    include_str!("../page/player.js"),
    include_str!("../page/browser.js"),
    include_str!("../page/training.js"),
    include_str!("../page/matrices.js"),
    include_str!("../page/comparison.js"),
    include_str!("../page/searches.js"),
    include_str!("../page/tuning.js"),
    include_str!("../page/main.js"),
);

/// Writes JSON with no `<` in it, so that the data cannot end its element.
struct NoAngleBrackets;

impl Formatter for NoAngleBrackets {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        file: &mut W,
        text: &str,
    ) -> io::Result<()> {
        for (nth, part) in text.split('<').enumerate() {
            if nth > 0 {
                file.write_all(b"\\u003c")?;
            }
            file.write_all(part.as_bytes())?;
        }
        Ok(())
    }

    fn write_raw_fragment<W: Write + ?Sized>(
        &mut self,
        file: &mut W,
        json: &str,
    ) -> io::Result<()> {
        self.write_string_fragment(file, json)
    }
}

pub fn write(file: &mut impl Write, contents: &impl Serialize) -> io::Result<()> {
    // A browser hashes the script with its line endings made plain, whatever Git checked out.
    let script = SCRIPT.replace("\r\n", "\n");
    // As a second line of defence, only this very script may run, and nothing may be fetched.
    let hash = STANDARD.encode(Sha256::digest(&script));
    write!(
        file,
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{hash}'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>inoculate</title>
<style>{STYLE}</style>
</head>
<body>
<noscript>This report needs JavaScript. Its figures are also in summary.json.</noscript>
<script type="application/json" id="contents">"#
    )?;
    contents.serialize(&mut Serializer::with_formatter(&mut *file, NoAngleBrackets))?;
    write!(
        file,
        r#"</script>
<script>{script}</script>
</body>
</html>
"#
    )
}
