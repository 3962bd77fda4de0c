.PHONY: test lint ui bench

# Every check and every test, on SQLite and PostgreSQL, with a real browser.
test: lint
	scripts/test

lint:
	scripts/lint

# Rebuilds the dashboard that the server embeds.
ui:
	scripts/build-ui

# Prints the tables of docs/performance.md.
bench:
	scripts/bench
