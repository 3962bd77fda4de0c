# This workflow shows on each pull request what it would change in Fusebox, and applies it on merge.
# Copy it to .github/workflows/ in the repository whose folder policies/ holds your policies.
#
# It needs:
# - A runner that can reach the server, and that has fusebox and gh 2.69 or later on its PATH.
# - The variable FUSEBOX_URL.
# - The secret FUSEBOX_VIEWER_TOKEN, from `fusebox token create --role viewer`.
# - A GitHub environment named production that only the branch main may use, with the secret
#   FUSEBOX_EDITOR_TOKEN. A pull request can change this file, so it must not be able to read that one.
#
# No script below contains an expression, because GitHub would paste its text into the shell.
name: Policies

on:
  pull_request:
    branches: [main]
    paths: [policies/**]
  push:
    branches: [main]
    paths: [policies/**]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  FUSEBOX_URL: ${{ vars.FUSEBOX_URL }}
  FUSEBOX_ENV: production
  SOURCE: ${{ github.server_url }}/${{ github.repository }}

jobs:
  diff:
    # A pull request from a fork gets no secrets.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: self-hosted
    timeout-minutes: 10
    permissions:
      contents: read
      pull-requests: write
    concurrency:
      group: policies-diff-${{ github.event.pull_request.number }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Compare with the live policies, and comment
        env:
          FUSEBOX_TOKEN: ${{ secrets.FUSEBOX_VIEWER_TOKEN }}
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          comment=$RUNNER_TEMP/comment.md
          status=0
          fusebox diff policies --source "$SOURCE" --prune --format markdown >"$comment" || status=$?
          # The status 1 means only that something differs. After a failure, the comment must not
          # go on showing an earlier commit's changes.
          if ((status > 1)); then
            printf '## Fusebox\n\nThe policies could not be compared. The log of this check says why.\n' >"$comment"
          fi
          gh pr comment "$PULL_REQUEST" --body-file "$comment" --edit-last --create-if-none
          ((status <= 1))

  apply:
    if: github.event_name != 'pull_request'
    runs-on: self-hosted
    timeout-minutes: 10
    environment: production
    concurrency:
      group: policies-apply
    steps:
      # This takes the latest commit, so that repeating an old run cannot bring back old policies.
      - uses: actions/checkout@v4
        with:
          ref: main
          persist-credentials: false

      # This fails if a service was changed by hand and so was left alone. See "Drift" in docs/git.md.
      - name: Apply
        env:
          FUSEBOX_TOKEN: ${{ secrets.FUSEBOX_EDITOR_TOKEN }}
        run: |
          # A reason may not be empty, and has a limit on its length.
          reason=$(git log -1 --format='%h %<(200,trunc)%s')
          fusebox apply policies --source "$SOURCE" --commit "$(git rev-parse HEAD)" --prune --reason "$reason"
