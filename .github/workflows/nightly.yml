name: nightly

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

env:
  NIGHTLY: reports/runs/nightly
  PIP_NO_CACHE_DIR: "1"

jobs:
  matrix:
    name: ${{ matrix.member }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include: # the `nightly` label of tox.ini
          - { python: "3.10", member: py310-torch21-gloo }
          - { python: "3.11", member: py311-torch21-gloo }
          - { python: "3.11", member: py311-torch26-gloo }
          - { python: "3.11", member: py311-torch28-gloo }
          - { python: "3.11", member: py311-torch29-gloo }
          - { python: "3.10", member: py310-torch213-gloo }
          - { python: "3.11", member: py311-torch213-gloo }
          - { python: "3.12", member: py312-torch213-gloo }
          - { python: "3.13", member: py313-torch213-gloo }
          - { python: "3.13", member: py313-torch214-gloo }
          - { python: "3.11", member: py311-torch29-xla }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # Saved only if the job succeeds, so the newest entry is the last good run.
      - uses: actions/cache@v4
        with:
          path: ${{ env.NIGHTLY }}/last-good
          key: last-good/${{ matrix.member }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: last-good/${{ matrix.member }}/
      - run: pip install tox
      - name: Qualify, and compare with the last good run
        run: tox run -e "$MEMBER"
        env:
          MEMBER: ${{ matrix.member }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: run-${{ matrix.member }}
          path: ${{ env.NIGHTLY }}/runs/*/
          overwrite: true

  slow-tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: scripts/test.sh -m slow

  # For vendors to copy. It runs once the repository variable COLLCHECK_TARGET is set.
  # CONTRIBUTING.md lists the other variables.
  hardware:
    if: vars.COLLCHECK_TARGET != ''
    runs-on: [self-hosted, linux]
    timeout-minutes: 780
    env:
      TARGET: ${{ vars.COLLCHECK_TARGET }}
      PYTHON: ${{ vars.COLLCHECK_PYTHON || 'python3' }}
      TIER: ${{ vars.COLLCHECK_TIER || 'standard' }}
      SETUP: ${{ vars.COLLCHECK_SETUP }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: ${{ env.NIGHTLY }}/last-good
          key: last-good/hardware/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: last-good/hardware/
      - name: Install beside the vendor's torch and NumPy
        run: |
          "$PYTHON" -m pip install .
      - name: Qualify, and compare with the last good run
        timeout-minutes: 720 # less than the job's, so that a run that is cut short is still kept
        # Each step has a shell of its own, so the vendor's variables are set in this one.
        run: |
          cann=/usr/local/Ascend/ascend-toolkit/set_env.sh
          if [ -z "$SETUP" ] && [ -f "$cann" ]; then SETUP=$cann; fi
          if [ -n "$SETUP" ]; then
            test -r "$SETUP" || { echo "COLLCHECK_SETUP: cannot read $SETUP"; exit 2; }
            set +e # vendors' scripts are not written for `bash -e`
            # shellcheck disable=SC1090
            source "$SETUP"
            set -e
          fi
          "$PYTHON" scripts/nightly.py here --as hardware -- --target "$TARGET" --tier "$TIER" --redact
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: run-hardware
          path: ${{ env.NIGHTLY }}/runs/*/
          overwrite: true

  grid:
    needs: [matrix, hardware]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      - uses: actions/download-artifact@v4
        with:
          pattern: run-*
          path: downloaded
      - name: Set the runs side by side
        run: |
          mkdir side-by-side
          find downloaded -name results.jsonl -printf '%h\0' | xargs -0 mv -t side-by-side
          collcheck diff side-by-side/* --grid-only --html grid.html
      - uses: actions/upload-artifact@v4
        with:
          name: grid
          path: grid.html
          overwrite: true
