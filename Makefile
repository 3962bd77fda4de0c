.PHONY: test faults upgrade lint ui bench dist screenshots

# Every check and every test, on SQLite and PostgreSQL, with a real browser.
test: lint
	scripts/test

# The long forms of the fault, fuzzing and limit tests, and the property tests, with fresh seeds.
faults:
	scripts/test --at-length

# A rolling upgrade from the last release, under traffic.
upgrade:
	scripts/upgrade

lint:
	scripts/lint

# Rebuilds the dashboard that the server embeds.
ui:
	scripts/build-ui

# Prints the tables of docs/performance.md.
bench:
	scripts/bench

# Builds the archive and the crates into target/dist, and tries each outside the checkout.
dist:
	scripts/dist

# Makes the screenshots that the docs show, from the demo.
screenshots:
	scripts/screenshots
