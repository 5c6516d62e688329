version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      # The oldest versions that we support lack what replaces these.
      - linters: [staticcheck]
        text: 'SA1019: .*(tint\.NewHandler|grpc\.Dial|keys\.Next) is deprecated'
      - linters: [govet]
        text: 'Call of tint\.NewHandler should be inlined'
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
