name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: .ci/run

  images:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - {target: cpu, runtimes: onnxruntime}
          - {target: gpu, runtimes: onnxruntime-gpu}
          - {target: train, runtimes: onnxruntime torch}
    env:
      TARGET: ${{ matrix.target }}
      RUNTIMES: ${{ matrix.runtimes }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: docker build --target "$TARGET" --tag offkilter .
      - name: It holds one ONNX Runtime, and torch only for training
        run: |
          held=$(docker run --rm --entrypoint pip offkilter freeze | grep -oE '^(onnxruntime[a-z-]*|torch)==' | tr -d = | xargs)
          test "$held" = "$RUNTIMES"
      - name: It runs with a read-only root
        run: docker run --rm --read-only --tmpfs /tmp --cap-drop ALL offkilter demo
      - name: The Compose stack shows an incident
        if: matrix.target == 'cpu'
        run: |
          docker compose up --detach --wait
          timeout 180 sh -c 'until docker compose logs incidents | grep "anomaly opened"; do sleep 2; done'
