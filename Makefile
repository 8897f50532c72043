VENV := target/venv
NODE_MODULES := tests/clients/node_modules
JARS := target/jars
# Tracked files and new ones alike, so that nothing escapes the linters.
SOURCES = git ls-files --cached --others --exclude-standard
PYTHON_FILES = $(shell $(SOURCES) '*.py')
TYPESCRIPT_FILES = $(shell $(SOURCES) '*.ts')
JAVA_FILES = $(shell $(SOURCES) '*.java' ':!benches/peers')
SHELL_FILES = .ci/run .ci/install deploy/check deploy/tools fuzz/run $(shell $(SOURCES) '*.sh')
# Black-box tests mostly wait on servers, so more of them fit than there are cores.
TEST_THREADS ?= 6

.PHONY: demo test lint lint-baselines bench test-tools

demo:
	@.ci/install demo
	cargo run --locked --no-default-features -- demo

test: lint
	cargo test --locked -- --test-threads=$(TEST_THREADS)
	deploy/check

lint: $(VENV)/installed $(NODE_MODULES)/installed $(JARS)/clients/installed $(JARS)/checkstyle/installed
	cargo fmt --check
	cargo fmt --check --manifest-path fuzz/.package/Cargo.toml
	cargo clippy --locked --all-targets -- -D warnings
	shellcheck $(SHELL_FILES)
	$(if $(PYTHON_FILES),$(VENV)/bin/ruff check --config .ci/ruff.toml $(PYTHON_FILES))
	$(if $(PYTHON_FILES),$(VENV)/bin/ruff format --check --config .ci/ruff.toml $(PYTHON_FILES))
	$(if $(PYTHON_FILES),$(VENV)/bin/mypy --strict --cache-dir target/mypy $(PYTHON_FILES))
	$(NODE_MODULES)/.bin/tsc --project tests/clients
	$(NODE_MODULES)/.bin/eslint --config tests/clients/eslint.config.js \
		--parser-options project:tests/clients/tsconfig.json $(TYPESCRIPT_FILES)
	$(NODE_MODULES)/.bin/prettier --print-width 100 --log-level warn --check $(TYPESCRIPT_FILES)
	javac -Xlint:all,-path -Werror -proc:none -cp '$(JARS)/clients/*' -d target/java-templates src/clients/java/*.java
	java -Dorg.checkstyle.google.severity=error -cp '$(JARS)/checkstyle/*' \
		com.puppycrawl.tools.checkstyle.Main -c /google_checks.xml $(JAVA_FILES)

# Apart from `test`, so that only the benchmarks and CI need Go.
lint-baselines: | test-tools
	cd benches/peers/go && test -z "$$(gofmt -l .)" && go vet ./...
	mvn -q -B -f benches/peers/java/pom.xml dependency:copy-dependencies -DoutputDirectory=$(CURDIR)/target/java
	javac -Xlint:all,-path -Werror -cp 'target/java/*' -d target/java benches/peers/java/*.java

BENCH := $(VENV)/bin/python -B

bench: $(VENV)/installed $(NODE_MODULES)/installed
	cargo build --locked --release
	$(BENCH) benches/staleness.py
	$(BENCH) benches/rechecks.py
	$(BENCH) benches/hit_cost.py
	$(BENCH) benches/race.py evictd go java --chart docs/race.svg
	$(BENCH) benches/race.py evictd go java --skew 0.99
	$(BENCH) benches/race.py evictd go java --compression zstd --shape ledger
	$(BENCH) benches/race.py evictd go java --compression zstd --shape small
	$(BENCH) benches/race.py evictd go --shards 3 --events 2000000
	$(BENCH) benches/race.py evictd go --distance-ms 2 --rounds 1
	$(BENCH) benches/race.py evictd go --distance-ms 20 --rounds 1
	$(BENCH) benches/live.py
	$(BENCH) benches/breadth.py
	$(BENCH) benches/patterns.py
	$(BENCH) benches/patterns.py --start --keys 2000000 3000000
	$(BENCH) benches/holds.py
	$(BENCH) benches/places.py
	$(BENCH) benches/commands.py
	$(BENCH) benches/verify.py
	cargo bench --locked --bench decode

test-tools:
	@.ci/install test

$(VENV)/installed: tests/requirements.txt | test-tools
	@echo "Installing the Python packages of $< into $(VENV)"
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@

$(NODE_MODULES)/installed: tests/clients/package-lock.json | test-tools
	@echo "Installing the npm packages of $< into $(NODE_MODULES)"
	npm ci --prefix tests/clients --ignore-scripts --no-audit --no-fund --loglevel error
	@touch $@

$(JARS)/%/installed: tests/services/%.pom.xml | test-tools
	rm -rf $(@D)
	mvn -q -B -f $< dependency:copy-dependencies -DoutputDirectory=$(CURDIR)/$(@D)
	@touch $@
