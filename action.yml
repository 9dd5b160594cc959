name: pytest-maremark
description: Judge a pull request, a push or a merge queue's entry against its parent. Install your project and pytest-maremark first.
branding:
  icon: check-circle
  color: green

inputs:
  arguments:
    description: More arguments for pytest, quoted as in a shell. Nothing in them is expanded.
    default: ""
  against:
    description: The branch or commit to judge against.
    default: auto
  tickets:
    description: The folder of signed tickets.
    default: maremark-tickets
  artifact:
    description: The name under which the records and reports are uploaded. In a matrix, the default gets the job's name and number.
    default: maremark
  token:
    description: Fetches the history where the checkout kept no credentials. The tests never see it.
    default: ${{ github.token }}
  working-directory:
    description: Where pytest runs.
    default: "."

outputs:
  decision:
    description: accept, reject, spec_review, propose_freeze or incomplete.
    value: ${{ steps.report.outputs.decision }}

runs:
  using: composite
  steps:
    - name: Fetch the history
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        MAREMARK_TOKEN: ${{ inputs.token }}
        GIT_TERMINAL_PROMPT: "0"
      run: |
        fetch() { git fetch --quiet --unshallow origin "$(git rev-parse HEAD)" '+refs/heads/*:refs/remotes/origin/*'; }
        if [ "$(git rev-parse --is-shallow-repository)" = true ] && ! fetch; then
          # In the environment, so that it is neither stored nor in a list of processes. An empty value drops any other.
          header="http.${GITHUB_SERVER_URL:-https://github.com}/.extraheader"
          login=$(printf 'x-access-token:%s' "$MAREMARK_TOKEN" | base64 | tr -d '\n')
          export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0="$header" GIT_CONFIG_VALUE_0=""
          export GIT_CONFIG_KEY_1="$header" GIT_CONFIG_VALUE_1="AUTHORIZATION: basic $login"
          fetch || {
            echo "::error::The gate needs the history, and could not fetch it. Check out with fetch-depth: 0, or give it a token that may read the contents."
            exit 1
          }
        fi

    - name: Judge the patch
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        MAREMARK_ARGUMENTS: ${{ inputs.arguments }}
        MAREMARK_AGAINST: ${{ inputs.against }}
        MAREMARK_TICKETS: ${{ inputs.tickets }}
        MAREMARK_OUT: ${{ runner.temp }}/${{ inputs.artifact }}
      run: |
        arguments=()
        while IFS= read -r -d '' word; do arguments+=("$word"); done < <(
          python -c 'import os, shlex; print(*shlex.split(os.environ["MAREMARK_ARGUMENTS"]), "", sep="\0", end="")'
        )
        wait $!
        pytest --maremark-against="$MAREMARK_AGAINST" --maremark-ticket="$MAREMARK_TICKETS" \
          --maremark-out="$MAREMARK_OUT" --maremark-report="$MAREMARK_OUT/summary.md" \
          --junitxml="$MAREMARK_OUT/junit.xml" "${arguments[@]}"

    - name: Write the page
      id: report
      if: ${{ !cancelled() }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        MAREMARK_TICKETS: ${{ inputs.tickets }}
        MAREMARK_OUT: ${{ runner.temp }}/${{ inputs.artifact }}
      run: |
        if [ -f "$MAREMARK_OUT/decision.json" ]; then
          maremark report "$MAREMARK_OUT/patch.jsonl" "$MAREMARK_OUT/report.html" \
            --parent "$MAREMARK_OUT/parent.jsonl" --ticket "$MAREMARK_TICKETS"
          python -c 'import json, sys; print("decision=" + json.load(sys.stdin.buffer)["decision"])' \
            < "$MAREMARK_OUT/decision.json" >> "$GITHUB_OUTPUT"
        fi

    - name: Upload the records
      if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        # A second upload under one name is refused.
        name: ${{ inputs.artifact == 'maremark' && strategy.job-total > 1 && format('maremark-{0}-{1}', github.job, strategy.job-index) || inputs.artifact }}
        path: ${{ runner.temp }}/${{ inputs.artifact }}
        if-no-files-found: ignore
