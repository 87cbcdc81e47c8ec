name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # Some tests build an earlier release.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  image:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag redis-patterns .
      - run: docker run --detach --name server --publish 127.0.0.1:6379:6379 redis-patterns
      - name: Take a lock, and find it after a restart
        timeout-minutes: 2
        run: |
          call() { docker run --rm --network host redis-patterns redis-cli "$@"; }
          until [ "$(call PING)" = PONG ]; do sleep 1; done
          call PATTERN.LOCK job:report 1h TOKEN mine
          docker restart server
          until [ "$(call PING)" = PONG ]; do sleep 1; done
          test "$(call PATTERN.RELEASE job:report mine)" = 1
      - if: failure()
        run: docker logs server

  packages:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      # A library needs a C library as new as the one that it was linked with. AlmaLinux 8 has glibc 2.28.
      - name: Build the module in an old container, with the runner's Rust
        run: |
          docker run --rm --volume "$PWD:/src" --volume "$(rustc --print sysroot):/rust:ro" --workdir /src almalinux:8 \
            bash -ec 'dnf install -y gcc clang-devel; PATH=/rust/bin:$PATH cargo build --release --locked'
      - run: scripts/dist
      - name: Check the C library that the manual promises
        run: |
          needed=$(dpkg-deb --field dist/*.deb Depends | sed 's/^libc6 (>= \([0-9.]*\)).*/\1/')
          dpkg --compare-versions "$needed" le 2.28
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [test, image, packages]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: dist
      - name: Check that the tag is the crate's version
        run: test -f "dist/redis-patterns-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --notes-file CHANGELOG.md
        env:
          GH_TOKEN: ${{ github.token }}
