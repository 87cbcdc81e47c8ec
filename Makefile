MODULE := $(CURDIR)/target/release/libredis_patterns.so
MATRIX := redis-7.0 redis-7.2 redis-7.4 redis-8.8 valkey-9.1

# The server tests mostly wait, so more of them than cores can run at once.
export RUST_TEST_THREADS ?= 4

.PHONY: build run test test-matrix lint

build:
	@scripts/need cc libclang
	cargo build --release --locked

run: build
	@scripts/need redis-server
	@scripts/run

test: build
	@scripts/need redis-server
	cargo test --locked --lib --test server

test-matrix: build
	@set -e; for release in $(MATRIX); do \
		server=$$(scripts/server $$release); echo "== $$release"; \
		REDIS_SERVER=$$server cargo test --locked --quiet --test server; \
	done

lint:
	@scripts/need cc libclang shellcheck
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
	shellcheck .ci/run scripts/*
