PREFIX ?= /usr/local
MATRIX := redis-7.0 redis-7.2 redis-7.4 redis-8.8 valkey-9.1
# One server for each way that slots can move. The benchmark's modes use the same.
SPREAD := redis-7.0 redis-8.8 valkey-9.1
MODULE := target/release/libredis_patterns.so
CLIENTS := clients/python clients/node

# The server tests mostly wait, so more of them than cores can run at once.
export RUST_TEST_THREADS ?= 4

# $(call on_each,RELEASES,COMMAND) runs the command with REDIS_SERVER set to each release.
on_each = set -e; for release in $(1); do \
	REDIS_SERVER=$$(scripts/server $$release); export REDIS_SERVER; echo "== $$release"; $(2); done

# $(call in_clients,TARGET) makes that target in each client package.
in_clients = set -e; export PATTERN_MODULE="$(CURDIR)/$(MODULE)" REDIS_SERVER="$${REDIS_SERVER:-redis-server}"; \
	for client in $(CLIENTS); do $(MAKE) -C $$client $(1); done

.PHONY: build server run cluster demo install dist bench bench-modes \
	test test-matrix test-clients test-monitoring test-examples test-valgrind test-install chaos fuzz lint

build:
	@scripts/need cc libclang
	cargo build --release --locked

server:
	@scripts/need redis-server

run: server build
	@scripts/run

cluster: server build
	@scripts/cluster

demo: server build
	@ulimit -n 2048 2>/dev/null; cargo run --locked --quiet --example demo

install: MODULES := $(PREFIX)/lib/redis/modules
install: SHARE := $(DESTDIR)$(PREFIX)/share
install: $(MODULE)
	install -d "$(DESTDIR)$(MODULES)" "$(SHARE)/redis-patterns" "$(SHARE)/doc/redis-patterns/docs" "$(SHARE)/doc/redis-patterns/monitoring"
	install -m 755 $< "$(DESTDIR)$(MODULES)"
	install -m 644 README.md CHANGELOG.md LICENSE "$(SHARE)/doc/redis-patterns"
	install -m 644 docs/* "$(SHARE)/doc/redis-patterns/docs"
	install -m 644 monitoring/* "$(SHARE)/doc/redis-patterns/monitoring"
	sed 's|^loadmodule .*|loadmodule "$(MODULES)/libredis_patterns.so"|' redis.conf >"$(SHARE)/redis-patterns/redis.conf"

# A rule for the file, so that `sudo make install` after `make` needs no cargo.
$(MODULE): Cargo.toml Cargo.lock $(shell find src -name '*.rs')
	@$(MAKE) --no-print-directory build
	@touch $@

dist: build
	@scripts/need dpkg-deb
	@scripts/dist

test: server build
	cargo test --locked --lib --test server

test-matrix: build
	@$(call on_each,$(MATRIX),cargo test --locked --quiet --test server)

chaos: build
	@$(call on_each,$(SPREAD),ROUNDS=$${ROUNDS:-3} cargo test --locked --quiet --test chaos -- --nocapture)

fuzz:
	@scripts/need cc libclang
	FUZZ_ROUNDS=$${FUZZ_ROUNDS:-100000} cargo test --locked --lib fuzzing

# Needs a server that links jemalloc dynamically, as Debian's does, or Valgrind sees no heap.
# The tests left out need the real allocator, or more speed than Valgrind leaves.
test-valgrind: server build
	@scripts/need valgrind
	SERVER_WRAPPER="valgrind --quiet --soname-synonyms=somalloc=*jemalloc* --leak-check=full \
		--suppressions=$(CURDIR)/tests/valgrind.supp --show-leak-kinds=definite --child-silent-after-fork=yes --error-markers=VALGRIND-ERROR,END" \
		cargo test --locked --test server -- --skip million --skip memory:: --skip many_names --skip a_large_scan

test-clients: server build
	@$(call in_clients,test)

test-monitoring: server build
	tools=$$(scripts/prometheus-tools) && PATH=$$tools:$$PATH && \
		promtool check config monitoring/prometheus.yml && promtool test rules tests/alerts.yml && \
		cargo test --locked --test server monitoring:: -- --ignored

test-examples: server build
	cargo test --locked --test examples

test-install: server dist
	@scripts/check-install

# ONLY takes sections and words from job names, such as ONLY="cpu lock". See docs/benchmarks.md.
bench: build
	@scripts/bench redis-8.8 $(ONLY)

bench-modes: build
	@set -e; for release in $(SPREAD); do scripts/bench $$release modes $(ONLY); done

lint:
	@scripts/need cc libclang shellcheck luacheck npm
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
	cargo clippy --locked --test chaos --test examples -- -D warnings
	shellcheck .ci/run scripts/*
	luacheck --quiet --std lua51 --read-globals redis -- monitoring
	checker=$$(scripts/conda lua-language-server 3) && $$checker --check monitoring --logpath target/lua --metapath target/lua
	@$(call in_clients,lint)
	linter=$$(scripts/conda actionlint 1) && $$linter
	npx --yes dockerfile-utils@0.16.3 lint Dockerfile
