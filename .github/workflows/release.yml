# A tag such as v0.2.0 builds a wheel for each system, tries it, and drafts a release with them.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  wheel:
    strategy:
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.system }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: rustup default 1.95
      - run: scripts/build_wheel.sh "$RUNNER_TEMP/wheels"
      - name: Try it outside the checkout
        working-directory: ${{ runner.temp }}
        run: |
          pip install wheels/*.whl
          inoculate run scripted --episodes 20
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.system }}
          path: ${{ runner.temp }}/wheels/*.whl

  draft:
    needs: wheel
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" ./*.whl --draft --verify-tag --notes "CHANGELOG.md has the steps to upgrade."
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
