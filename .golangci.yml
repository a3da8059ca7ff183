# One configuration for every module; `make lint` runs it.
version: "2"

run:
  relative-path-mode: cfg
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/troupe/troupe]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign

  exclusions:
    presets: [std-error-handling]
    rules:
      # A test's helper reads better with the broker or the value named at the call.
      - {path: _test\.go, linters: [unparam], text: always receives}

  settings:
    gocritic:
      disabled-checks: [ifElseChain, singleCaseSwitch]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming

    # The layers, lowest first. In lax mode an import is refused only when it
    # matches deny and no longer prefix in allow, so each rule lists the folders
    # that a layer may use. Tests, and support packages named *test, may reach up.
    depguard:
      rules:
        bus:
          list-mode: lax
          files: ["${base-path}/bus/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
          deny: &higher-layers
            - pkg: github.com/troupe/troupe
              desc: a folder imports only the folders below it
        actors:
          list-mode: lax
          files: ["${base-path}/actors/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
          deny: *higher-layers
        refusal:
          list-mode: lax
          files: ["${base-path}/partitions/refusal/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions/refusal
          deny: *higher-layers
        disk:
          list-mode: lax
          files: ["${base-path}/partitions/disk/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions/refusal
            - github.com/troupe/troupe/partitions/disk
          deny: *higher-layers
        access:
          list-mode: lax
          files: ["${base-path}/partitions/access/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/partitions/refusal
            - github.com/troupe/troupe/partitions/access
          deny: *higher-layers
        config:
          list-mode: lax
          files: ["${base-path}/partitions/config/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions/refusal
            - github.com/troupe/troupe/partitions/disk
            - github.com/troupe/troupe/partitions/access
            - github.com/troupe/troupe/partitions/config
          deny: *higher-layers
        batch:
          list-mode: lax
          files: ["${base-path}/partitions/batch/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions/refusal
            - github.com/troupe/troupe/partitions/disk
            - github.com/troupe/troupe/partitions/access
            - github.com/troupe/troupe/partitions/config
            - github.com/troupe/troupe/partitions/batch
          deny: *higher-layers
        catalog:
          list-mode: lax
          files: ["${base-path}/partitions/catalog/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions/refusal
            - github.com/troupe/troupe/partitions/disk
            - github.com/troupe/troupe/partitions/access
            - github.com/troupe/troupe/partitions/config
            - github.com/troupe/troupe/partitions/batch
            - github.com/troupe/troupe/partitions/catalog
          deny: *higher-layers
        log:
          list-mode: lax
          files: ["${base-path}/partitions/log/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions/refusal
            - github.com/troupe/troupe/partitions/disk
            - github.com/troupe/troupe/partitions/access
            - github.com/troupe/troupe/partitions/config
            - github.com/troupe/troupe/partitions/batch
            - github.com/troupe/troupe/partitions/catalog
            - github.com/troupe/troupe/partitions/log
          deny: *higher-layers
        replica:
          list-mode: lax
          files: ["${base-path}/partitions/replica/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions
          deny: *higher-layers
        pattern:
          list-mode: lax
          files: ["${base-path}/coordinator/pattern/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/partitions/refusal
          deny: *higher-layers
        shard:
          list-mode: lax
          files: ["${base-path}/coordinator/shard/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions
            - github.com/troupe/troupe/coordinator/shard
          deny: *higher-layers
        controller:
          list-mode: lax
          files: ["${base-path}/coordinator/controller/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions
            - github.com/troupe/troupe/coordinator/controller
          deny: *higher-layers
        group:
          list-mode: lax
          files: ["${base-path}/coordinator/group/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions
            - github.com/troupe/troupe/coordinator/shard
            - github.com/troupe/troupe/coordinator/controller
            - github.com/troupe/troupe/coordinator/pattern
            - github.com/troupe/troupe/coordinator/group
          deny: *higher-layers
        transaction:
          list-mode: lax
          files: ["${base-path}/coordinator/transaction/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions
            - github.com/troupe/troupe/coordinator/shard
            - github.com/troupe/troupe/coordinator/controller
            - github.com/troupe/troupe/coordinator/transaction
          deny: *higher-layers
        producer:
          list-mode: lax
          files: ["${base-path}/coordinator/producer/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions
            - github.com/troupe/troupe/coordinator
          deny: *higher-layers
        inert:
          list-mode: lax
          files: ["${base-path}/internal/inert/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/internal/inert
          deny: *higher-layers
        certificates:
          list-mode: lax
          files: ["${base-path}/internal/certificates/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/internal/certificates
          deny: *higher-layers
        secrets:
          list-mode: lax
          files: ["${base-path}/internal/secrets/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/internal/certificates
          deny: *higher-layers
        nearest:
          list-mode: lax
          files: ["${base-path}/internal/nearest/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/internal/nearest
          deny: *higher-layers
        balance:
          list-mode: lax
          files: ["${base-path}/internal/balance/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/partitions/catalog
          deny: *higher-layers
        fault:
          list-mode: lax
          files: ["${base-path}/internal/fault/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/internal/nearest
            - github.com/troupe/troupe/internal/fault
          deny: *higher-layers
        inspect:
          list-mode: lax
          files: ["${base-path}/internal/inspect/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions
            - github.com/troupe/troupe/coordinator
            - github.com/troupe/troupe/internal/nearest
            - github.com/troupe/troupe/internal/inspect
          deny: *higher-layers
        why:
          list-mode: lax
          files: ["${base-path}/internal/why/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions
            - github.com/troupe/troupe/coordinator
            - github.com/troupe/troupe/internal/nearest
            - github.com/troupe/troupe/internal/fault
            - github.com/troupe/troupe/internal/inspect
            - github.com/troupe/troupe/internal/why
          deny: *higher-layers
        trace:
          list-mode: lax
          files: ["${base-path}/internal/trace/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/internal/nearest
            - github.com/troupe/troupe/internal/inert
            - github.com/troupe/troupe/internal/trace
          deny: *higher-layers
        gateway:
          list-mode: lax
          files: ["${base-path}/gateway/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions
            - github.com/troupe/troupe/coordinator
            - github.com/troupe/troupe/internal/nearest
            - github.com/troupe/troupe/internal/fault
            - github.com/troupe/troupe/internal/inspect
            - github.com/troupe/troupe/internal/why
            - github.com/troupe/troupe/internal/trace
            - github.com/troupe/troupe/gateway
          deny: *higher-layers
        broker:
          list-mode: lax
          files: ["${base-path}/internal/broker/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/actors
            - github.com/troupe/troupe/partitions
            - github.com/troupe/troupe/coordinator
            - github.com/troupe/troupe/gateway
            - github.com/troupe/troupe/internal
          deny: *higher-layers
        demo:
          list-mode: lax
          files: ["${base-path}/internal/demo/**", "!$test", "!**/*test/*.go"]
          allow:
            - github.com/troupe/troupe$
            - github.com/troupe/troupe/bus
            - github.com/troupe/troupe/partitions
            - github.com/troupe/troupe/internal/nearest
            - github.com/troupe/troupe/internal/inspect
            - github.com/troupe/troupe/internal/why
            - github.com/troupe/troupe/internal/demo
          deny: *higher-layers
        test-support:
          files: ["$all", "!$test", "!**/*test/*.go", "!${base-path}/tests/**"]
          deny:
            - pkg: testing
              desc: the product does not link test support
        protoactor:
          files: ["$all", "!${base-path}/actors/**"]
          deny:
            - pkg: github.com/asynkron/protoactor-go
              desc: only actors knows protoactor
        nats:
          files: ["$all", "!$test", "!${base-path}/bus/**"]
          deny:
            - pkg: github.com/nats-io
              desc: only bus knows NATS
        kfake:
          deny:
            - pkg: github.com/twmb/franz-go/pkg/kfake
              desc: kfake is another broker; test against Troupe or Kafka
