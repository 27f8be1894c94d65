version: "2"

run:
  tests: true
  allow-serial-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/firnlog/firn]

linters:
  default: none
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errcheck
    - errorlint
    - gocritic
    - govet
    - ineffassign
    - misspell
    - nolintlint
    - revive
    - staticcheck
    - unconvert
    - unparam
    - unused
    - usestdlibvars

  settings:
    errcheck:
      # Nothing useful can be done when printing fails.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true

    # Imports run one way: cmd, broker, compaction, tiering, then localstore and
    # objectstore side by side, then internal. Tests may import what they like.
    depguard:
      rules:
        broker:
          files: ["**/broker/**", "!$test"]
          deny:
            - &cmd { pkg: github.com/firnlog/firn/cmd, desc: imports run one way and this layer is above }
        compaction:
          files: ["**/compaction/**", "!$test"]
          deny:
            - *cmd
            - &broker { pkg: github.com/firnlog/firn/broker, desc: imports run one way and this layer is above }
        tiering:
          files: ["**/tiering/**", "!$test"]
          deny:
            - *cmd
            - *broker
            - &compaction { pkg: github.com/firnlog/firn/internal/storage/compaction, desc: imports run one way and this layer is above }
        stores:
          files: ["**/localstore/**", "**/objectstore/**", "!$test"]
          deny:
            - *cmd
            - *broker
            - *compaction
            - &tiering { pkg: github.com/firnlog/firn/internal/storage/tiering, desc: imports run one way and this layer is above }
        localstore:
          files: ["**/localstore/**", "!$test"]
          deny:
            - { pkg: github.com/firnlog/firn/internal/storage/objectstore, desc: the two stores meet only in tiering }
        objectstore:
          files: ["**/objectstore/**", "!$test"]
          deny:
            - &localstore { pkg: github.com/firnlog/firn/internal/storage/localstore, desc: the two stores meet only in tiering }
        shared:
          files: ["${base-path}/internal/**", "!**/internal/storage/**", "!**/internal/testkit/**", "!$test"]
          deny: [*cmd, *broker, *compaction, *tiering, *localstore]
        aws:
          files: ["$all", "!**/objectstore/**", "!**/internal/testkit/**", "!$test"]
          deny:
            - { pkg: github.com/aws, desc: only objectstore sees the AWS SDK }
        kafka-requests:
          files: ["$all", "!**/broker/**", "!**/cmd/**", "!**/internal/testkit/**", "!${base-path}/test/**", "!$test"]
          deny:
            - { pkg: github.com/twmb/franz-go, desc: only broker and cmd see Kafka requests }
        etcd:
          files: ["$all", "!**/broker/internal/cluster/**", "!**/internal/testkit/**", "!$test"]
          deny:
            - { pkg: go.etcd.io, desc: only broker/internal/cluster sees etcd }
        checker:
          files: ["**/test/chaos/internal/history/**"]
          list-mode: strict
          allow: [$gostd] # it must share no code with what it judges
        test-helpers:
          files: ["$all", "!**/internal/testkit/**", "!${base-path}/test/**", "!$test"]
          deny:
            - { pkg: github.com/firnlog/firn/internal/testkit, desc: test helpers stay out of the binary }
            - { pkg: github.com/firnlog/firn/internal/vfs/memfs, desc: test helpers stay out of the binary }

  exclusions:
    warn-unused: false
    rules:
      # A test fails on what it checks, not on tidying up.
      - path: _test\.go$
        linters: [errcheck]
        text: '\.Close` is not checked'
      # A deferred Close is of something read. What is written is synced and
      # closed on the main path, where the error is checked.
      - source: '^\s*defer .*\.Close\(\)$'
        linters: [errcheck]
