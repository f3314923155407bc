# Each target does its own set-up. docs/contributing.md says what they need.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.PHONY: help demo cluster-demo test lint generate dist bench chaos upgrade fuzz

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | while IFS='|' read -r name text; do printf 'make %-13s %s\n' "$$name" "$$text"; done

demo: ## Run an example on this machine; needs only Rust
	@scripts/demo

cluster-demo: ## Run the same example on Kubernetes, through Helm and kubectl
	@scripts/cluster-demo

test: ## Run the tests against real servers; ONLY=WORD chooses some
	@scripts/test $(ONLY)

lint: ## Run the formatters, the linters and the licence check
	@scripts/lint

generate: ## Rewrite the CRD, the editors' schema and the reference pages from the types
	@. scripts/build-settings.sh && build debug generate && "$$MAPJOB_BIN_DIR/generate"

dist: ## Write the command, the image and the chart to dist/
	@scripts/dist

bench: ## Time MapJob beside its peers
	@scripts/bench

chaos: ## Run jobs on the lab through outages of 120 s, and through 200 faults
	@. tests/lab/servers.sh && { [[ $$CLUSTER == lab ]] || fail "the chaos test needs the lab, and so root on Linux"; }
	@MAPJOB_OUTAGE_SECONDS=120 scripts/test away_at_every_stage --nocapture
	@MAPJOB_CHAOS_FAULTS=200 scripts/test chaos --nocapture

upgrade: ## Upgrade from the last release by Helm, with jobs running
	@tests/released/compare
	@tests/lab/upgrade

fuzz: ## Fuzz the readers
	@fuzz/run
