version: "2"

run:
  allow-parallel-runners: true
  build-tags: [kvrocks]

linters:
  default: standard
  enable: [depguard, errorlint, gocritic, misspell, revive, unconvert, unparam]
  settings:
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-naming
        - name: error-return
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: var-naming
    # Imports run one way: cmd -> resp -> engine -> rules.
    depguard:
      rules:
        rules:
          files: ["${config-path}/rules/**", "!$test"]
          deny:
            - {pkg: github.com/redsweep/redsweep/engine, desc: rules is below engine}
        # Within rules: rules -> action -> expr, queue -> fact -> safeguard, text.
        rules-bases:
          files: ["${config-path}/rules/text/**", "${config-path}/rules/safeguard/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/redsweep/redsweep/rules, desc: imports run one way}
        rules-fact:
          files: ["${config-path}/rules/fact/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/redsweep/redsweep/rules/safeguard
          deny:
            - {pkg: github.com/redsweep/redsweep/rules, desc: imports run one way}
        rules-expr:
          files: ["${config-path}/rules/expr/**", "${config-path}/rules/queue/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/redsweep/redsweep/rules/fact
            - github.com/redsweep/redsweep/rules/safeguard
            - github.com/redsweep/redsweep/rules/text
          deny:
            - {pkg: github.com/redsweep/redsweep/rules, desc: imports run one way}
        rules-action:
          files: ["${config-path}/rules/action/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/redsweep/redsweep/rules/expr
            - github.com/redsweep/redsweep/rules/fact
            - github.com/redsweep/redsweep/rules/safeguard
            - github.com/redsweep/redsweep/rules/text
          deny:
            - {pkg: github.com/redsweep/redsweep/rules, desc: imports run one way}
        below-resp:
          files: ["${config-path}/rules/**", "${config-path}/engine/**"]
          deny:
            - {pkg: github.com/redsweep/redsweep/resp, desc: rules and engine are below resp}
        below-cmd:
          files: ["$all", "!${config-path}/cmd/**"]
          deny:
            - {pkg: github.com/redsweep/redsweep/cmd, desc: nothing imports cmd}
        miniredis:
          files: ["$all", "!${config-path}/cmd/demo/**"]
          deny:
            - {pkg: github.com/alicebob/miniredis, desc: only the demo embeds a server; tests use engine/redistest}
        redistest:
          files: ["$all", "!$test", "!${config-path}/cmd/bench/**"]
          deny:
            - {pkg: github.com/redsweep/redsweep/engine/redistest, desc: it is for tests and the benchmark}
  exclusions:
    presets: [std-error-handling]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
