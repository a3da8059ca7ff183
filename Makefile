# build, dist, test, fuzz, simulate, chaos and cluster need only Go; race also needs a C compiler.
# bench needs a JDK (17 or later) and Maven; examples needs Python 3 with venv; compat needs all that, kcat, Chromium,
# git, zsh, fish, iproute2 and util-linux; compat-full also needs Node.js with npm; deploy-check needs systemd-analyze.

GOLANGCI_LINT_VERSION := 2.15.0
KAFKA_JARS := .cache/kafka
PYTHON_CLIENT := .cache/python/requirements.txt
PYTEST := .cache/pytest/requirements.txt
OLD_JARS := .cache/kafka-3.9
MIRROR_JARS := .cache/mirror
PYTHON_LIBRARIES := .cache/python-libraries/requirements.txt
NODE_LIBRARIES := .cache/node/node_modules

# An installed linter serves if it is the right release; otherwise one is built.
GOLANGCI_LINT ?= $(if $(filter $(GOLANGCI_LINT_VERSION),$(shell golangci-lint version --short 2>/dev/null)),$\
	$(shell command -v golangci-lint),$(CURDIR)/$(BUILT_LINTER))
BUILT_LINTER := .cache/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

.PHONY: build dist test race fuzz vet lint demos examples compat compat-full deploy-check bench simulate simulate-isr simulate-quorum chaos cluster

# The flags are those of dist and of the tests in tests/compat, so that all share what Go has compiled.
build:
	CGO_ENABLED=0 go build -trimpath -o bin/troupe ./cmd/troupe

# Writes an archive for each system into dist/, with their checksums.
# Examples: make dist VERSION=v1.2.0; make dist TARGETS=linux/arm64
TARGETS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
VERSION :=
dist:
	go run ./deploy/dist -version '$(VERSION)' $(TARGETS)

test:
	go test ./...

race:
	go test -race ./...

# Every fuzz target in turn, since Go runs one at a time. A failing input is saved
# under the package's testdata, where `go test` finds it.
# Example: make fuzz FUZZTIME=5m FUZZ=Recovery ARGS='-parallel 2'
FUZZTIME ?= 20s
fuzz:
	@set -e; listed=$$(go test -list '^Fuzz.*$(FUZZ)' ./...) || { echo "$$listed"; exit 1; }; \
	for word in $$(echo "$$listed" | awk '/^Fuzz/ { names = names " " $$1 } /^ok/ && names { print $$2 names; names = "" }'); do \
		case $$word in \
		Fuzz*) echo "$$package $$word"; go test $$package -run '^$$' -fuzz "^$$word\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 50x $(ARGS);; \
		*) package=$$word;; \
		esac; \
	done

vet:
	go build ./... && go vet ./...
	cd tests/compat && go build ./... && go vet -tags full ./...
	cd tests/deploy && go vet ./...
	cd examples && go vet ./...

lint: $(filter $(CURDIR)/$(BUILT_LINTER),$(GOLANGCI_LINT))
	$(GOLANGCI_LINT) run ./...
	cd tests/compat && $(GOLANGCI_LINT) run --build-tags full ./...
	cd tests/deploy && $(GOLANGCI_LINT) run ./...
	cd examples && $(GOLANGCI_LINT) run ./...

# Every demo, again and again. All runs must tell the same story, but for times and random ids.
# Example: make demos RUNS=100 ARGS='-demo unclean'
RUNS ?= 20
demos:
	go test ./internal/demo -count=1 -timeout 0 -v -run TestEachDemo $(ARGS) -runs $(RUNS)

# These tests and compat's run the binary and other programs, which Go's test cache cannot see.
examples: $(PYTEST)
	cd examples && go test -count=1 ./... $(ARGS)

# Validates the files under deploy/, and runs their command lines on loopback.
deploy-check:
	cd tests/deploy && go test -count=1 ./...

# Example: make compat ARGS='-run Kill -v'
compat: $(KAFKA_JARS) $(PYTHON_CLIENT)
	cd tests/compat && go test -count=1 -p 1 -timeout 20m ./... $(ARGS)

# All of compat, and the tests behind the tag: more clients, MirrorMaker, franz-go's own suite and more random requests.
compat-full: $(KAFKA_JARS) $(PYTHON_CLIENT) $(OLD_JARS) $(MIRROR_JARS) $(PYTHON_LIBRARIES) $(NODE_LIBRARIES)
	cd tests/compat && go test -tags full -count=1 -p 1 -timeout 90m ./... $(ARGS)

# It rewrites the tables of docs/performance.md, unless a flag changes the method.
# Examples: make bench ARGS=-quick; make bench ARGS='-only groups -rounds 1 -system troupe'
bench: $(KAFKA_JARS)
	cd tests/compat && go run ./cmd/bench $(ARGS)

# A seed runs on one core, so -j2 runs the two rules side by side.
# Example: make -j2 simulate SEEDS=500 ARGS='-seed 20000'
SEEDS ?= 10000
simulate: simulate-isr simulate-quorum
simulate-isr simulate-quorum: simulate-%:
	go test ./tests/simulator -count=1 -timeout 0 -v -run TestSeeds/$* -seeds $(SEEDS) $(ARGS)

# Example: make chaos ARGS='-duration 5m -rule quorum -seed 7'
chaos:
	cd tests/compat && go run ./cmd/chaos $(ARGS)

# Without -rpc-server=false, goreman lets anyone on the network stop the brokers.
# ARGS are goreman's flags.
cluster: build
	go tool goreman -rpc-server=false -set-ports=false $(ARGS) start

$(CURDIR)/$(BUILT_LINTER):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION)

# The folder appears whole or not at all, so an interrupted download is redone.
$(KAFKA_JARS): tests/compat/pom.xml
$(OLD_JARS): tests/compat/testdata/libraries/pom.xml
$(MIRROR_JARS): tests/compat/testdata/mirror/pom.xml
$(KAFKA_JARS) $(OLD_JARS) $(MIRROR_JARS):
	rm -rf $@ $@.partial
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory=$(CURDIR)/$@.partial
	mv $@.partial $@

# A venv cannot be moved, so the copy of its requirements says that it is whole.
$(PYTHON_CLIENT): tests/compat/requirements.txt
$(PYTEST): examples/pytest/requirements.txt
$(PYTHON_LIBRARIES): tests/compat/testdata/libraries/requirements.txt
$(PYTHON_CLIENT) $(PYTEST) $(PYTHON_LIBRARIES):
	python3 -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --only-binary :all: --requirement $<
	cp $< $@

$(NODE_LIBRARIES): tests/compat/testdata/libraries/package.json
	mkdir -p $(@D) && cp $< $(@D)
	npm install --prefix $(@D) --silent --ignore-scripts --no-package-lock --no-audit --no-fund
	touch $@
