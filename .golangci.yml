version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nilerr, revive, unconvert]
  settings:
    misspell:
      ignore-rules: [artefact, querry, bundel]
  exclusions:
    presets: [std-error-handling]
    paths: [node_modules, ^build/]
formatters:
  enable: [gofmt, goimports]
