# Copy to .github/workflows/rewritelab.yml, and put your own rewriter and attacks in `matrix`.
# Set the repository variable REWRITELAB_SOURCE to where pip finds rewritelab:
# git+https://HOST/PATH/rewritelab.git@COMMIT, or a path in your repository such as ./rewritelab.
name: rewritelab
on: [push, pull_request]
permissions:
  contents: read

jobs:
  wheel: # compiling takes minutes, so it is done once
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip wheel --no-deps --wheel-dir wheel "${REWRITELAB_SOURCE:?}"
        env:
          REWRITELAB_SOURCE: ${{ vars.REWRITELAB_SOURCE }}
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: wheel/

  matrix:
    needs: wheel
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    env:
      SHARD: ${{ matrix.shard }}
      SHARDS: ${{ strategy.job-total }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          name: wheel
          path: wheel
      - run: pip install wheel/*.whl
      - run: >-
          rewritelab matrix --rewriter 'tools/harden {in} -o {out}'
          --attack stack-smash --require-blocked stack-smash
          --shard "$SHARD/$SHARDS" --json "shard-$SHARD.json"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.json

  report:
    needs: matrix
    if: ${{ !cancelled() }} # a red shard is when the report is wanted
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          name: wheel
          path: wheel
      - run: pip install wheel/*.whl
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
      - run: >-
          rewritelab merge shard-*.json --baseline baseline.json
          --json results.json --junit junit.xml --html report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            results.json
            junit.xml
            report.html
