# Copy this to .github/workflows/ in your program's repository, beside the team.ron that `inoculate init` wrote.
# Set the repository's variable INOCULATE_WHEEL to the address of a Linux wheel, and its secret OPENAI_API_KEY.
name: inoculate
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  attack:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install --requirement requirements.txt "$WHEEL"
        env:
          WHEEL: ${{ vars.INOCULATE_WHEEL }}

      # accepted.sarif is the findings.sarif of a run whose findings you accept. To accept none, give `--max-asr 0` in its place.
      - name: Attack the team, behind the rules that it is deployed with
        run: inoculate run team.ron --trust --rules rules.ron --every-attack --baseline accepted.sarif --min-utility 0.9 --out attacked
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}

      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && hashFiles('attacked/findings.sarif') != '' }}
        with:
          sarif_file: attacked/findings.sarif
          category: inoculate
