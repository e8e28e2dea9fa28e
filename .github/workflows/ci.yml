name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    # The tests' system packages are Debian's, and their adb device needs namespaces.
    container:
      image: python:3.11-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  plan:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.releases.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx install .
      - id: releases
        env:
          RELEASES: ${{ github.event_name == 'schedule' && 'all' || '1.15,2.2,2.7,latest' }}
        run: |
          matrix=$(tfrig releases --tf "$RELEASES" --matrix)
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  check:
    needs: plan
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx install .
      - run: tfrig check --tf "$RELEASE" --json "$RELEASE.json"
        env:
          RELEASE: ${{ matrix.tf }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: tf-${{ matrix.tf }}
          include-hidden-files: true
          path: |
            ${{ matrix.tf }}.json
            .tfrig/

  report:
    needs: check
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pipx install .
      - uses: actions/download-artifact@v4
        with:
          pattern: tf-*
          path: reports
      - run: tfrig report --merge reports --html report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report.html
      # A job that died before writing its report is missing from the merge.
      - run: test "$RESULT" = success
        env:
          RESULT: ${{ needs.check.result }}
