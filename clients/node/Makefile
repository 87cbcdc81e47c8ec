# The tests and the benchmark start their own servers, from REDIS_SERVER and PATTERN_MODULE.
MODULE := $(if $(PATTERN_MODULE),,module)

.PHONY: build pack lint test bench module

build: node_modules
	@rm -rf dist
	@npx tsc

pack: build
	npm pack --silent

lint: build
	npx eslint .
	npx tsc --project bench

test: build $(MODULE)
	node --test --test-timeout=120000 test/*.test.js

bench: build $(MODULE)
	@node bench/jobs.js

module:
	@$(MAKE) --no-print-directory -C ../.. server build >&2

node_modules: package-lock.json
	@../../scripts/need npm >&2
	@npm ci --silent --ignore-scripts >&2
	@touch $@
